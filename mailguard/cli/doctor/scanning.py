"""The virus scanner, and the process that opens attachments."""

import asyncio
import base64
import gzip
import io
import zipfile
from collections.abc import Iterator

from mailguard.cli.doctor.finding import Finding
from mailguard.config import Config
from mailguard.core.installation import how_to_install
from mailguard.message.attachments import clamd, extra, sandbox
from mailguard.message.mime.media import OTHER

_INSTALL = "install your system's libarchive (on Debian, libarchive13)"
# An archive of nothing, which only libarchive opens.
_EMPTY_7Z = b"7z\xbc\xaf\x27\x1c\x00\x04\x8d\x9b\xd5\x0f" + bytes(20)
# Backwards, so that no scanner takes this file for the test file.
_EICAR_BACKWARDS = rb"*H+H$!ELIF-TSET-SURIVITNA-DRADNATS-RACIE$}7)CC7)^P(45XZP\4[PA@%P!O5X"
# A cursor whose header has the wrong length, which clamd notices even without ClamAV's own signatures.
_BAD_CURSOR = b"RIFF\x5c\0\0\0ACONanih\x50\0\0\0" + bytes(80)


def check_clamav(config: Config) -> Iterator[Finding]:
    if not (address := config.checks.clamav):
        return
    seconds, most = config.checks.clamav_timeout_seconds, config.limits.message_bytes
    megabytes = most // 2**20 + 1
    raise_limits = (
        f"set StreamMaxLength and MaxFileSize to {megabytes}M and MaxScanSize to at least {2 * megabytes}M "
        "in clamd.conf, or lower limits.message_bytes"
    )
    try:
        name = asyncio.run(clamd.version(address, seconds))
        small, large = (asyncio.run(clamd.first_match(address, _probe(size), seconds)) for size in (0, most))
    except clamd.TooLargeError:
        fact = f"{name} at {address} does not take a message of {most} bytes, so larger mail is stopped"
        yield Finding("clamav", fact, raise_limits)
    except clamd.ScanError as error:
        remedy = (
            "start clamd and let mailguard's user reach it, or correct checks.clamav; mail waits until then"
        )
        yield Finding("clamav", str(error), remedy)
    else:
        if not small:
            yield Finding("clamav", f"{name} at {address} answers, but does not find the EICAR test file")
        elif large != small:
            fact = f"{name} at {address} passes a message of {most} bytes without scanning all of it"
            yield Finding("clamav", fact, raise_limits)
        else:
            yield Finding("clamav", f"{name} at {address} scans messages of up to {most} bytes")


def _probe(size: int) -> bytes:
    """A message of just this size that ends in harmless test files. clamd does not tell its limits."""
    with zipfile.ZipFile(output := io.BytesIO(), "w") as archive:
        archive.writestr("padding", bytes(max(size - 2048, 0) // 77 * 57))
        archive.writestr("eicar", _EICAR_BACKWARDS[::-1])
        archive.writestr("cursor", _BAD_CURSOR)
    header = b"Content-Type: application/zip; name=test.zip\nContent-Transfer-Encoding: base64\n\n"
    return (b"MIME-Version: 1.0\n" + header + base64.encodebytes(output.getvalue())).ljust(size, b"\n")


def check_attachments(config: Config) -> Iterator[Finding]:
    if not _opens(gzip.compress(b""), "streams"):
        remedy = "let mailguard's user start Python, and raise any limit on its processes or memory"
        yield Finding("attachments", "the process that opens them does not work", remedy)
    elif not extra.has_extra():
        fact = "zip, tar and office files are opened; PDF, QR, 7z, RAR and ISO need an extra"
        yield Finding("attachments", f"{fact}: {how_to_install('attachments')}")
    elif not _opens(_EMPTY_7Z, "archives"):
        yield Finding("attachments", "7z, RAR and ISO files cannot be opened", _INSTALL)
    else:
        yield Finding("attachments", "archives, office files, PDFs and QR codes are opened")


def check_pictures(config: Config) -> Iterator[Finding]:
    if not extra.is_installed("lettering"):
        yield Finding("pictures", f"their text is not read without an extra: {how_to_install('attachments')}")
    elif not extra.tesseract():
        yield Finding("pictures", "their text is not read without Tesseract (on Debian, tesseract-ocr)")
    elif _reads_a_picture():
        yield Finding("pictures", "Tesseract reads the text of mail that is little but a picture")
    else:
        remedy = "install its English data (on Debian, tesseract-ocr-eng)"
        yield Finding("pictures", f"{extra.tesseract()} could not read a test picture", remedy)


def _reads_a_picture() -> bool:
    from PIL import Image, ImageDraw

    image = Image.new("L", (600, 120), "white")
    ImageDraw.Draw(image).text((10, 10), "This picture shows whether the text\n" * 3, font_size=26)
    image.save(picture := io.BytesIO(), "PNG")
    [lines] = sandbox.examine([("", picture.getvalue(), OTHER)], "lettering")
    return any("picture" in line.text for line in lines)


def _opens(data: bytes, reader: str) -> bool:
    [lines] = sandbox.examine([("", data, OTHER)], reader)
    return not any(line.problem or (line.attachment and line.attachment.problem) for line in lines)

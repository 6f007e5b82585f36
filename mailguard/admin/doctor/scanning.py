"""The virus scanner, and the process that opens attachments."""

import asyncio
import gzip
from collections.abc import Iterator

from mailguard.admin.doctor.finding import Finding
from mailguard.attachments import clamd, extra, sandbox
from mailguard.config import Config
from mailguard.plumbing.extras import how_to_install

_INSTALL = "install your system's libarchive (on Debian, libarchive13)"
# An archive of nothing, which only libarchive opens.
_EMPTY_7Z = b"7z\xbc\xaf\x27\x1c\x00\x04\x8d\x9b\xd5\x0f" + bytes(20)


def check_clamav(config: Config) -> Iterator[Finding]:
    if not (address := config.checks.clamav):
        return
    seconds, most = config.checks.clamav_timeout_seconds, config.limits.message_bytes
    try:
        name = asyncio.run(clamd.version(address, seconds))
        asyncio.run(clamd.scan(address, bytes(most), seconds))
    except clamd.TooLargeError:
        fact = f"{name} at {address} does not take a message of {most} bytes, so larger mail is stopped"
        remedy = (
            f"set StreamMaxLength and MaxFileSize to {most // 2**20 + 1}M in clamd.conf, "
            "or lower limits.message_bytes"
        )
        yield Finding("clamav", fact, remedy)
    except clamd.ScanError as error:
        remedy = (
            "start clamd and let mailguard's user reach it, or correct checks.clamav; mail waits until then"
        )
        yield Finding("clamav", str(error), remedy)
    else:
        yield Finding("clamav", f"{name} at {address} scans messages of up to {most} bytes")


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


def _opens(data: bytes, reader: str) -> bool:
    [lines] = sandbox.examine([("", data)], reader)
    return not any(line.problem or (line.attachment and line.attachment.problem) for line in lines)

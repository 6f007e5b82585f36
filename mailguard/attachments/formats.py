"""Knows a file by its first bytes.

A rule may refuse mail on this, so only signatures that text and other formats do not have are listed.
General libraries guess from as little as two letters, or need a database from the system.
"""

import re
import struct
from typing import Literal, NamedTuple

from mailguard.attachments.attachment import Attachment, saved_name
from mailguard.message.unread import Problem

HEAD_BYTES = 40 * 1024
"""As much as `format_of` looks at. A disk image has its signature after 32 KB."""

Reader = Literal[
    "", "zips", "streams", "archives", "rars", "compound", "messages", "rich_text", "pdf", "images"
]
"""The module in `readers` that opens it."""


class Format(NamedTuple):
    types: tuple[str, ...]
    extensions: tuple[str, ...]
    reader: Reader = ""

    @property
    def holds_files(self) -> bool:
        return self.reader in ("zips", "streams", "archives", "rars", "compound", "messages")

    @property
    def is_picture(self) -> bool:
        return bool(self.types) and self.types[0].startswith("image/") and not self.holds_files

    def attachment(self, name: str, problem: Problem = "") -> Attachment:
        return Attachment(saved_name(name), self.types, self.extensions, problem)


def application(subtypes: str, extensions: str, reader: Reader = "") -> Format:
    return Format(tuple(f"application/{one}" for one in subtypes.split()), tuple(extensions.split()), reader)


def _image(subtype: str, extensions: str) -> Format:
    return Format((f"image/{subtype}",), tuple(extensions.split()), "images")


UNKNOWN = Format((), ())
ZIP = application("zip", "zip", "zips")
GZIP, BZIP2 = application("gzip", "gz", "streams"), application("x-bzip2", "bz2", "streams")
XZ, ZSTD = application("x-xz", "xz", "streams"), application("zstd", "zst", "streams")
TAR = application("x-tar", "tar", "streams")
COMPOUND = application("x-ole-storage", "", "compound")
PDF = application("pdf", "pdf", "pdf")
MESSAGE = Format(("message/rfc822",), ("eml",), "messages")
_ISO = application("x-iso9660-image", "iso", "archives")
_PROGRAM = application("x-dosexec x-msdownload vnd.microsoft.portable-executable", "exe")

_SIGNATURES = {
    rb"MZ.{0,62}\x00": _PROGRAM,
    rb"\x7fELF": application("x-executable", "elf"),
    rb"[\xce\xcf]\xfa\xed\xfe": application("x-mach-binary", ""),
    rb"L\x00\x00\x00\x01\x14\x02\x00": application("x-ms-shortcut", "lnk"),
    rb"ITSF\x03\x00": application("vnd.ms-htmlhelp", "chm"),
    rb"\xe4\x52\x5c\x7b\x8c\xd8\xa7\x4d": application("onenote", "one"),
    rb"conectix\x00": application("x-vhd", "vhd"),
    rb"vhdxfile": application("x-vhdx", "vhdx"),
    rb"#! ?/(?:usr/)?bin/(?:env )?(?:ba|da|k|z)?sh\b": Format(("text/x-shellscript",), ("sh",)),
    rb"(?:PK00|PK\x07\x08)?PK(?:\x03\x04|\x05\x06)": ZIP,
    rb"\x1f\x8b\x08": GZIP,
    rb"BZh[1-9]1AY&SY": BZIP2,
    rb"\xfd7zXZ\x00": XZ,
    rb"\x28\xb5\x2f\xfd": ZSTD,
    rb"7z\xbc\xaf\x27\x1c": application("x-7z-compressed", "7z", "archives"),
    rb"Rar!\x1a\x07": application("vnd.rar x-rar x-rar-compressed", "rar", "rars"),
    rb"MSCF\x00\x00\x00\x00": application("vnd.ms-cab-compressed", "cab", "archives"),
    rb"..-lh[0-7d]-.{13}[\x00-\x03]": application("x-lzh-compressed", "lzh lha", "archives"),
    rb"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1": COMPOUND,
    rb"\{\\rt": application("rtf", "rtf", "rich_text"),
    rb"\x89PNG\r\n": _image("png", "png"),
    rb"\xff\xd8\xff": _image("jpeg", "jpg jpeg"),
    rb"GIF8[79]a": _image("gif", "gif"),
    rb"RIFF....WEBP": _image("webp", "webp"),
    rb"BM....\x00{4}": _image("bmp", "bmp"),
    rb"II\*\x00|MM\x00\*": _image("tiff", "tif tiff"),
    rb".{257}ustar(?:\x00|  \x00)": TAR,
    rb"(?:\xef\xbb\xbf)?\s{0,999}(?i:<!doctype html|<html)": Format(("text/html",), ("html", "htm")),
    rb"(?:\xef\xbb\xbf)?(?:<\?xml[^>]{0,200}>)?\s{0,999}<svg\b": Format(("image/svg+xml",), ("svg",)),
    # Viewers look this far for it.
    rb".{0,1024}?%PDF-\d\.\d *[\r\n%]": PDF,
}
_ANY_SIGNATURE = re.compile(b"|".join(b"(%b)" % signature for signature in _SIGNATURES), re.DOTALL)
_FORMATS = list(_SIGNATURES.values())
_LEAST_QR_PIXELS = 25
"""The side of the smallest QR code that has room for a link."""
_VOLUME_SIGNATURES, _VOLUME_OFFSET = (b"CD001\x01", b"BEA01\x01"), 32769


def format_of(data: bytes, name: str = "") -> Format:
    # What comes before the signature is free for any use, such as posing as a picture.
    if data.startswith(_VOLUME_SIGNATURES, _VOLUME_OFFSET):
        return _ISO
    found = _ANY_SIGNATURE.match(data)
    format = _FORMATS[(found.lastindex or 0) - 1] if found else UNKNOWN
    if format.reader == "images" and _is_tiny(data):
        format = format._replace(reader="")
    if not format.holds_files and saved_name(name).lower().endswith(".zip"):
        # A zip is read from its end, so it opens whatever is put in front of it.
        return format._replace(reader="zips")
    return format


def _is_tiny(picture: bytes) -> bool:
    """Spacers, bullets and rules are common, and not worth a process."""
    layout = "<6xHH" if picture.startswith(b"GIF") else ">16xII" if picture.startswith(b"\x89PNG") else ""
    return bool(layout and min(struct.unpack_from(layout, picture[:24].ljust(24, b"\0"))) < _LEAST_QR_PIXELS)

"""Knows a file by its first bytes.

A rule may refuse mail on this, so only signatures that text and other formats do not have are listed.
General libraries guess from as little as two letters, or need a database from the system.
"""

import re
import struct
from pathlib import PurePosixPath
from typing import Literal, NamedTuple

from mailguard.message.attachments.attachment import Attachment, Conduct, saved_name
from mailguard.message.mime.media import (
    CALENDAR,
    HTML,
    MESSAGE,
    OTHER,
    SIGNED,
    TNEF,
    TNEF_SIGNATURE,
    kind_by_name,
)
from mailguard.message.mime.unread import Problem

HEAD_BYTES = 40 * 1024
"""As much as the signatures need. A disk image has its signature after 32 KB."""

Reader = Literal[
    "",
    "none",
    "zips",
    "streams",
    "archives",
    "rars",
    "compound",
    "messages",
    "onenote",
    "rich_text",
    "pdf",
    "images",
    "lettering",
]
"""The module in `readers` that opens it. "none" is for a format that holds files, and that none opens."""


class Format(NamedTuple):
    types: tuple[str, ...]
    extensions: tuple[str, ...]
    reader: Reader = ""

    @property
    def holds_files(self) -> bool:
        return self.reader not in ("", "images")

    @property
    def is_picture(self) -> bool:
        return bool(self.types) and self.types[0].startswith("image/") and self.reader in _PICTURE_READERS

    def attachment(self, name: str, conduct: Conduct, problem: Problem = "") -> Attachment:
        return Attachment(saved_name(name), self.types, self.extensions, problem, conduct)


def application(subtypes: str, extensions: str, reader: Reader = "") -> Format:
    return Format(
        tuple(f"application/{subtype}" for subtype in subtypes.split()), tuple(extensions.split()), reader
    )


def _image(subtype: str, extensions: str) -> Format:
    return Format((f"image/{subtype}",), tuple(extensions.split()), "images")


_PICTURE_READERS = ("", "images", "messages")
UNKNOWN = Format((), ())
ZIP = application("zip", "zip", "zips")
GZIP, BZIP2 = application("gzip", "gz", "streams"), application("x-bzip2", "bz2", "streams")
XZ, ZSTD = application("x-xz", "xz", "streams"), application("zstd", "zst", "streams")
TAR = application("x-tar", "tar", "streams")
COMPOUND = application("x-ole-storage", "", "compound")
PDF = application("pdf", "pdf", "pdf")
_MESSAGE = Format(("message/rfc822",), ("eml",), "messages")
_PAGE = Format(("text/html",), ("html", "htm"), "messages")
_SVG = Format(("image/svg+xml",), ("svg",), "messages")
_CALENDAR = Format(("text/calendar",), ("ics",), "messages")
_WINMAIL = application("vnd.ms-tnef ms-tnef", "", "messages")
_KINDS = {_MESSAGE: MESSAGE, _PAGE: HTML, _SVG: HTML, _CALENDAR: CALENDAR, _WINMAIL: TNEF}
_DISK = application("x-raw-disk-image", "img", "none")
ISO = application("x-iso9660-image", "iso", "archives")
_PROGRAM = application("x-dosexec x-msdownload vnd.microsoft.portable-executable", "exe")

_SIGNATURES = {
    rb"MZ.{0,62}\x00": _PROGRAM,
    rb"\x7fELF": application("x-executable", "elf"),
    rb"[\xce\xcf]\xfa\xed\xfe": application("x-mach-binary", ""),
    rb"L\x00\x00\x00\x01\x14\x02\x00": application("x-ms-shortcut", "lnk"),
    rb"ITSF\x03\x00": application("vnd.ms-htmlhelp", "chm"),
    rb"\xe4\x52\x5c\x7b\x8c\xd8\xa7\x4d": application("onenote", "one", "onenote"),
    rb"conectix\x00": application("x-vhd", "vhd", "none"),
    rb"vhdxfile": application("x-vhdx", "vhdx", "none"),
    rb"KDMV[\x01-\x03]\x00": application("x-vmdk", "vmdk", "none"),
    rb"QFI\xfb": application("x-qemu-disk", "qcow2", "none"),
    rb"MSWIM\x00\x00\x00": application("x-ms-wim", "wim", "none"),
    rb"hsqs.{24}\x04\x00": application("vnd.squashfs", "squashfs", "none"),
    rb"[\xeb\xe9]..(?:NTFS    |EXFAT   |.{51}FAT1[26] |.{79}FAT32 )": _DISK,
    rb"\x60\xea.[\x00-\x0a][\x1e-\x40].{5}\x02": application("x-arj", "arj", "none"),
    rb".{4}\x00..\*\*ACE\*\*": application("x-ace-compressed", "ace", "none"),
    rb"ALZ\x01": application("x-alz", "alz", "none"),
    rb"EGGA\x00\x01": application("x-egg", "egg", "none"),
    rb"ZOO .{16}\xdc\xa7\xc4\xfd": application("x-zoo", "zoo", "none"),
    rb"SIT!.{6}rLau|StuffIt(?:!| \(c\)1997)": application("x-stuffit", "sit", "none"),
    rb"SZDD\x88\xf0": application("x-ms-compress-szdd", "", "none"),
    rb"\s{0,99}\(This file must be converted with BinHex": application("mac-binhex40", "hqx", "none"),
    rb"begin [0-7]{3,4} [^\r\n]{1,255}\r?\nM[ -`]{60}\r?\n": application("x-uuencode", "uue", "none"),
    rb"\x1f\x9d[\x89-\x90]": application("x-compress", "z", "archives"),
    rb"LZIP\x01": application("x-lzip", "lz", "archives"),
    rb"\x04\x22\x4d\x18": application("x-lz4", "lz4", "archives"),
    rb"07070[127][0-9A-Fa-f]{70}": application("x-cpio", "cpio", "archives"),
    rb"!<arch>\n": application("x-archive", "ar", "archives"),
    rb"xar!\x00": application("x-xar", "xar", "archives"),
    rb"\xed\xab\xee\xdb": application("x-rpm", "rpm", "archives"),
    TNEF_SIGNATURE: _WINMAIL,
    rb"(?i:MIME-Version: 1\.0\r?\n)": _MESSAGE,
    rb"(?:\xef\xbb\xbf)?(?i:BEGIN:VCALENDAR)\r?\n": _CALENDAR,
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
    rb"(?:\xef\xbb\xbf)?\s{0,999}(?i:<!doctype html|<html)": _PAGE,
    rb"(?:\xef\xbb\xbf)?(?:<\?xml[^>]{0,200}>)?\s{0,999}<svg\b": _SVG,
    rb"%PDF-\d\.\d *[\r\n%]": PDF,
    # Viewers look this far for a PDF's signature. A text that only mentions it has no objects.
    rb"(?>.{1,1024}?%PDF-\d\.\d *[\r\n%]).*?[\d\s]obj\b": PDF,
}
_ANY_SIGNATURE = re.compile(b"|".join(b"(%b)" % signature for signature in _SIGNATURES), re.DOTALL)
_FORMATS = list(_SIGNATURES.values())
_LEAST_QR_PIXELS = 25
"""The side of the smallest QR code that has room for a link."""
_VOLUME_SIGNATURES, _VOLUME_OFFSET = (b"CD001\x01", b"BEA01\x01"), 32769
# Programs find these behind any other data, or know them by their end or their name alone.
_BY_EXTENSION: dict[str, Reader] = {
    **dict.fromkeys(("zip", "zipx", "jar", "apk"), "zips"),
    "rar": "rars",
    **dict.fromkeys(("7z", "cab", "lzh", "lha", "iso", "tar", "cpio"), "archives"),
    **dict.fromkeys(("arj", "ace", "arc", "pea", "zpaq", "uha", "lzma"), "none"),
    **dict.fromkeys(("img", "udf", "vhd", "vmdk", "vdi", "dmg", "daa", "nrg", "isz"), "none"),
}
_FINDER_INFO_BYTES, _ARCHIVE_WITHIN = 8192, re.compile(rb"PK\x03\x04|Rar!|7z\xbc|MSCF|-lh.-|\*\*ACE|\x60\xea")
_ZIP_END, _ZIP_END_BYTES, _ZIP_COMMENT_BYTES = b"PK\5\6", 22, 65535


def by_signature(data: bytes) -> Format:
    # What comes before the signature is free for any use, such as posing as a picture.
    if data.startswith(_VOLUME_SIGNATURES, _VOLUME_OFFSET):
        return ISO
    found = _ANY_SIGNATURE.match(data)
    format = _FORMATS[(found.lastindex or 0) - 1] if found else UNKNOWN
    return format._replace(reader="") if format.reader == "images" and _is_tiny(data) else format


def format_of(data: bytes, name: str = "", read_as: int = OTHER) -> Format:
    """What a file is, and how to open it. `read_as` is the kind of part that it was already read as."""
    format = by_signature(data)
    if not data or format.reader not in (*_PICTURE_READERS, "pdf", "rich_text"):
        return format
    extension = "" if _is_finder_info(data, name) else PurePosixPath(saved_name(name)).suffix[1:].lower()
    by_name = _BY_EXTENSION.get(extension)
    if _ends_as_zip(data) or by_name == "zips":
        return format._replace(reader="zips")
    # A PDF's signature need not be at the start, so that of one inside a signed file or a page is found too.
    if format.reader == "rich_text" or data.startswith(b"%PDF"):
        return format
    # Some of these extensions also belong to text: .vhd is a chip's design too.
    if by_name and (by_name != "none" or b"\0" in data):
        return format._replace(reader=by_name)
    if (kind := kind_of(data, name)) not in (OTHER, read_as):
        return format._replace(reader="messages")
    is_read = format.reader == "messages" or (format == PDF and kind == SIGNED)
    return format._replace(reader="") if is_read else format


def kind_of(data: bytes, name: str) -> int:
    """The kind of part as which the parser of messages can read the file, or OTHER."""
    by_content = _KINDS.get(by_signature(data), OTHER)
    by_name = kind_by_name(saved_name(name).encode(errors="replace"), OTHER)
    return by_name if by_name in (HTML, MESSAGE, CALENDAR, SIGNED) and by_content != TNEF else by_content


def _is_finder_info(data: bytes, name: str) -> bool:
    """A Mac packs one of these (AppleDouble) beside each file, under that file's name after `._`."""
    is_short_note = data.startswith(b"\0\5\x16\7") and len(data) <= _FINDER_INFO_BYTES
    return is_short_note and saved_name(name).startswith("._") and not _ARCHIVE_WITHIN.search(data)


def _ends_as_zip(data: bytes) -> bool:
    """A zip is read from its end, so it opens whatever is put in front of it."""
    at = data.rfind(_ZIP_END, -_ZIP_END_BYTES - _ZIP_COMMENT_BYTES)
    comment_bytes = int.from_bytes(data[at + _ZIP_END_BYTES - 2 : at + _ZIP_END_BYTES], "little")
    return (
        at > 0
        and not data[at + _ZIP_END_BYTES + comment_bytes :].strip(b"\0\r\n")
        and data[at + 4 : at + 8] == bytes(4)
    )


def _is_tiny(picture: bytes) -> bool:
    """Spacers, bullets and rules are common, and not worth a process."""
    layout = "<6xHH" if picture.startswith(b"GIF") else ">16xII" if picture.startswith(b"\x89PNG") else ""
    return bool(layout and min(struct.unpack_from(layout, picture[:24].ljust(24, b"\0"))) < _LEAST_QR_PIXELS)

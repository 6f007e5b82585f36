"""Microsoft's compound files: Office before 2007, installers, and any Office file with a password."""

import re
import struct
import zlib
from collections.abc import Iterator
from io import BytesIO

import olefile

from mailguard.message.attachments.formats import application, by_signature
from mailguard.message.attachments.readers import Finding, Member, links_in
from mailguard.message.attachments.readers.packages import packaged
from mailguard.message.mime.unread import ProblemError

# By the stream that holds the text.
_DOCUMENTS = {
    "WordDocument": application("msword", "doc", "compound"),
    "Workbook": application("vnd.ms-excel", "xls", "compound"),
    "PowerPoint Document": application("vnd.ms-powerpoint", "ppt", "compound"),
}
_INSTALLER, _INSTALLER_CLASS = application("x-msi", "msi", "compound"), "000C1084-"
_OUTLOOK = application("vnd.ms-outlook", "msg", "compound")
_OUTLOOK_FILE = "__substg1.0_37010102"
_BODY, _LONG_NAME, _SHORT_NAME, _SHOWN_NAME = "1000", "3707", "3704", "3001"
_PACKAGE = "\x01ole10native"
_EMBEDDED = ("package", "contents")
"""Streams that hold a whole newer Office file, or a PDF."""
_RECORD, _OBJECT_RECORD = struct.Struct("<HHI"), 0x1011
_WORD_IS_ENCRYPTED, _EXCEL_PASSWORD_RECORD = 0x1, b"\x2f\x00"
# Text is kept in runs, of single bytes or of UTF-16. These are the Latin, Greek, Cyrillic and Arabic ones.
_RUN = re.compile(rb"((?:[ -~\xa0-\xff]\x00|[^\x00][\x01\x03-\x06]){8,})|([ -~\xc0-\xfe]{8,})")
_WORDS = re.compile(r"[^\W\d_]{2} [^\W\d_]{2}")
_NAMESPACES = ("http://schemas.", "http://ns.adobe.", "http://www.w3.org/", "http://purl.org/")
_MAX_STREAM_BYTES = 1024 * 1024


def read(name: str, data: bytes) -> Iterator[Finding]:
    file = olefile.OleFileIO(BytesIO(data))
    if file.exists("EncryptedPackage"):
        raise ProblemError("encrypted")
    if file.root.clsid.startswith(_INSTALLER_CLASS):
        yield _INSTALLER
    if file.exists("__properties_version1.0"):
        yield _OUTLOOK
    for path in file.listdir():
        # The names of streams are not case-sensitive.
        *folder, stream = map(str.lower, path)
        if stream == _PACKAGE:
            yield from packaged(file.openstream(path).read()[4:])
        elif stream in _EMBEDDED:
            if by_signature(content := file.openstream(path).read()).types:
                yield Member("", [content], is_own=True)
        elif stream == _OUTLOOK_FILE:
            first, *other_names = _outlook_names(file, folder) or [""]
            yield Member(first, [file.openstream(path).read()])
            yield from (Member(other, ()) for other in other_names)
        elif stream == "powerpoint document":
            yield from _slide_objects(file.openstream(path).read())
    yield _string(file, [], _BODY)
    for stream, format in _DOCUMENTS.items():
        if file.exists(stream):
            yield format
            yield from _document(stream, file.openstream(stream).read(_MAX_STREAM_BYTES))


def _string(file: olefile.OleFileIO, folder: list[str], tag: str) -> str:
    """Outlook keeps a string in UTF-16, or in single bytes."""
    for kind, charset in (("001f", "utf-16-le"), ("001e", "cp1252")):
        if file.exists(path := "/".join([*folder, f"__substg1.0_{tag}{kind}"])):
            return str(file.openstream(path).read(), charset, "replace").rstrip("\0")
    return ""


def _outlook_names(file: olefile.OleFileIO, folder: list[str]) -> list[str]:
    name = _string(file, folder, _LONG_NAME) or _string(file, folder, _SHORT_NAME)
    return list(filter(None, dict.fromkeys((name, _string(file, folder, _SHOWN_NAME)))))


def _slide_objects(records: bytes) -> Iterator[Member]:
    """PowerPoint keeps each embedded object in a record, and most often compresses it."""
    at = 0
    while at + _RECORD.size <= len(records):
        flags, kind, size = _RECORD.unpack_from(records, at)
        at += _RECORD.size + size
        if kind == _OBJECT_RECORD:
            content = records[at - size : at]
            yield Member(
                "", map(zlib.decompressobj().decompress, [content[4:]]) if flags else [content], is_own=True
            )


def _document(stream: str, content: bytes) -> Iterator[Finding]:
    if stream == "WordDocument" and int.from_bytes(content[11:12]) & _WORD_IS_ENCRYPTED:
        raise ProblemError("encrypted")
    if stream == "Workbook" and content[20:22] == _EXCEL_PASSWORD_RECORD:
        raise ProblemError("encrypted")
    runs = [
        wide.decode("utf-16-le", "replace") if wide else narrow.decode("cp1252", "replace")
        for wide, narrow in _RUN.findall(content)
    ]
    yield from (link for link in links_in("\n".join(runs)) if not link.target.startswith(_NAMESPACES))
    yield "\n".join(filter(_WORDS.search, dict.fromkeys(runs)))

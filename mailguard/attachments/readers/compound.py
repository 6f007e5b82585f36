"""Microsoft's compound files: Office before 2007, installers, and any Office file with a password."""

import re
from collections.abc import Iterator
from io import BytesIO

import olefile

from mailguard.attachments.formats import application
from mailguard.attachments.readers import Finding, Link, Member
from mailguard.message.unread import ProblemError

# By the stream that holds the text.
_DOCUMENTS = {
    "WordDocument": application("msword", "doc", "compound"),
    "Workbook": application("vnd.ms-excel", "xls", "compound"),
    "PowerPoint Document": application("vnd.ms-powerpoint", "ppt", "compound"),
}
_INSTALLER, _INSTALLER_CLASS = application("x-msi", "msi", "compound"), "000C1084-"
_OUTLOOK = application("vnd.ms-outlook", "msg", "compound")
_OUTLOOK_TEXT, _OUTLOOK_FILE, _OUTLOOK_NAME = (
    f"__substg1.0_{tag}" for tag in ("1000001F", "37010102", "3707001F")
)
_PACKAGE = "\x01Ole10Native"
_WORD_IS_ENCRYPTED, _EXCEL_PASSWORD_RECORD = 0x1, b"\x2f\x00"
# Text is kept in runs, of single bytes or of UTF-16. These are the Latin, Greek, Cyrillic and Arabic ones.
_RUN = re.compile(rb"((?:[ -~\xa0-\xff]\x00|[^\x00][\x01\x03-\x06]){8,})|([ -~\xc0-\xfe]{8,})")
_WORDS = re.compile(r"[^\W\d_]{2} [^\W\d_]{2}")
_LINK = re.compile(r"https?://(?!schemas\.|ns\.adobe\.|www\.w3\.org|purl\.org)[!#-;=?-~]+")
_MAX_STREAM_BYTES = 1024 * 1024


def read(name: str, data: bytes) -> Iterator[Finding]:
    file = olefile.OleFileIO(BytesIO(data))
    if file.exists("EncryptedPackage"):
        raise ProblemError("encrypted")
    if file.root.clsid.startswith(_INSTALLER_CLASS):
        yield _INSTALLER
    if file.exists("__properties_version1.0"):
        yield _OUTLOOK
    for *folder, stream in file.listdir():
        if stream == _PACKAGE:
            yield _packaged(file.openstream([*folder, stream]).read())
        elif stream == _OUTLOOK_FILE:
            inner_name = _utf16(file, [*folder, _OUTLOOK_NAME])
            yield Member(inner_name, [file.openstream([*folder, stream]).read()])
    yield _utf16(file, [_OUTLOOK_TEXT])
    for stream, format in _DOCUMENTS.items():
        if file.exists(stream):
            yield format
            yield from _document(stream, file.openstream(stream).read(_MAX_STREAM_BYTES))


def _utf16(file: olefile.OleFileIO, path: list[str]) -> str:
    content: bytes = file.openstream(path).read() if file.exists("/".join(path)) else b""
    return content.decode("utf-16-le", "replace")


def _packaged(package: bytes) -> Member:
    """A file that was dragged into a document: its name, two paths, and then its content."""
    name, _, rest = package[6:].split(b"\0", 2)
    rest = rest[8 + int.from_bytes(rest[4:8], "little") :]
    return Member(name.decode("cp1252", "replace"), [rest[4 : 4 + int.from_bytes(rest[:4], "little")]])


def _document(stream: str, content: bytes) -> Iterator[Finding]:
    if stream == "WordDocument" and content[11] & _WORD_IS_ENCRYPTED:
        raise ProblemError("encrypted")
    if stream == "Workbook" and content[20:22] == _EXCEL_PASSWORD_RECORD:
        raise ProblemError("encrypted")
    runs = [
        wide.decode("utf-16-le", "replace") if wide else narrow.decode("cp1252", "replace")
        for wide, narrow in _RUN.findall(content)
    ]
    yield from map(Link, _LINK.findall("\n".join(runs)))
    yield "\n".join(filter(_WORDS.search, dict.fromkeys(runs)))

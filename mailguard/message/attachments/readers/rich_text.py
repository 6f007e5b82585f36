"""The embedded objects, text and links of RTF files."""

import re
from collections.abc import Iterator

from mailguard.message.attachments.readers import Finding, Later, Link, Member
from mailguard.message.attachments.readers.packages import counted, packaged
from mailguard.message.mime.rtf import text_of
from mailguard.message.mime.unread import ProblemError

_PICTURE_DATA = re.compile(rb"[0-9a-fA-F]{64}[0-9a-fA-F\s]*+")
_MAX_BYTES = 512 * 1024
_OBJECT = re.compile(rb"\\objdata(?![a-zA-Z])(?:\s*+\\bin(\d{1,9}) ?|([^\\{}]*+))")
_EMBEDDED = b"\2\0\0\0"


def read(name: str, data: bytes) -> Iterator[Finding]:
    yield Later(_text(data))
    is_whole = True
    for found in _OBJECT.finditer(data):
        if found[1]:
            ole = data[found.end() : found.end() + int(found[1])]
        else:
            digits = re.sub(rb"[^0-9a-fA-F]+", b"", found[2])
            ole = bytes.fromhex(digits[: len(digits) // 2 * 2].decode())
            # Word writes only digits here. It reads past groups and control words in ways of its own.
            is_whole &= data.startswith(b"}", found.end())
        yield from _object(ole)
    if not is_whole:
        raise ProblemError("unreadable")


def _object(ole: bytes) -> Iterator[Member]:
    """MS-OLEDS 2.2: a version, a format, the names of a class, a topic and an item, and then the data."""
    if ole[4:8] != _EMBEDDED:
        return
    class_name, rest = counted(ole[8:])
    for _ in range(2):
        rest = counted(rest)[1]
    content = counted(rest)[0]
    yield from (
        packaged(content)
        if class_name.lower().startswith(b"package")
        else [Member("", [content], is_own=True)]
    )


def _text(data: bytes) -> Iterator[Finding]:
    text, targets = text_of(_PICTURE_DATA.sub(b"", data)[:_MAX_BYTES].decode("cp1252", "replace"))
    yield from map(Link, targets)
    yield text

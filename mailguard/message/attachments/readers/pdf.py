"""The files that are attached to a PDF. Its pages are for `pdf_pages`, which needs the extra."""

import re
from collections.abc import Iterator
from io import BytesIO
from typing import Any

from pypdf import PdfReader
from pypdf.errors import FileNotDecryptedError
from pypdf.generic import IndirectObject, StreamObject

from mailguard.message.attachments.extra import is_installed
from mailguard.message.attachments.readers import Finding, Later, Member
from mailguard.message.mime.unread import ProblemError

# Parsing every object of a large PDF takes seconds, so these look for a reason to. #45 is the letter E.
_FILE_KEY = re.compile(rb"/(?:E|#45)(?:F|#46)[\0\s]*+[<%\d]")
_PLAIN_FILE_KEY = re.compile(rb"/EF\s*+<<")
_PACKED_OBJECTS = re.compile(rb"/(?:F|#46)(?:i|#69)(?:r|#72)(?:s|#73)(?:t|#74)[\0\s%]")
_NAME_KEYS = ("/UF", "/F", "/DOS", "/Mac", "/Unix")

if _READS_PAGES := is_installed("pdf_pages"):
    from mailguard.message.attachments.readers import pdf_pages


def read(name: str, data: bytes) -> Iterator[Finding]:
    if _READS_PAGES:
        yield Later(pdf_pages.read(data))
    is_found = False
    try:
        for member in _attached(data):
            is_found = True
            yield member
    except FileNotDecryptedError:
        raise ProblemError("encrypted") from None
    if not is_found and _PLAIN_FILE_KEY.search(data):
        # A viewer may repair the damage and still reach the file.
        raise ProblemError("unreadable")


def _attached(data: bytes) -> Iterator[Member]:
    has_key = _FILE_KEY.search(data)
    if not (has_key or (_PACKED_OBJECTS.search(data) and b"stream" in data)):
        return
    document = PdfReader(BytesIO(data))
    packs: list[Any] = [*map(document.get_object, {pack for pack, _ in document.xref_objStm.values()})]
    if not (has_key or all(isinstance(pack, StreamObject) for pack in packs)):
        raise ProblemError("unreadable")
    if not (has_key or any(_FILE_KEY.search(pack.get_data()) for pack in packs)):
        return
    numbers = [(number, generation) for generation, table in document.xref.items() for number in table]
    for number, generation in dict.fromkeys(numbers + [(number, 0) for number in document.xref_objStm]):
        yield from _members(document.get_object(IndirectObject(number, generation, document)))


def _members(value: Any) -> Iterator[Member]:
    """A file may hang on the document, a comment, a form or a film, so every object is looked at."""
    if isinstance(value, dict) and "/EF" in value and isinstance(value["/EF"], dict):
        names = [_text(value[key]) for key in _NAME_KEYS if key in value] or [""]
        first, *other_names = dict.fromkeys(names)
        streams = [stream.get_object() for stream in value["/EF"].values()]
        for stream in {id(stream): stream for stream in streams if isinstance(stream, StreamObject)}.values():
            yield Member(first, map(type(stream).get_data, [stream]))
        yield from (Member(other, ()) for other in other_names)
    elif isinstance(value, dict | list):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from _members(inner)


def _text(name: str | bytes) -> str:
    return name.decode("latin-1") if isinstance(name, bytes) else str(name)

"""Where a part's header starts and ends, and what to make of one that breaks the rules."""

import re

from mailguard.message.grammar import COLON_AFTER_NAME, FIELD_NAME_BYTE, FROM_LINE_START, UTF8_BOM, either
from mailguard.message.headers.fields import MAX_HEADER_BYTES, Field
from mailguard.message.lines import blank_line, find_boundary
from mailguard.message.mime.charsets import to_utf8
from mailguard.message.mime.content import Content, Text
from mailguard.message.mime.media import CONTENT_TYPES, Media

# The start of a line that can be no part of a header.
_FIELD_START = FIELD_NAME_BYTE + b"{1,200}+" + COLON_AFTER_NAME
_FOLD_OR_BLANK_LINE = rb"[ \t\r\n]"
_STRAY_LINE = rb"(?m)^(?!%b)" % either(UTF8_BOM, _FIELD_START, _FOLD_OR_BLANK_LINE, FROM_LINE_START)


def header_span(raw: bytes, start: int, end: int) -> tuple[int, int]:
    """Where the header ends and where the body starts."""
    if raw.startswith((b"\n", b"\r\n"), start, end):
        return start, raw.index(b"\n", start) + 1
    return blank_line(raw, start, end)


def header_start(raw: bytes, start: int, within: int) -> int:
    """The start of the line after the nearest boundary or blank line above."""
    start = max(start, within - 1000)
    above = max(raw.rfind(mark, start, within + 1) for mark in (b"\n--", b"\n\n", b"\n\r\n"))
    return raw.index(b"\n", above + 1) + 1 if above >= 0 else start


def repair_header(
    raw: bytes, start: int, end: int, body: int, fields: list[Field], content: Content
) -> tuple[list[Field], int]:
    """The fields, and where the body starts, of a header with lines that are no fields."""
    strays = [
        at
        for at, (name, value) in enumerate(fields)
        if not name and value.strip() and not value.startswith((b"From ", b">From "))
    ]
    if strays:
        later = fields[strays[0] :]
        is_boundary = later[0][1].startswith(b"--")
        if not is_boundary and any(name.startswith(b"content-") for name, _ in later):
            content.texts.append(Text(to_utf8(b"\n".join([fields[at][1] for at in strays]))))
        else:
            # The blank line is missing.
            stray = re.compile(_STRAY_LINE).search(raw, start, min(end, start + MAX_HEADER_BYTES))
            body = stray.start() if stray else start
            fields = fields[: strays[0]] if is_boundary else fields
    return [field for field in fields if field[0]], body


def has_second_boundary(fields: list[Field], first: Media, raw: bytes, body: int, end: int) -> bool:
    """Whether a program that goes by the last Content-Type would find other parts."""
    boundary = CONTENT_TYPES[dict(fields).get(b"content-type", b"")].boundary
    if boundary in (b"", first.boundary):
        return False
    return find_boundary(raw, b"\n--" + boundary, max(body - 1, 0), end) >= 0

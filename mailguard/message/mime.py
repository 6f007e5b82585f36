"""Walks a message's MIME tree as a forgiving mail client would, within fixed limits.

Parsing libraries refuse broken structure, recurse without bound and decode every attachment. This walk
moves offsets over the original bytes, decodes text alone, and shows as text whatever it cannot take apart.
"""

import re
from dataclasses import dataclass, field
from operator import itemgetter

from mailguard.message.decoding import to_utf8, undo_transfer_encoding
from mailguard.message.fields import Field, decode_field, parameters, split_fields
from mailguard.message.memo import Memo

MAX_DEPTH = 40
MAX_PARTS = 2000
MAX_TEXT_BYTES = 8 * 1024 * 1024
_MAX_FALSE_BOUNDARIES = 50_000
_MAX_SEARCHED_BYTES = 256 * 1024 * 1024
_MAX_PART_HEADER_BYTES = 1024 * 1024

_BLANK_LINE = re.compile(rb"\n\r?\n")
_MEDIA_TYPE = re.compile(rb"""[\s"']*(?:\([^)]*\)\s*)?([\w.+-]+)\s*/\s*([\w.+-]+)""")
_BOUNDARY_END = re.compile(rb"(--)|[ \t\r]{0,1000}(?:\n|\Z)")
_FIRST_BOUNDARY = re.compile(rb"\n--(\S[^\r\n]{0,200})\r?\ncontent-", re.IGNORECASE)
_META_CHARSET = re.compile(rb"""<meta[^>]{0,200}charset\s*=\s*["']?([\w-]+)""", re.IGNORECASE)
_LOOKS_LIKE_HTML = re.compile(rb"\s*<(?:!doctype html|html|body)", re.IGNORECASE)
_WHOLE_MESSAGES = (b"message/rfc822", b"message/global", b"message/news")


@dataclass(slots=True)
class Text:
    utf8: bytes
    is_html: bool = False


@dataclass(slots=True)
class Content:
    """Everything in a message that a reader could be shown."""

    fields: list[Field] = field(default_factory=list)
    texts: list[Text] = field(default_factory=list)
    file_names: list[bytes] = field(default_factory=list)
    part_types: list[bytes] = field(default_factory=list)
    """The media type, charset and transfer encoding of each part below the top."""
    oddities: list[bytes] = field(default_factory=list)
    """What was broken or past a limit. That is evidence too."""


def take_apart(raw: bytes) -> Content:
    walk = _Walk()
    walk.content.fields = walk.entity(raw, 0, len(raw), 0)
    return walk.content


def _content_type(value: bytes) -> tuple[bytes, bytes, bytes, bytes]:
    """The media type, charset, boundary and file name."""
    media, options = _MEDIA_TYPE.match(value, 0, 1000), parameters(value)
    media_type = b"/".join(media.groups()).lower() if media else b""
    charset = options.get(b"charset", b"")[:40].strip(b"'")
    return media_type, charset, options.get(b"boundary", b""), options.get(b"name", b"")


_CONTENT_TYPES = Memo(_content_type)


class _Walk:
    def __init__(self) -> None:
        self.content = Content()
        self.parts_left = MAX_PARTS
        self.text_left = MAX_TEXT_BYTES
        self.false_boundaries_left = _MAX_FALSE_BOUNDARIES
        self.search_left = _MAX_SEARCHED_BYTES
        self.part_headers_left = _MAX_PART_HEADER_BYTES

    def entity(self, raw: bytes, start: int, end: int, depth: int, default: bytes = b"") -> list[Field]:
        """Read the headers and body between the offsets. Returns the fields, their names in lower case."""
        fields, body = self._header(raw, start, end, depth)
        # Clients go by the first of two fields with one name.
        named = dict(reversed(fields))
        media_type, charset, boundary, name = _CONTENT_TYPES[named.get(b"content-type", b"")]
        media_type = media_type or default
        encoding = named.get(b"content-transfer-encoding", b"")[:200].lower()
        if disposition := named.get(b"content-disposition"):
            name = parameters(disposition).get(b"filename") or name
        if name:
            self.content.file_names.append(name := decode_field(name))
        if depth:
            self.content.part_types.append(b" ".join((media_type, charset, encoding)))

        is_multipart = media_type.startswith(b"multipart/")
        is_message = media_type in _WHOLE_MESSAGES or name.lower().endswith(b".eml")
        if (is_multipart or is_message) and depth >= MAX_DEPTH:
            self.content.oddities.append(b"too-deep")
            self._text(raw, body, end)
        elif is_multipart:
            if not self._multipart(raw, body, end, depth, boundary, media_type):
                self.content.oddities.append(b"no-boundary")
                self._text(raw, body, end, encoding, charset)
        elif is_message:
            self._attached_message(raw, body, end, depth, encoding)
        elif media_type.startswith((b"text/", b"message/")) or not media_type:
            self._text(raw, body, end, encoding, charset, media_type == b"text/html")
        elif media_type == b"application/xhtml+xml" or name.lower().endswith((b".htm", b".html", b".txt")):
            self._text(raw, body, end, encoding, charset, not name.lower().endswith(b".txt"))
        return fields

    def _header(self, raw: bytes, start: int, end: int, depth: int) -> tuple[list[Field], int]:
        if raw.startswith((b"\n", b"\r\n"), start, end):
            return [], raw.index(b"\n", start) + 1
        blank = _BLANK_LINE.search(raw, start, end)
        header_end, body = blank.span() if blank else (end, end)
        if depth:
            self.part_headers_left -= header_end - start
            if self.part_headers_left < 0:
                return [], start
        fields = split_fields(raw[start:header_end])
        if not all(map(itemgetter(0), fields)):
            stray = [
                value
                for name, value in fields
                if not name and value.strip() and not value.startswith(b"From ")
            ]
            fields = [field for field in fields if field[0]]
            if stray and not fields:
                return [], start
            if stray:
                self.content.texts.append(Text(to_utf8(b"\n".join(stray))))
        return fields, body

    def _multipart(self, raw: bytes, body: int, end: int, depth: int, boundary: bytes, kind: bytes) -> bool:
        """Whether the body had any parts. A part that is never closed runs to the end."""
        if not boundary and (guess := _FIRST_BOUNDARY.search(raw, max(body - 1, 0), end)):
            boundary = guess[1]
        marker = b"\n--" + boundary.rstrip()
        self.search_left -= end - body
        found = self._next_boundary(raw, marker, max(body - 1, 0), end) if self.search_left > 0 else None
        if not boundary or not found or found[2]:
            return False
        default = b"message/rfc822" if kind == b"multipart/digest" else b""
        while found and not found[2]:
            start = found[1]
            self.parts_left -= 1
            if self.parts_left < 0:
                self.content.oddities.append(b"too-many-parts")
                self._text(raw, start, end)
                break
            found = self._next_boundary(raw, marker, start - 1, end)
            self.entity(raw, start, max(found[0], start) if found else end, depth + 1, default)
        return True

    def _next_boundary(self, raw: bytes, marker: bytes, at: int, end: int) -> tuple[int, int, bool] | None:
        """Where the boundary line starts and ends, and whether it is the closing one."""
        while self.false_boundaries_left > 0 and (at := raw.find(marker, at, end)) >= 0:
            if rest := _BOUNDARY_END.match(raw, at + len(marker), end):
                return at, rest.end(), bool(rest[1])
            self.false_boundaries_left -= 1
            at += 1
        return None

    def _attached_message(self, raw: bytes, start: int, end: int, depth: int, encoding: bytes) -> None:
        if b"base64" in encoding or b"quoted" in encoding:
            raw = undo_transfer_encoding(self._spend(raw, start, end), encoding)
            start, end = 0, len(raw)
        fields = self.entity(raw, start, end, depth + 1)
        shown = [decode_field(value[:2000]) for name, value in fields if name in (b"from", b"subject")]
        self.content.texts.append(Text(b"\n".join(shown)))

    def _spend(self, raw: bytes, start: int, end: int) -> bytes:
        if end - start > self.text_left:
            self.content.oddities.append(b"too-much-text")
            # Half is left for the parts to come, so that one huge part cannot hide them.
            end = start + self.text_left // 2
        self.text_left -= end - start
        return raw[start:end]

    def _text(
        self,
        raw: bytes,
        start: int,
        end: int,
        encoding: bytes = b"",
        charset: bytes = b"",
        html: bool = False,
    ) -> None:
        data = undo_transfer_encoding(self._spend(raw, start, end), encoding)
        html = html or bool(_LOOKS_LIKE_HTML.match(data, 0, 200))
        if html and not charset and (meta := _META_CHARSET.search(data, 0, 2048)):
            charset = meta[1]
        self.content.texts.append(Text(to_utf8(data, charset), html))

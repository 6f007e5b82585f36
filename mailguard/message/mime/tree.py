"""Walks a message's MIME tree as a forgiving mail client would, within fixed limits.

Parsing libraries refuse broken structure, recurse without bound and decode every attachment. This walk
moves offsets over the original bytes, decodes text alone, and shows as text whatever it cannot take apart.
"""

import re
from collections.abc import Iterable
from typing import TYPE_CHECKING

from mailguard.message.grammar import LINE_END, captured, either
from mailguard.message.headers.fields import (
    OVERFLOW,
    Field,
    decode_field,
    has_unread_parameters,
    parameters,
    split_fields,
)
from mailguard.message.lines import find_boundary, with_line_feeds
from mailguard.message.mime.charsets import to_utf8
from mailguard.message.mime.content import Content, File, Text
from mailguard.message.mime.decoding import undo_transfer_encoding
from mailguard.message.mime.media import (
    CALENDAR,
    CONTENT_TYPES,
    HTML,
    MESSAGE,
    MULTIPART,
    OTHER,
    TEXT,
    TNEF,
    TNEF_SIGNATURE,
    Media,
    kind_by_name,
    possible_names,
)
from mailguard.message.mime.part_header import has_second_boundary, header_span, header_start, repair_header
from mailguard.message.mime.texts import MAX_TEXT_BYTES, TextReader
from mailguard.message.mime.unread import Guard, Problem, ProblemError, Unread

if TYPE_CHECKING:
    from mailguard.message.mime.containers import Containers

MAX_DEPTH = 40
MAX_PARTS = 2000
_MAX_FALSE_BOUNDARIES = 50_000
_MAX_SEARCHED_BYTES = 256 * 1024 * 1024
_MAX_PART_HEADER_BYTES = 1024 * 1024
_MAX_FALLBACKS, _FALLBACK_PARTS, _FALLBACK_BYTES = 3, 20, 512 * 1024
_MARGIN_BYTES = 1024
_MAX_CONTAINERS = 20
_MENDED_BYTES = 4 * 1024 * 1024
"""Damaged base64 is mended, which is slow, only in a part that is smaller."""
_LONG_FIELD_BYTES = 800
_CONTAINED = CONTENT_TYPES[b"text/x-contained"]
# message/partial is one piece of a message, which some mail programs join to the others.
_UNOPENED: dict[bytes, Problem] = {b"multipart/encrypted": "encrypted", b"message/partial": "unreadable"}

# RFC 2046: after the boundary, two hyphens close the multipart. Otherwise only blanks may end the line.
_CLOSING_HYPHENS = rb"(--)(?![\w-])"
_TRANSPORT_PADDING = rb"[ \t\r]{0,1000}+(?:\n|\Z)"
_BOUNDARY_END = re.compile(either(_CLOSING_HYPHENS, _TRANSPORT_PADDING))

# Few messages need the rest, so they wait in the cache of the re module until one does.
# Where the declared boundary is never used: a line of its form, with a Content- field below it.
_ANY_BOUNDARY = rb"\S[^\r\n]{0,200}+"
_FIRST_BOUNDARY = rb"(?i)\n--" + captured(_ANY_BOUNDARY) + LINE_END + b"content-"
# An attached message that is not encoded, whatever its part says. Blank lines may come first.
_USUAL_FIELD_START = rb"[\w-]{1,80}: "
_STARTS_WITH_FIELD = rb"[\r\n]{0,20}(?=%b)" % either(_USUAL_FIELD_START, b"From ")
# The field of a part that cannot be read as plain text. One search finds both by their common start.
_BASE64_OR_QUOTED = rb"ransfer-encoding:\s{0,9}[bq]"
_HTML_TYPE = rb"ype:\s{0,9}text/html"
_NEEDS_DECODING = rb"(?i)\ncontent-t" + either(_BASE64_OR_QUOTED, _HTML_TYPE)


def take_apart(raw: bytes) -> Content:
    parser = _Parser(len(raw))
    content = parser.content
    parser.entity(raw, 0, len(raw), 0)
    if parser.false_boundaries_left <= 0:
        content.unread.append(Unread(b"", "limit"))
    if content.margins and not content.texts:
        content.texts, content.margins = [Text(margin) for margin in content.margins], []
    return content


class _Parser:
    def __init__(self, size: int) -> None:
        self.content = Content()
        self.parts_left = MAX_PARTS
        self.texts = TextReader(self.content)
        self.false_boundaries_left = _MAX_FALSE_BOUNDARIES
        self.search_left = _MAX_SEARCHED_BYTES
        self.part_headers_left = _MAX_PART_HEADER_BYTES
        self.fallbacks_left = _MAX_FALLBACKS
        self.containers_left = _MAX_CONTAINERS
        # Room for the whole message to be a container in a container.
        self.unpacking_left = MAX_TEXT_BYTES + 2 * size
        self.containers: Containers | None = None

    def entity(self, raw: bytes, start: int, end: int, depth: int, default: bytes = b"") -> list[Field]:
        """Read the headers and body between the offsets. Returns the fields, their names in lower case."""
        with Guard(self.content.unread):
            return self._entity(raw, start, end, depth, default)
        return []

    def _entity(self, raw: bytes, start: int, end: int, depth: int, default: bytes) -> list[Field]:
        header_end, body = header_span(raw, start, end)
        if depth:
            self.part_headers_left -= header_end - start
        elif end - body < 5 and (repaired := with_line_feeds(raw, body)) is not raw:
            return self.entity(repaired, 0, len(repaired), 0)
        fields = split_fields(raw, start, header_end) if header_end > start else []
        # Clients go by the first of two fields with one name.
        named = dict(reversed(fields))
        written = fields
        if not depth:
            self.content.fields, self.content.named = fields, named
        if b"" in named:
            fields, body = repair_header(raw, start, header_end, body, fields, self.content)
            named = dict(reversed(fields))
            if not depth:
                self.content.fields, self.content.named = fields, named
        content_type, disposition = (
            named.get(b"content-type", default),
            named.get(b"content-disposition", b""),
        )
        if OVERFLOW in named or (
            len(content_type) + len(disposition) > _LONG_FIELD_BYTES
            and any(map(has_unread_parameters, (content_type, disposition)))
        ):
            self._note("limit")
        media = CONTENT_TYPES[content_type]
        encoding = named.get(b"content-transfer-encoding", b"")[:200].lower()
        kind = media.kind
        names: list[bytes] = []
        if kind == OTHER or media.name or b"content-disposition" in named:
            kind, names = self._attachment(media, named, depth)
        if (
            names
            or disposition
            or kind == OTHER
            or written is not fields
            or (depth and len(named) < len(fields))
        ):
            names = list(dict.fromkeys(names + possible_names(written)))
        if depth:
            self.content.part_types.append(b" ".join((media.type, media.charset, encoding)))
        if kind == TNEF and not _is_tnef(raw[body : min(body + 400, end)], encoding):
            kind = OTHER
        if names or kind == OTHER or (kind == HTML and _is_apart(media, disposition)):
            self.content.files.append(File(names, raw, body, end, encoding, kind, media.type))
        if len(named) < len(fields) and has_second_boundary(fields, media, raw, body, end):
            self._note("unreadable")
        if media.type in _UNOPENED:
            self._note(_UNOPENED[media.type])
        self._body(raw, body, end, depth, kind, media, encoding, names[0] if names else b"")
        return fields

    def _body(
        self,
        raw: bytes,
        body: int,
        end: int,
        depth: int,
        kind: int,
        media: Media,
        encoding: bytes,
        name: bytes,
    ) -> None:
        with Guard(self.content.unread, name):
            if kind in (TEXT, HTML):
                # The middle of a longer text is skipped. In a log that is attached, it can hide no file.
                if end - body > self.texts.bytes_left and (kind == HTML or not name):
                    self._note("limit", name)
                for text in self.texts.read(raw, body, end, encoding, media, kind == HTML):
                    self._embedded_files(text, depth, is_attached=bool(name))
            elif kind != OTHER and depth >= MAX_DEPTH:
                self._fall_back_to_text(raw, body, end, b"too-deep")
            elif kind == MULTIPART:
                self._multipart(raw, body, end, depth, media, encoding)
            elif kind == MESSAGE:
                self._attached_message(raw, body, end, depth, encoding)
            elif kind != OTHER:
                self._container(raw, body, end, depth, kind, media, encoding, name)

    def _container(
        self,
        raw: bytes,
        body: int,
        end: int,
        depth: int,
        kind: int,
        media: Media,
        encoding: bytes,
        name: bytes,
    ) -> None:
        from mailguard.message.mime.containers import Containers

        self.containers_left -= 1
        if self.containers_left < 0:
            self._note_limit(b"too-many-parts")
            if kind == CALENDAR:
                self.texts.read(raw, body, end, encoding, media)
            return
        self.containers = self.containers or Containers(self.content)
        data = self._unpack(raw, body, end, encoding, is_text=kind == CALENDAR)
        for inner in self.containers.open(kind, data, name, media.charset):
            if isinstance(inner, File):
                self._inner_files([inner], depth)
            elif isinstance(inner, Text):
                inner_kind = HTML if inner.is_html else TEXT
                self._body(inner.utf8, 0, len(inner.utf8), depth + 1, inner_kind, _CONTAINED, b"", b"")
            else:
                self.entity(inner, 0, len(inner), depth + 1)

    def _embedded_files(self, text: Text, depth: int, is_attached: bool) -> None:
        if text.is_html and (is_attached or text.utf8.find(b"data:") > 0):
            from mailguard.message.mime.embedded import downloads

            self._inner_files(downloads(text.utf8), depth)
        elif not text.is_html and text.utf8.find(b"begin ") >= 0:
            from mailguard.message.mime.embedded import uuencoded_files

            self._inner_files(uuencoded_files(text.utf8), depth)

    def _inner_files(self, files: Iterable[File], depth: int) -> None:
        """Read files that have no header to say what they are."""
        for file in files:
            self.parts_left -= 1
            if self.parts_left < 0:
                raise ProblemError("limit")
            names, source, start, end, encoding, *_ = file
            name = names[0] if names else b""
            kind = kind_by_name(name, OTHER)
            if _is_tnef(source[start : min(start + 400, end)], encoding):
                kind = TNEF
            elif kind == TNEF or encoding == b"uuencode":
                kind = OTHER
            self.content.file_names += names
            self.content.files.append(file._replace(read_as=kind))
            self._body(source, start, end, depth + 1, kind, _CONTAINED, encoding, name)

    def _unpack(self, raw: bytes, start: int, end: int, encoding: bytes, is_text: bool = True) -> bytes:
        """The content of a part that holds other parts."""
        if end - start > self.unpacking_left:
            self._note("limit")
            # Half is left for those to come, so that one huge part cannot hide them.
            end = start + self.unpacking_left // 2
        self.unpacking_left -= end - start
        return undo_transfer_encoding(raw[start:end], encoding, is_text and end - start < _MENDED_BYTES)

    def _attachment(self, media: Media, named: dict[bytes, bytes], depth: int) -> tuple[int, list[bytes]]:
        """How to read the part, and its names, which are noted."""
        filename = parameters(named.get(b"content-disposition", b"")).get(b"filename", b"")
        description = named.get(b"content-description", b"")
        names = [decode_field(name) for name in dict.fromkeys((filename, media.name)) if name]
        self.content.file_names += [name[:2000] for name in names]
        if description:
            self.content.file_names.append(decode_field(description[:2000]))
        if names:
            return kind_by_name(names[0], media.kind), names
        # A whole message of "unknown bytes" is nearly always text.
        return TEXT if not depth and media.type == b"application/octet-stream" else media.kind, names

    def _multipart(self, raw: bytes, body: int, end: int, depth: int, media: Media, encoding: bytes) -> None:
        default = b"message/rfc822" if media.type == b"multipart/digest" else b""
        first = len(self.content.texts)
        if self._parts(raw, body, end, depth, media.boundary, default):
            if media.type == b"multipart/alternative":
                self.content.choose_alternative(first)
            return
        self.content.oddities.append(b"no-boundary")
        if b"64" in encoding or b"quoted" in encoding:
            raw = b"\n" + self._unpack(raw, body, end, encoding)
            body, end = 1, len(raw)
        guess = re.compile(_FIRST_BOUNDARY).search(raw, max(body - 1, 0), min(body + 8192, end))
        if not self._parts(raw, body, end, depth, guess[1] if guess else media.boundary, default):
            self._body(raw, body, end, depth, TEXT, media, b"", b"")

    def _parts(self, raw: bytes, body: int, end: int, depth: int, boundary: bytes, default: bytes) -> bool:
        """Whether the body had any parts. A part that is never closed runs to the end."""
        marker = b"\n--" + boundary.rstrip()
        self.search_left -= end - body
        if self.search_left < 0:
            self._fall_back_to_text(raw, body, end, b"too-deep")
            return True
        if not boundary or not (found := self._next_boundary(raw, marker, max(body - 1, 0), end)):
            return False
        self._margin(raw, body, found[0])
        # Parts can follow a closing line, where a sender has used one boundary at two levels.
        while found:
            _, start, is_closing = found
            self.parts_left -= 1
            if self.parts_left < 0 or self.part_headers_left < 0:
                self._fall_back_to_text(raw, start, end, b"too-many-parts")
                break
            found = self._next_boundary(raw, marker, start - 1, end)
            stop = max(found[0], start) if found else end
            if is_closing:
                self._margin(raw, start, stop)
            elif self.false_boundaries_left <= 0:
                self._fall_back_to_text(raw, start, stop, b"too-many-parts")
            else:
                self.entity(raw, start, stop, depth + 1, default)
        return True

    def _margin(self, raw: bytes, start: int, end: int) -> None:
        text = raw[start : min(end, start + _MARGIN_BYTES)].strip()
        # Most only say that this is a message in MIME format.
        if text and b"MIME" not in text:
            self.content.margins.append(to_utf8(text))

    def _note_limit(self, oddity: bytes) -> None:
        self.content.oddities.append(oddity)
        self._note("limit")

    def _note(self, problem: Problem, name: bytes = b"") -> None:
        self.content.unread.append(Unread(name, problem))

    def _fall_back_to_text(self, raw: bytes, start: int, end: int, oddity: bytes) -> None:
        """Past a limit, all is taken for text, and the first and last encoded parts are picked out of it."""
        self._note_limit(oddity)
        self.fallbacks_left -= 1
        if self.fallbacks_left >= 0:
            find = re.compile(_NEEDS_DECODING).finditer
            first = list(find(raw, max(start - 1, 0), min(start + _FALLBACK_BYTES, end)))[:_FALLBACK_PARTS]
            last = list(find(raw, max(start, end - _FALLBACK_BYTES), end))[-_FALLBACK_PARTS:]
            for at in sorted({header_start(raw, start, found.start()) for found in first + last}):
                stop = raw.find(b"\n--", at, limit := min(at + _FALLBACK_BYTES, end))
                self.entity(raw, at, stop if stop > 0 else limit, MAX_DEPTH)
        self.texts.read(raw, start, end)

    def _next_boundary(self, raw: bytes, marker: bytes, at: int, end: int) -> tuple[int, int, bool] | None:
        """Where the boundary line starts and ends, and whether it is the closing one."""
        while self.false_boundaries_left > 0 and (at := find_boundary(raw, marker, at, end)) >= 0:
            if rest := _BOUNDARY_END.match(raw, at + len(marker), end):
                return at, rest.end(), bool(rest[1])
            self.false_boundaries_left -= 1
            at += 1
        return None

    def _attached_message(self, raw: bytes, start: int, end: int, depth: int, encoding: bytes) -> None:
        starts_with_field = re.compile(_STARTS_WITH_FIELD)
        is_encoded = (b"64" in encoding or b"uue" in encoding) and not starts_with_field.match(
            raw, start, end
        )
        if is_encoded or b"quoted" in encoding:
            raw = self._unpack(raw, start, end, encoding)
            start, end = 0, len(raw)
        if self.part_headers_left < 0:
            self._fall_back_to_text(raw, start, end, b"too-many-parts")
            return
        header = starts_with_field.match(raw, start, end)
        fields = self.entity(raw, header.end() if header else start, end, depth + 1)
        shown = [decode_field(value[:2000]) for name, value in fields if name in (b"from", b"subject")]
        self.content.texts.append(Text(b"\n".join(shown)))


def _is_apart(page: Media, disposition: bytes) -> bool:
    """Whether mail programs offer a page without a name as a file to open."""
    return page.type == b"image/svg+xml" or disposition.lstrip()[:10].lower() == b"attachment"


def _is_tnef(head: bytes, encoding: bytes) -> bool:
    return undo_transfer_encoding(head, encoding, is_text=False).startswith(TNEF_SIGNATURE)

"""The messages that are attached to a message, byte for byte."""

import binascii
import re
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from mailguard.message.headers.fields import decode_field, parameters, split_fields
from mailguard.message.mime.decoding import from_base64
from mailguard.message.mime.media import CONTENT_TYPES, MULTIPART, Media
from mailguard.message.mime.part_header import header_span

_MAX_DEPTH, _MAX_PARTS = 5, 2000
_MESSAGE_TYPES = (b"message/rfc822", b"message/global")
# Blank lines, an editor's byte-order mark or an mbox's envelope line may come before the first field.
_BEFORE_HEADER = re.compile(rb"(?:\xef\xbb\xbf)?[\r\n]*+(?:>?From [^:\n][^\n]*+\n)?(?=[!-9;-~]{1,200}+:)")


class Part(NamedTuple):
    """A part that has no parts of its own. An attached message is one."""

    named: dict[bytes, bytes]
    media: Media
    encoded: memoryview

    @property
    def file_name(self) -> bytes:
        disposition = parameters(self.named.get(b"content-disposition", b""))
        return decode_field(disposition.get(b"filename") or self.media.name)

    @property
    def is_filters_original(self) -> bool:
        """Whether it is marked as SpamAssassin marks the message that its report is about."""
        return parameters(self.named.get(b"content-type", b"")).get(b"x-spam-type") == b"original"

    def content(self) -> bytes:
        encoding, data = self.named.get(b"content-transfer-encoding", b"").lower(), bytes(self.encoded)
        if b"quoted" in encoding:
            return binascii.a2b_qp(data)
        # Some programs declare base64 for a message, and then attach it as it is.
        return from_base64(data) if b"64" in encoding and not _BEFORE_HEADER.match(data) else data

    def message(self) -> bytes | None:
        is_message = self.media.type in _MESSAGE_TYPES or self.file_name.lower().endswith(b".eml")
        if not (is_message or self.is_filters_original):
            return None
        before = _BEFORE_HEADER.match(content := self.content())
        return content[before.end() :] if before else None


def attached_messages(raw: bytes) -> list[bytes]:
    """Each message/rfc822 part and .eml file, decoded, in order. What is attached to those stays in them.

    This does not ask whether `raw` is a report: bounces and spam have attached messages too.
    """
    return [message for part in parts_of(raw) if (message := part.message())]


def parts_of(raw: bytes) -> list[Part]:
    return list(islice(_parts(raw, 0, len(raw), b"", 0), _MAX_PARTS))


def _parts(raw: bytes, start: int, end: int, default_type: bytes, depth: int) -> Iterator[Part]:
    header_end, body = header_span(raw, start, end)
    named = dict(reversed(split_fields(raw, start, header_end)))
    media = CONTENT_TYPES[named.get(b"content-type", default_type)]
    is_split = False
    if media.kind == MULTIPART and media.boundary and depth < _MAX_DEPTH:
        default_type = _MESSAGE_TYPES[0] if media.type == b"multipart/digest" else b""
        for span in _spans(raw, body, end, media.boundary):
            is_split = True
            yield from _parts(raw, *span, default_type, depth + 1)
    if not is_split:
        yield Part(named, media, memoryview(raw)[body:end])


def _spans(raw: bytes, body: int, end: int, boundary: bytes) -> Iterator[tuple[int, int]]:
    """The line end before a boundary belongs to the boundary. A part that is never closed runs to the end."""
    marker, start, at = b"\n--" + boundary.rstrip(), None, body - 1
    for _ in range(10 * _MAX_PARTS):
        if (found := raw.find(marker, at, end)) < 0:
            break
        at = found + len(marker)
        line_end = raw.find(b"\n", at, end)
        at, rest = (line_end, raw[at:line_end]) if line_end >= 0 else (end, raw[at:end])
        if rest.strip() not in (b"", b"--"):
            continue
        if start is not None:
            yield start, max(start, found - raw.endswith(b"\r", 0, found))
        if rest.strip():
            return
        start = min(at + 1, end)
    if start is not None:
        yield start, end

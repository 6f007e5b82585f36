"""Turns the body of a text part into UTF-8."""

import re

from mailguard.message.mime.charsets import CODECS, to_utf8
from mailguard.message.mime.content import Content, Text
from mailguard.message.mime.decoding import MAX_PIECES, undo_transfer_encoding
from mailguard.message.mime.media import CONTENT_TYPES, Media

MAX_TEXT_BYTES = 8 * 1024 * 1024
_LOOKS_LIKE_HTML = re.compile(rb"\s*<(?:!doctype html|html|body)", re.IGNORECASE)
# Both <meta charset=...> and <meta http-equiv=... content="text/html; charset=...">.
_CHARSET_PARAMETER = rb"""charset\s*=\s*["']?([\w-]{1,40})"""
_META_CHARSET = rb"(?i)<meta[^>]{0,200}" + _CHARSET_PARAMETER


class TextReader:
    """Adds the texts of one message to its content, within a limit that they share."""

    def __init__(self, content: Content) -> None:
        self.content, self.bytes_left = content, MAX_TEXT_BYTES

    def read(
        self,
        raw: bytes,
        start: int,
        end: int,
        encoding: bytes = b"",
        media: Media = CONTENT_TYPES[b""],
        html: bool = False,
    ) -> list[Text]:
        charset, first = media.charset, len(self.content.texts)
        self.content.charset = self.content.charset or charset
        for data in self._within_limit(raw, start, end):
            if encoding:
                data = undo_transfer_encoding(data, encoding)
            html = html or bool(_LOOKS_LIKE_HTML.match(data, 0, 200))
            if html and not (CODECS[charset] or data.isascii()):
                meta = re.search(_META_CHARSET, data[:2048])
                charset = meta[1] if meta else charset
            data = to_utf8(data, charset)
            if media.soft_break:
                data = re.sub(media.soft_break, b"", data, count=MAX_PIECES)
            self.content.texts.append(Text(data, html, media.type))
        return self.content.texts[first:]

    def _within_limit(self, raw: bytes, start: int, end: int) -> tuple[bytes, ...]:
        """The bytes between the offsets, or their start and their end if they are too many."""
        if end - start <= self.bytes_left:
            self.bytes_left -= end - start
            return (raw[start:end],)
        self.content.oddities.append(b"too-much-text")
        # Half is left for the parts to come, so that one huge part cannot hide them.
        self.bytes_left //= 2
        size = self.bytes_left // 8 * 4
        # Base64 can be picked up at the start of a line.
        resume = raw.find(b"\n", end - size, end - size // 2) + 1 or end - size - (end - start) % 4
        return raw[start : start + size], raw[resume:end]

"""Parts that hold their text in a format of their own: calendars, signed S/MIME and TNEF.

This module, and each library, is imported when a message first needs it.
"""

import re

from mailguard.message.charsets import to_utf8
from mailguard.message.content import Content, File
from mailguard.message.decoding import MAX_PIECES, undo_transfer_encoding
from mailguard.message.media import CALENDAR, FOLDED_LINE_BREAK, HTML, OTHER, SIGNED, TEXT, TNEF, kind_by_name
from mailguard.message.smime import signed_content
from mailguard.message.tnef import SIGNATURE, read_tnef
from mailguard.message.unread import Guard, Unread

_MAX_BYTES, _MAX_CONTAINERS = 8 * 1024 * 1024, 20
_MAX_CALENDAR_BYTES, _MAX_RTF_BYTES = 128 * 1024, 64 * 1024
_MAX_FILES = 100
_LITTLE_TEXT_BYTES = 200

Inner = tuple[bytes, int | None]
"""Bytes that were found inside, and their kind, or None if they start with a header that tells it."""


class Containers:
    """Opens those of one message, within limits that they share."""

    def __init__(self, content: Content) -> None:
        self._content = content
        self._bytes_left, self._containers_left = _MAX_BYTES, _MAX_CONTAINERS
        self._calendar_left, self._rtf_left = _MAX_CALENDAR_BYTES, _MAX_RTF_BYTES

    def open(self, kind: int, encoded: memoryview, encoding: bytes, charset: bytes) -> list[Inner] | None:
        """None if the limits are reached."""
        if kind == TNEF and not undo_transfer_encoding(bytes(encoded[:400]), encoding, False).startswith(
            SIGNATURE
        ):
            return []
        self._containers_left -= 1
        if self._containers_left < 0:
            return None
        # Half is left for those to come, so that one huge part cannot hide them.
        encoded = encoded[: self._bytes_left // 2]
        self._bytes_left -= len(encoded)
        data = undo_transfer_encoding(bytes(encoded), encoding, is_text=kind == CALENDAR)
        if kind == SIGNED:
            return [(inner, None)] if (inner := signed_content(data)) else []
        return self._calendar(data, charset) if kind == CALENDAR else self._tnef(data)

    def _calendar(self, data: bytes, charset: bytes) -> list[Inner]:
        from mailguard.message.calendars import read_calendar

        # A fold may cut a character in two.
        unfolded = to_utf8(re.sub(FOLDED_LINE_BREAK, b"", data, count=MAX_PIECES), charset)
        plain, html = read_calendar(unfolded, self._calendar_left)
        self._calendar_left -= len(plain) + len(html)
        return [(plain if plain or html else unfolded, TEXT), *([(html, HTML)] if html else [])]

    def _has_text(self) -> bool:
        """Outlook sends the words of its RTF as plain text too, and that is far quicker to read."""
        return any(len(text.utf8[:8192].strip()) > _LITTLE_TEXT_BYTES for text in self._content.texts)

    def _tnef(self, data: bytes) -> list[Inner]:
        found = read_tnef(data)
        if found.problem:
            self._content.unread.append(Unread(b"", found.problem))
        body, is_html = found.html, True
        if not body and found.compressed_rtf and self._rtf_left > 0 and not self._has_text():
            from mailguard.message.rtf import read_rtf

            with Guard(self._content.unread):
                body, is_html = read_rtf(found.compressed_rtf, self._rtf_left)
            self._rtf_left -= len(found.compressed_rtf)
        inner: list[Inner] = [(body, HTML if is_html else TEXT) if body.strip() else (found.plain, TEXT)]
        for file in found.files[:_MAX_FILES]:
            self._content.file_names.append(file.name)
            self._content.files.append(File([file.name], file.data, 0, len(file.data)))
            kind = TNEF if file.data.startswith(SIGNATURE) else kind_by_name(file.name, OTHER)
            inner.append((file.data, kind))
        return inner

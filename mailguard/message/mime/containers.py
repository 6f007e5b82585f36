"""Parts that hold text and files in a format of their own: calendars, signed S/MIME and TNEF.

This module, and each library, is imported when a message first needs it.
"""

import re
from collections.abc import Iterator

from mailguard.message.mime.charsets import to_utf8
from mailguard.message.mime.content import Content, File, Text
from mailguard.message.mime.media import CALENDAR, SIGNED
from mailguard.message.mime.smime import signed_content
from mailguard.message.mime.tnef import read_tnef
from mailguard.message.mime.unread import Guard, ProblemError

_MAX_CALENDAR_BYTES, _MAX_RTF_BYTES = 128 * 1024, 64 * 1024
_LITTLE_TEXT_BYTES = 200
_FOLDS = (b"\r\n ", b"\r\n\t", b"\n ", b"\n\t")
_STARTS_AS_PART = re.compile(rb"\r?\n|[\w-]{1,80}:")

Inner = Text | File | bytes
"""What is found inside. Plain bytes are a MIME part, with its header."""


class Containers:
    """Opens the containers of one message, within limits that they share."""

    def __init__(self, content: Content) -> None:
        self._content = content
        self._calendar_left, self._rtf_left = _MAX_CALENDAR_BYTES, _MAX_RTF_BYTES

    def open(self, kind: int, data: bytes, name: bytes, charset: bytes) -> Iterator[Inner]:
        if kind == SIGNED:
            return _signed(data, name)
        return self._calendar(data, charset) if kind == CALENDAR else self._tnef(data)

    def _calendar(self, data: bytes, charset: bytes) -> Iterator[Inner]:
        from mailguard.message.mime.calendars import files_in, read_calendar

        # A fold may cut a character in two.
        for fold in _FOLDS:
            data = data.replace(fold, b"")
        unfolded = to_utf8(data, charset)
        plain, html = read_calendar(unfolded, self._calendar_left)
        self._calendar_left -= len(plain) + len(html)
        yield Text(plain if plain or html else unfolded)
        if html:
            yield Text(html, is_html=True)
        yield from files_in(unfolded)

    def _has_text(self) -> bool:
        """Outlook sends the words of its RTF as plain text too, and that is far quicker to read."""
        return any(len(text.utf8[:8192].strip()) > _LITTLE_TEXT_BYTES for text in self._content.texts)

    def _tnef(self, data: bytes) -> Iterator[Inner]:
        found = read_tnef(data)
        body, is_html = found.html, True
        if not body and found.compressed_rtf and self._rtf_left > 0 and not self._has_text():
            from mailguard.message.mime.rtf import read_rtf

            with Guard(self._content.unread):
                body, is_html = read_rtf(found.compressed_rtf, self._rtf_left)
            self._rtf_left -= len(found.compressed_rtf)
        yield Text(body, is_html) if body.strip() else Text(found.plain)
        for file in found.files:
            yield File([file.name], file.data, 0, len(file.data))
        if found.problem:
            raise ProblemError(found.problem)


def _signed(data: bytes, name: bytes) -> Iterator[Inner]:
    """A mail program signs a part. Other programs sign a file, and call the result contract.pdf.p7m."""
    for inner in signed_content(data):
        stem = name.rpartition(b".")[0]
        is_part = b"." not in stem and _STARTS_AS_PART.match(inner)
        yield inner if is_part else File([stem], inner, 0, len(inner))

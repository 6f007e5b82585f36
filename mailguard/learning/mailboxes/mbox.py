"""Splits an mbox into messages, holding little more than one in memory."""

import re
from collections.abc import Callable, Iterator

from mailguard.learning.mailboxes.formats import has_mail_header
from mailguard.message.grammar import LINE_END, either, optional

# The line before each message is "From ", the sender and the date, in whatever form its writer liked.
_SENDER = rb"[^\n]{0,320}? "
_WEEKDAY = rb"(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun),? +"
_MONTH_AND_DAY = either(rb"\w{3} +\d\d?", rb"\d\d?[ -]\w{3}")
_YEAR_OR_GAP = rb"[ ,\d-]{1,7}"
_ISO_DATE = rb"\d{4}-\d\d-\d\d[ T]"
_DATE = either(_WEEKDAY + _MONTH_AND_DAY + _YEAR_OR_GAP, _ISO_DATE)
_TIME = rb"\d\d?:\d\d"
_SECONDS_ZONE_AND_YEAR = rb"[-+:.\dA-Z ()]{0,40}"
_UUCP_HOST = rb"remote from \S{1,99}"
_DATED = optional(_SENDER) + _DATE + _TIME + _SECONDS_ZONE_AND_YEAR + optional(_UUCP_HOST)
# Thunderbird writes a hyphen, or nothing at all.
_ADDRESS = rb"[^\s@]{1,99}@\S{1,255}"
_UNDATED = optional(either(b"-", b"MAILER-DAEMON", _ADDRESS)) + b" ?"
# Not every writer quotes "From " in bodies, so a separator must have one of those forms, and a header below.
_FIELD_START = rb"[\w!#$%&*+.-]{1,99}[ \t]?:"
_THEN_A_HEADER = LINE_END + b"(?=%b)" % either(b">From ", _FIELD_START)
_SEPARATOR = re.compile(b"From " + either(_DATED, _UNDATED) + _THEN_A_HEADER)
# For an mbox whose own first line is of no usual form: one word, and then perhaps any kind of date.
_ANYTHING_WITH_A_DIGIT = rb" [^\n\d]{0,40}\d[^\n]{0,60}"
_ODD_FORM = rb"\S{1,320}" + optional(_ANYTHING_WITH_A_DIGIT) + rb"[ \t]*"
_ODD_SEPARATOR = b"From " + either(_DATED, _UNDATED, _ODD_FORM) + _THEN_A_HEADER

_LOOKAHEAD = 1024
_HEADER_BYTES = 32 * 1024
# What git format-patch writes at the top of a patch, which people paste into mail.
_PATCH_DATE = b" Mon Sep 17 00:00:00 2001"
_END_OF_HEADERS = re.compile(rb"\n(?:\r?\n|From )")
_CONTENT_LENGTH = re.compile(rb"\nContent-Length: *(\d{1,10})\r?\n")
_BLANK_LINES = re.compile(rb"[\r\n]{0,4}")
# The last ">" before a "From " that may start its line. Looking back afterwards keeps the search quick.
_QUOTE = re.compile(rb">From (?<=[\n>]>From )")
# Thunderbird's status is four hex digits, among its own fields at the top. The bit 0x0008 means deleted.
_OTHER_X_FIELDS = rb"(?:X-[^\n]*\n){0,3}?"
_DELETED_STATUS = rb"[0-9a-fA-F]{3}[89a-fA-F]"
_MOZILLA_DELETED = re.compile(_OTHER_X_FIELDS + b"X-Mozilla-Status: " + _DELETED_STATUS)
# Its second status has eight, where 0x00200000 means marked as deleted on the IMAP server.
_IMAP_DELETED_STATUS = rb"[0-9a-fA-F]{2}[2367abefABEF][0-9a-fA-F]{5}"
_MOZILLA_IMAP_DELETED = re.compile(rb"(?:X-[^\n]*\n){0,4}?X-Mozilla-Status2: " + _IMAP_DELETED_STATUS)


def has_envelope(head: bytes) -> bool:
    """Whether the first line is a `From ` line: not prose, nor the old spelling `From :` of the header."""
    if not head.startswith(b"From ") or head[5:20].lstrip(b" \t").startswith(b":"):
        return False
    return bool(has_mail_header(head) or _SEPARATOR.match(head))


def why_not_mail(raw: bytes) -> str | None:
    """The reason to leave out an entry that the mail program would not show."""
    if _MOZILLA_DELETED.match(raw) or _MOZILLA_IMAP_DELETED.match(raw):
        return "deleted or moved in Thunderbird"
    if raw.find(b"FOLDER INTERNAL DATA", 0, 300) > 0 and raw.find(b"\nX-IMAP: ", 0, 600) > 0:
        return "the IMAP server's own record"
    return None if raw else "empty"


def _unquote(raw: bytes) -> bytes:
    def without_mark(found: re.Match[bytes]) -> bytes:
        at = found.start()
        while raw[at] == ord(">") and at:
            at -= 1
        return b"From " if raw[at] == ord("\n") else found[0]

    return _QUOTE.sub(without_mark, raw)


class Splitter:
    """Iterates over the messages of an mbox that starts with `head`; None stands for one over the limit."""

    def __init__(self, head: bytes, read_more: Callable[[], bytes], max_bytes: int) -> None:
        self._buffer, self._read_more, self._max_bytes = head, read_more, max_bytes
        self._start = head.find(b"\n") + 1 or len(head)
        self._holds_patches = _PATCH_DATE in head[: self._start]
        is_usual = _SEPARATOR.match(head[: self._start] + b"Header:")
        self._separator = _SEPARATOR if is_usual else re.compile(_ODD_SEPARATOR)
        self._read_all = False
        self.finished = False
        """Whether the message just yielded was the last."""

    def __iter__(self) -> Iterator[bytes | None]:
        while not self.finished:
            yield self._next_message()

    def _next_message(self) -> bytes | None:
        too_large = False
        searched = self._declared_length()
        while True:
            buffer, start = self._buffer, self._start
            horizon = len(buffer) if self._read_all else len(buffer) - _LOOKAHEAD
            separator = self._find_separator(start + searched - 1, horizon)
            if separator or self._read_all:
                break
            searched = max(searched, horizon - start - len(b"\nFrom "))
            if searched > self._max_bytes:
                too_large, self._start, searched = True, start + searched, 0
            self._fill(len(buffer) - self._start + 1)
        end, self._start = separator.span() if separator else (len(buffer), len(buffer))
        self.finished = not separator
        # The blank line before a separator belongs to the mbox.
        if buffer.endswith(b"\n\n", start, end):
            end -= 1
        elif buffer.endswith(b"\n\r\n", start, end):
            end -= 2
        return None if too_large or end - start > self._max_bytes else _unquote(buffer[start:end])

    def _find_separator(self, at: int, horizon: int) -> re.Match[bytes] | None:
        buffer = self._buffer
        while at := buffer.find(b"\nFrom ", at, max(horizon, 0)) + 1:
            found = self._separator.match(buffer, at)
            if found and (self._holds_patches or _PATCH_DATE not in found[0]):
                return found
        return None

    def _declared_length(self) -> int:
        """How much of the message a Content-Length header vouches for. mutt writes one and quotes nothing."""
        self._fill(_HEADER_BYTES)
        blank = _END_OF_HEADERS.search(self._buffer, self._start, self._start + _HEADER_BYTES)
        header = blank and _CONTENT_LENGTH.search(self._buffer, self._start - 1, blank.end())
        if not blank or not header or int(header[1]) > self._max_bytes:
            return 0
        length = blank.end() - self._start + int(header[1])
        self._fill(length + _LOOKAHEAD)
        # Senders write the header too, and get it wrong: it counts only if it ends where a message does.
        if self._start + length > len(self._buffer):
            return 0
        gap = _BLANK_LINES.match(self._buffer, self._start + length)
        ends_well = gap and (gap.end() == len(self._buffer) or self._separator.match(self._buffer, gap.end()))
        return length if ends_well else 0

    def _fill(self, wanted: int) -> None:
        """Have `wanted` bytes of the current message in the buffer, and the line feed before them."""
        have = len(self._buffer) - self._start
        if have >= wanted or self._read_all:
            return
        blocks = [self._buffer[self._start - 1 :]]
        # Growing by a share of what is held keeps the copying linear in a large message.
        while have < wanted * 1.25 and not self._read_all:
            blocks.append(self._read_more())
            have += len(blocks[-1])
            self._read_all = not blocks[-1]
        self._buffer, self._start = b"".join(blocks), 1

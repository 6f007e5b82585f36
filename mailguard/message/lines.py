"""Finds where headers and fields end in a message's original bytes."""

import io
import re

from mailguard.core.pacing import give_way

_BLANK_LINE = re.compile(rb"\n\r?\n")
_HYPHEN = ord("-")
STEP, _OVERLAP = 256 * 1024, 1024
_LINE_BYTES = 998
"""The most that SMTP allows, without the line end."""
_PREAMBLE = re.compile(rb"(?:\xef\xbb\xbf)?(?:From (?![ \t]*:).*\n)?")


def search_in_steps(pattern: re.Pattern[bytes], raw: bytes, start: int, end: int) -> re.Match[bytes] | None:
    """For patterns that match a few bytes. One search of 50 MB would stop all other threads meanwhile."""
    while end - start > STEP:
        found = pattern.search(raw, start, start + STEP + _OVERLAP if end - start > STEP + _OVERLAP else end)
        if found and found.start() < start + STEP:
            return found
        start += STEP
        give_way()
    return pattern.search(raw, start, end)


def find_boundary(raw: bytes, marker: bytes, start: int, end: int) -> int:
    """As `find` does, in steps. `marker` starts with a line feed and a hyphen."""
    # Base64 has no hyphens, and looking for one byte is many times quicker than looking for several.
    while (start := raw.find(_HYPHEN, start + 1, end) - 1) >= 0:
        stop = min(start + STEP + len(marker), end)
        if (found := raw.find(marker, start, stop)) >= 0 or stop == end:
            return found
        start += STEP
        give_way()
    return -1


def blank_line(raw: bytes, start: int, end: int) -> tuple[int, int]:
    """From the line feed before the first blank line to the end of that line, or (end, end)."""
    blank = search_in_steps(_BLANK_LINE, raw, start, end)
    return blank.span() if blank else (end, end)


def with_line_feeds(raw: bytes, body: int) -> bytes:
    """A message that seems to have no body, at that offset, may end its lines with CR or CR CR LF."""
    if len(raw) - body > 4 or (b"\r\r" not in raw and b"\n" in raw):
        return raw
    return raw.replace(b"\r\r\n", b"\n").replace(b"\r\n", b"\n").replace(b"\r", b"\n")


def with_crlf(data: bytes) -> bytes:
    """A bare CR or LF becomes CRLF. A next hop could take a dot between other line ends for the end."""
    # Looking for one byte is much quicker than for two, and nearly all mail passes this test.
    if data.replace(b"\r", b"").replace(b"\n", b"\r\n") == data:
        return data
    return data.replace(b"\r\n", b"\n").replace(b"\r", b"\n").replace(b"\n", b"\r\n")


def in_whole_lines(raw: bytes) -> bytes:
    """With CRLF after every line, even the last."""
    raw = with_crlf(raw)
    return raw if raw.endswith(b"\r\n") else raw + b"\r\n"


def has_long_line(raw: bytes, start: int = 0) -> bool:
    return _long_line(raw, start) >= 0


def with_short_lines(raw: bytes, start: int) -> bytes:
    """From `start` on. A long line is folded before a space, or else between characters with one added."""
    folded, view = io.BytesIO(), memoryview(raw)
    while (line := _long_line(raw, start)) >= 0:
        end = raw.find(b"\n", line)
        end = len(raw) if end < 0 else end - raw.endswith(b"\r", 0, end)
        folded.write(view[start:line])
        indent = b""
        while end - line > (room := _LINE_BYTES - len(indent)):
            cut = raw.rfind(b" ", line + 1, line + room + 1)
            if cut < 0:
                # In UTF-8, up to three bytes from 0x80 to 0xBF continue a character.
                cuts = range(line + room, line + room - 4, -1)
                cut = next((at for at in cuts if raw[at] & 0xC0 != 0x80), cuts[0])
            folded.writelines((indent, view[line:cut], b"\r\n"))
            line, indent = cut, b"" if raw.startswith(b" ", cut) else b" "
        folded.writelines((indent, view[line:end]))
        start = end
    folded.write(view[start:])
    return folded.getvalue()


def _long_line(raw: bytes, start: int) -> int:
    """Where the next line that is too long for SMTP starts, or -1."""
    while len(raw) - start > _LINE_BYTES:
        limit = start + _LINE_BYTES
        if (end := raw.rfind(b"\n", start, limit + 1 + raw.startswith(b"\r", limit))) < 0:
            return start
        start = end + 1
    return -1


def split_preamble(data: bytes) -> tuple[bytes, bytes]:
    """An mbox `From ` line, which must stay above our headers, and the message itself."""
    found = _PREAMBLE.match(data)
    end = found.end() if found else 0
    return data[:end], data[end:]

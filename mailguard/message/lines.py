"""Finds where headers and fields end in a message's original bytes."""

import re

_BLANK_LINE = re.compile(rb"\n\r?\n")
_STEP, _OVERLAP = 256 * 1024, 1024


def search_in_steps(pattern: re.Pattern[bytes], raw: bytes, start: int, end: int) -> re.Match[bytes] | None:
    """For patterns that match a few bytes. One search of 50 MB would stop all other threads meanwhile."""
    while end - start > _STEP:
        found = pattern.search(
            raw, start, start + _STEP + _OVERLAP if end - start > _STEP + _OVERLAP else end
        )
        if found and found.start() < start + _STEP:
            return found
        start += _STEP
    return pattern.search(raw, start, end)


def blank_line(raw: bytes, start: int, end: int) -> tuple[int, int]:
    """From the line feed before the first blank line to the end of that line, or (end, end)."""
    blank = search_in_steps(_BLANK_LINE, raw, start, end)
    return blank.span() if blank else (end, end)


def with_line_feeds(raw: bytes, body: int) -> bytes:
    """A message that seems to have no body, at that offset, may end its lines with CR or CR CR LF."""
    if len(raw) - body > 4 or (b"\r\r" not in raw and b"\n" in raw):
        return raw
    return raw.replace(b"\r\r\n", b"\n").replace(b"\r\n", b"\n").replace(b"\r", b"\n")

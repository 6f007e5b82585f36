"""As much of a part's text as is scored."""

import re

from mailguard.message.features.unicode import bare_words, plain_text

PART_BYTES = 8 * 1024
"""A part of up to this size is scored as it stands."""
CUT = b"\v"
"""Stands where text was left out. To the tokenizer it is a blank like any other."""
START_BYTES, _END_BYTES, _MIDDLE_BYTES = 2560, 768, 3072
_SEARCHED_PER_BYTE = 256
_PROBE_BYTES, _PHRASE_BYTES = 600, 200
_MAX_PERIOD_BYTES = 8192
_STRETCHES = 9
_BLANK = re.compile(rb"\s")


def excerpt(utf8: bytes, room: int) -> bytes:
    """The plain text or, if that is long, its start, a sample of its middle, and its end."""
    size = min(room, PART_BYTES)
    if len(utf8) > size:
        utf8 = _shortened(utf8, room)
    elif not utf8.isascii():
        utf8 = plain_text(utf8)[: 3 * size]
    return utf8 if utf8.isascii() else b"%b %b" % (utf8, bare_words(utf8)[: size // 4])


def _shortened(utf8: bytes, room: int) -> bytes:
    size, end_size = min(room // 2, START_BYTES), min(room // 4, _END_BYTES)
    start = b""
    at, step = 0, max(size // 2, 200)
    while at < len(utf8) and len(start) < size:
        cut = _word_start(utf8, at + step)
        piece = _squeezed(plain_text(utf8[at:cut]))
        start += piece.lstrip() if start[-1:].isspace() else piece
        at = cut
    if len(start) > room * 3 // 4:
        return start[: room * 3 // 4] + CUT + _squeezed(plain_text(utf8.rstrip()[-2 * step :]))[-end_size:]
    utf8 = utf8.rstrip()
    cut = max(at, _word_start(utf8, max(len(utf8) - end_size, 0)))
    end = _squeezed(plain_text(utf8[cut:]))[-2 * end_size :]
    middle_size = min(room - len(start) - len(end), _MIDDLE_BYTES)
    joint = CUT if cut - at > middle_size else b" "
    return joint.join((start, _sample(utf8, at, cut, middle_size), end))


def _sample(utf8: bytes, start: int, end: int, size: int) -> bytes:
    """Padding that repeats itself cannot crowd out what stands within it: each word is taken once."""
    if end - start > size and _repeats(utf8, start, end):
        searched = _spread(utf8, start, end, _SEARCHED_PER_BYTE * size)
        utf8 = b" ".join(dict.fromkeys(searched.split()))
        start, end = 0, len(utf8)
    return plain_text(_spread(utf8, start, end, size))[: 2 * size]


def _repeats(utf8: bytes, start: int, end: int) -> bool:
    words = utf8[start : start + _PROBE_BYTES].split()
    if 3 * len(set(words)) < len(words):
        return True
    places = (start, (start + end) // 2)
    return any(utf8.find(utf8[at : at + _PHRASE_BYTES], at + 1, at + _MAX_PERIOD_BYTES) > 0 for at in places)


def _spread(utf8: bytes, start: int, end: int, size: int) -> bytes:
    """All between the offsets if it fits, or else stretches at even distances, one at the text's centre."""
    if end - start <= size:
        return utf8[start:end]
    distance, length = (end - start) // _STRETCHES or 1, size // _STRETCHES
    first = start + (len(utf8) // 2 - length // 2 - start) % distance
    cuts = ((_word_start(utf8, at), _word_start(utf8, at + length)) for at in range(first, end, distance))
    return CUT.join([utf8[at:to] for at, to in cuts][:_STRETCHES])


def _word_start(utf8: bytes, at: int) -> int:
    """A word's start at or soon after the offset. In text without spaces, the start of a character."""
    blank = _BLANK.search(utf8, at, at + 100)
    return blank.start() if blank else _character_start(utf8, at)


def _squeezed(text: bytes) -> bytes:
    """The text without its runs of blank space, if they are much of it."""
    if len(text.translate(None, b" \t\r\n")) * 3 > len(text) * 2:
        return text
    return b" " * text[:1].isspace() + b" ".join(text.split()) + b" " * text[-1:].isspace()


def _character_start(utf8: bytes, at: int) -> int:
    return next((cut for cut in range(at, min(at + 4, len(utf8))) if utf8[cut] & 0xC0 != 0x80), at + 3)

"""An outline of a message, by which it can be found within a copy that a later hop has added to.

Our header carries it. It says how long the subject and each piece of the body are, and how each starts and
ends. It holds no digest: the copy is cut back to the outline, and what is left is hashed. So a forged outline
can only name a message that the copy holds whole.
"""

import binascii
import re
import zlib
from collections.abc import Iterator
from itertools import islice, pairwise

from mailguard.core.pacing import give_way
from mailguard.message.lines import STEP, find_boundary
from mailguard.message.mime.decoding import from_base64

BLANKS = b" \t\r\n\0"
"""Not counted, since line ends change and long lines get folded."""
UNCOUNTED = BLANKS + b">"
"""In a body. An mbox puts ">" before "From "."""
MOST_ADDED_TO_BODY, MOST_ADDED_TO_SUBJECT = 8192, 100

_END_BYTES = 32
_CHECK_DIGITS = 6
_MOST_TEXTS, _MOST_PARTS = 2, 6
_SEARCHED_BYTES, _HTML_HEAD_BYTES = 256 * 1024, 64 * 1024
# A measure is a length and then a check of the ends, in hex. A piece in base64 is followed by the measures
# of what it encodes.
_MEASURE = rb"[0-9a-f]{7,14}"
_PIECE = rb"%b(?:-%b){0,3}" % (_MEASURE, _MEASURE)
_OUTLINE = re.compile(rb"outline=(%b(?:\.%b){1,12})(?![\w.-])" % (_MEASURE, _PIECE))
# A boundary, and the header of the part that it starts.
_PART_START = re.compile(rb"(\n--[^\r\n]{1,100}+)\r?\n((?:[^\r\n]{1,998}+\r?\n){1,20}+)\r?(?=\n)")
_BODY_TAG = re.compile(rb"<(?:body|BODY|Body)[^>]{0,500}+>")
_BASE64_RUN = re.compile(rb"[A-Za-z0-9+/]*+=*+")

_Measure = tuple[int, int]


def outline_of(subject: bytes, raw: bytes, body: int, is_base64: bool) -> str:
    """`body` is the offset of the body in `raw`, and `is_base64` what the message's header says of it."""
    cuts, encoded = {body, len(raw)}, set()
    parts = list(islice(_PART_START.finditer(raw, max(body - 1, 0), body + _SEARCHED_BYTES), _MOST_PARTS))
    # Banners and footers go at the start and end of a text, or in a part of their own after the last.
    for start, end, in_base64 in _texts(raw, parts) if parts else [(body, len(raw), is_base64)]:
        cuts |= {start, end}
        if not in_base64:
            cuts.update(_within_html(raw, start, end))
        elif end - start <= _SEARCHED_BYTES:
            encoded.add(start)
    if parts and (closing := raw.rfind(parts[0][1], max(body, len(raw) - _SEARCHED_BYTES))) >= 0:
        cuts.add(closing)
    pieces = [_written(_measure(subject, 0, len(subject), BLANKS))]
    for start, end in pairwise(sorted(cuts)):
        if (measure := _measure(raw, start, end, UNCOUNTED))[0]:
            inner = _measures_of_text(from_base64(raw[start:end])) if start in encoded else []
            pieces.append("-".join(map(_written, (measure, *inner))))
    return ".".join(pieces)


def cut_to_outline(header: bytes, subject: bytes, body: bytes) -> tuple[bytes, bytes] | None:
    """The counted bytes of the subject and the body, without what was added.

    `header` is the value of our header. None if they do not hold all that it outlines, or hold much more.
    """
    if not (outline := _OUTLINE.search(header)):
        return None
    first, *rest = (
        [divmod(int(measure, 16), 1 << 4 * _CHECK_DIGITS) for measure in piece.split(b"-")]
        for piece in outline[1].split(b".")
    )
    its_subject = _cut(subject.translate(None, BLANKS), [first], MOST_ADDED_TO_SUBJECT)
    its_body = _cut(body.translate(None, UNCOUNTED), rest, MOST_ADDED_TO_BODY)
    return None if its_subject is None or not its_body else (its_subject, its_body)


def _texts(raw: bytes, parts: list[re.Match[bytes]]) -> Iterator[tuple[int, int, bool]]:
    """Where the plain text and the HTML start and end, and whether each is in base64."""
    for part in [part for part in parts if b"text/" in part[2].lower()][:_MOST_TEXTS]:
        end = find_boundary(raw, part[1], part.end(), len(raw))
        yield part.end(), end if end >= 0 else len(raw), b"base64" in part[2].lower()


def _within_html(raw: bytes, start: int, end: int) -> Iterator[int]:
    if tag := _BODY_TAG.search(raw, start, min(end, start + _HTML_HEAD_BYTES)):
        yield tag.end()
    last = max(start, end - 1024)
    if (closing := raw[last:end].lower().rfind(b"</body")) >= 0:
        yield last + closing


def _measures_of_text(text: bytes) -> list[_Measure]:
    """Every byte counts, since the text has to be encoded again as it was."""
    cuts = sorted({0, *_within_html(text, 0, len(text)), len(text)})
    return [_measure(text, start, end, b"") for start, end in pairwise(cuts)]


def _measure(raw: bytes, start: int, end: int, uncounted: bytes) -> _Measure:
    if end - start <= STEP:
        counted = raw[start:end].translate(None, uncounted)
        return len(counted), _check(counted[:_END_BYTES] + counted[-_END_BYTES:])
    length, head, tail = 0, b"", b""
    for at in range(start, end, STEP):
        give_way()
        counted = raw[at : min(at + STEP, end)].translate(None, uncounted)
        length += len(counted)
        head, tail = (head + counted[:_END_BYTES])[:_END_BYTES], (tail + counted[-_END_BYTES:])[-_END_BYTES:]
    return length, _check(head + tail)


def _check(ends: bytes) -> int:
    return zlib.crc32(ends) % (1 << 4 * _CHECK_DIGITS)


def _written(measure: _Measure) -> str:
    return f"{measure[0]:x}{measure[1]:0{_CHECK_DIGITS}x}"


def _cut(text: bytes, pieces: list[list[_Measure]], most_added: int) -> bytes | None:
    added = len(text) - sum(piece[0][0] for piece in pieces)
    if not 0 <= added <= most_added:
        return None
    kept, at = [], 0
    for (length, check), *inner in pieces:
        if (start := _find(text, length, check, at, at + added)) is not None:
            piece, end = text[start : start + length], start + length
        elif inner and (run := _BASE64_RUN.match(text, at, at + length + added)):
            decoded = _cut(from_base64(run[0]), [[measure] for measure in inner], added)
            piece, end = binascii.b2a_base64(decoded or b"", newline=False), run.end()
            if len(piece) != length:
                return None
        else:
            return None
        kept.append(piece)
        added, at = added - (end - at - length), end
    return b"".join(kept)


def _find(text: bytes, length: int, check: int, first: int, last: int) -> int | None:
    ends = min(length, _END_BYTES)
    for start in range(first, last + 1):
        if _check(text[start : start + ends] + text[start + length - ends : start + length]) == check:
            return start
    return None

"""The simple and relaxed forms in which fields and bodies are signed (RFC 6376, section 3.4).

Lines may end in CRLF or LF. The work is done with LF, and CRLF is put back for hashing.
"""

import hashlib
import re
from collections.abc import Iterator
from typing import NamedTuple

from mailguard.message.lines import STEP, give_way

_BARE_CR = re.compile(rb"\r(?!\n)")
_SPACES = re.compile(rb"   *")  # Written out, two spaces are searched for much faster than " {2,}".
_RUNS_AT_ONCE = 20_000
"""Replacing a run takes 180 bytes until the call ends."""


class BodyHash(NamedTuple):
    digest: bytes
    length: int


def with_lf(text: bytes) -> bytes:
    """CRLF made LF. A carriage return anywhere else stays."""
    # Deleting one byte is several times quicker than replacing two.
    if b"\r" in text and _BARE_CR.search(text):
        return text.replace(b"\r\n", b"\n")
    return text.replace(b"\r", b"")


def canonical_field(field: bytes, relaxed: bool) -> bytes:
    """`field` is a name, a colon and a value folded with LF. Neither it nor the result has a line end."""
    if not relaxed:
        return field.replace(b"\n", b"\r\n")
    name, _, value = field.partition(b":")
    return name.rstrip().lower() + b":" + _single_spaced(value.replace(b"\n", b"")).strip(b" ")


def hash_body(raw: bytes, start: int, relaxed: bool) -> BodyHash:
    digest, length = hashlib.sha256(), 0
    for piece in canonical_body(raw, start, relaxed):
        digest.update(piece)
        length += len(piece)
    return BodyHash(digest.digest(), length)


def canonical_body(raw: bytes, start: int, relaxed: bool, step: int = STEP) -> Iterator[bytes]:
    """In pieces, so that a large body is never copied whole."""
    # Line ends and a space at the end of a step are held back: they count only if text follows.
    held_line_ends, held_space, is_empty = 0, b"", True
    for text in _steps(raw, start, step):
        if relaxed:
            text = _single_spaced(held_space + text)
            if b" " in text:
                text = text.replace(b" \n", b"\n")
            held_space = b" " if text.endswith(b" ") else b""
            text = text.removesuffix(b" ")
        if lines := text.rstrip(b"\n"):
            for done in range(0, held_line_ends, step):
                yield b"\r\n" * min(step, held_line_ends - done)
            yield lines.replace(b"\n", b"\r\n")
            held_line_ends, is_empty = 0, False
        held_line_ends += len(text) - len(lines)
    if not (relaxed and is_empty):
        yield b"\r\n"


def _steps(raw: bytes, start: int, step: int) -> Iterator[bytes]:
    while start < len(raw):
        end = start + step
        if raw[end - 1 : end + 1] == b"\r\n":
            end += 1
        yield with_lf(raw[start:end])
        start = end
        if start < len(raw):
            give_way()


def _single_spaced(text: bytes) -> bytes:
    text = text.replace(b"\t", b" ")
    while b" " in text:
        text, runs = _SPACES.subn(b" ", text, _RUNS_AT_ONCE)
        if runs < _RUNS_AT_ONCE:
            break
    return text

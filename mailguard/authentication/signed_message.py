"""A message's original bytes as DKIM and ARC read them, in their canonical forms (RFC 6376, section 3.4).

Lines may end in CRLF or LF. The work is done with LF, and CRLF is put back for hashing.
"""

import asyncio
import codecs
import hashlib
import re
import threading
from collections.abc import Awaitable, Callable, Iterator
from typing import Any, NamedTuple, TypeVar

from mailguard.core.pacing import give_way
from mailguard.message.lines import STEP

MAX_INLINE_BYTES = 64 * 1024
MAX_HEADER_BYTES = 2 * 1024 * 1024
MAX_HEADER_LINES = 50_000

T = TypeVar("T")
Offload = Callable[[Callable[[], Any]], Awaitable[Any]]

_BLANK_LINE = re.compile(rb"\n\r?\n")
_NAME = rb"[!-9;-~]++"
_FOLDED_VALUE = rb".*+(?:\n[ \t].*+)*+"
_FIELD = re.compile(rb"^((%b)[ \t]*+:%b)" % (_NAME, _FOLDED_VALUE), re.MULTILINE)
_MBOX_LINES = re.compile(rb"(?:>?From [ \t]*+[^:\n].*+\n)*+")
_BARE_CR = re.compile(rb"\r(?!\n)")
_SPACES = re.compile(rb"   *")  # Written out, two spaces are searched for much faster than " {2,}".
_RUNS_AT_ONCE = 20_000
"""Replacing a run takes 180 bytes until the call ends."""


class SignedHeader(NamedTuple):
    fields: dict[bytes, list[bytes]]
    """By name in lower case, from the top down. Each is whole, folded with LF, and has no line end."""
    is_ambiguous: bool
    """It has a bare CR or a line that is no field. Other programs may see another From, or another body."""
    body_start: int


class BodyHash(NamedTuple):
    digest: bytes
    length: int


class SignedMessage:
    """DKIM and ARC share one, so that nothing is parsed or hashed twice."""

    def __init__(self, raw: bytes, offload: Offload = asyncio.to_thread) -> None:
        self._raw = raw
        self._offload = offload
        blank = _BLANK_LINE.search(raw, 0, MAX_INLINE_BYTES)
        self._lower_header = raw[: blank.start()].lower() if blank else None
        self._header: SignedHeader | None = None
        self._body_hashes: dict[bool, BodyHash] = {}
        self._header_lock, self._body_lock = threading.Lock(), threading.Lock()

    def may_have(self, field_name: bytes) -> bool:
        """False only if there is no such field, which is known without parsing."""
        return self._lower_header is None or field_name in self._lower_header

    async def run(self, work: Callable[[], T]) -> T:
        """Do work that reads `header` or `body_hash`: off the event loop if the message is large."""
        if len(self._raw) <= MAX_INLINE_BYTES:
            return work()
        result: T = await self._offload(work)
        return result

    def header(self) -> SignedHeader | None:
        """None if the header is past the limits."""
        with self._header_lock:
            if self._header is None:
                self._header = parse_header(self._raw)
            return self._header

    def body_hash(self, header: SignedHeader, relaxed: bool) -> BodyHash:
        with self._body_lock:
            if relaxed not in self._body_hashes:
                self._body_hashes[relaxed] = hash_body(self._raw, header.body_start, relaxed)
            return self._body_hashes[relaxed]


def parse_header(raw: bytes) -> SignedHeader | None:
    if raw.startswith((b"\n", b"\r\n")):
        return SignedHeader({}, False, 0)
    blank = _BLANK_LINE.search(raw, 0, MAX_HEADER_BYTES)
    end, body_start = (blank.start() + 1, blank.end()) if blank else (len(raw), len(raw))
    if end > MAX_HEADER_BYTES or (end > MAX_HEADER_LINES and raw.count(b"\n", 0, end) > MAX_HEADER_LINES):
        return None
    text = with_lf(raw[:end]).removeprefix(codecs.BOM_UTF8).removesuffix(b"\n") + b"\n"
    mbox_lines = _MBOX_LINES.match(text)
    start = mbox_lines.end() if mbox_lines else 0
    unread = len(text) - start
    fields: dict[bytes, list[bytes]] = {}
    for field, name in _FIELD.findall(text, start):
        fields.setdefault(name.lower(), []).append(field)
        unread -= len(field) + 1
    return SignedHeader(fields, unread > 0 or b"\r" in text, body_start)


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
    """The body in pieces, so that a large body is never copied whole."""
    body = _CanonicalBody(relaxed)
    for at in range(start, len(raw), step):
        if at > start:
            give_way()
        yield from body.add(raw[at : at + step])
    yield from body.end()


class BodyHasher:
    """The relaxed hash of a body that arrives in chunks, and need not be kept."""

    def __init__(self) -> None:
        self._body, self._hash = _CanonicalBody(relaxed=True), hashlib.sha256()

    def add(self, chunk: bytes) -> None:
        for piece in self._body.add(chunk):
            self._hash.update(piece)

    def finish(self) -> bytes:
        for piece in self._body.end():
            self._hash.update(piece)
        return self._hash.digest()


class _CanonicalBody:
    """A chunk's end is held back: line ends and a space count only if text follows, and CR may be CRLF."""

    def __init__(self, relaxed: bool) -> None:
        self._relaxed, self._is_empty = relaxed, True
        self._line_ends, self._space, self._return = 0, b"", b""

    def add(self, chunk: bytes) -> Iterator[bytes]:
        chunk = self._return + chunk
        self._return = b"\r" if chunk.endswith(b"\r") else b""
        return self._pieces(with_lf(chunk.removesuffix(b"\r")))

    def end(self) -> Iterator[bytes]:
        yield from self._pieces(self._return)
        if not (self._relaxed and self._is_empty):
            yield b"\r\n"

    def _pieces(self, text: bytes) -> Iterator[bytes]:
        if self._relaxed:
            text = _single_spaced(self._space + text)
            if b" " in text:
                text = text.replace(b" \n", b"\n")
            self._space = b" " if text.endswith(b" ") else b""
            text = text.removesuffix(b" ")
        if lines := text.rstrip(b"\n"):
            for done in range(0, self._line_ends, STEP):
                yield b"\r\n" * min(STEP, self._line_ends - done)
            yield lines.replace(b"\n", b"\r\n")
            self._line_ends, self._is_empty = 0, False
        self._line_ends += len(text) - len(lines)


def _single_spaced(text: bytes) -> bytes:
    text = text.replace(b"\t", b" ")
    while b" " in text:
        text, runs = _SPACES.subn(b" ", text, _RUNS_AT_ONCE)
        if runs < _RUNS_AT_ONCE:
            break
    return text

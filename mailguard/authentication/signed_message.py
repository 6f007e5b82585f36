"""A message's original bytes as DKIM and ARC read them. The two share one, so that nothing is done twice."""

import asyncio
import codecs
import re
import threading
from collections.abc import Awaitable, Callable
from typing import Any, NamedTuple, TypeVar

from mailguard.authentication.canonical import BodyHash, hash_body, with_lf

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


class Header(NamedTuple):
    fields: dict[bytes, list[bytes]]
    """By name in lower case, from the top down. Each is whole, folded with LF, and has no line end."""
    is_ambiguous: bool
    """It has a bare CR or a line that is no field. Other programs may see another From, or another body."""
    body_start: int


class SignedMessage:
    def __init__(self, raw: bytes, offload: Offload = asyncio.to_thread) -> None:
        self._raw = raw
        self._offload = offload
        blank = _BLANK_LINE.search(raw, 0, MAX_INLINE_BYTES)
        self._lower_header = raw[: blank.start()].lower() if blank else None
        self._header: Header | None = None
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

    def header(self) -> Header | None:
        """None if it is past the limits."""
        with self._header_lock:
            if self._header is None:
                self._header = _parse_header(self._raw)
            return self._header

    def body_hash(self, header: Header, relaxed: bool) -> BodyHash:
        with self._body_lock:
            if relaxed not in self._body_hashes:
                self._body_hashes[relaxed] = hash_body(self._raw, header.body_start, relaxed)
            return self._body_hashes[relaxed]


def _parse_header(raw: bytes) -> Header | None:
    if raw.startswith((b"\n", b"\r\n")):
        return Header({}, False, 0)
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
    return Header(fields, unread > 0 or b"\r" in text, body_start)

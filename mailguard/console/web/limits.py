"""Limits requests' size, time and rate. Left alone, waitress stores any body, however slowly it comes."""

import threading
import time
from collections import Counter
from collections.abc import Callable, Mapping
from typing import Any

from waitress.buffers import OverflowableBuffer
from waitress.channel import HTTPChannel
from waitress.parser import HTTPRequestParser
from waitress.task import ThreadedTaskDispatcher

SMALL_BYTES = 64 * 1024
"""So much is taken from anyone."""
MOST_READ_BYTES = 2**32
"""A refused body is read to its end and dropped, as a browser shows no answer before that."""

Allowance = Callable[[Mapping[str, str], str], int]
"""How large a body may be, given the request's headers in CGI form and its client."""
_LEAST_BYTES_A_SECOND = 16 * 1024


class TimedChannel(HTTPChannel):
    """A request gets the server's `channel_timeout`, and more in proportion to its size."""

    _deadline = 0.0

    def received(self, data: bytes) -> bool:
        if self.request is None:
            self._deadline = time.monotonic() + self.adj.channel_timeout
        self._deadline += len(data) / _LEAST_BYTES_A_SECOND
        if time.monotonic() > self._deadline:
            self.will_close = True
        return super().received(data)

    def writable(self) -> bool:
        # A request's thread sends its own answer. Waitress's loop would spin meanwhile, holding the GIL.
        if self.requests and self.total_outbufs_len <= self.adj.outbuf_high_watermark:
            return self.will_close
        return super().writable()


class _Body(OverflowableBuffer):
    def __init__(self, overflow: int, room: int) -> None:
        super().__init__(overflow)
        self.room = room

    def append(self, s: bytes) -> None:
        self.room -= len(s)
        if self.room >= 0:
            super().append(s)


class _Request(HTTPRequestParser):
    allowance: Callable[[Mapping[str, str]], int]
    _body: _Body | None = None

    def parse_header(self, header_plus: bytes) -> None:
        super().parse_header(header_plus)
        if self.body_rcv is None or not (self.chunked or self.content_length > SMALL_BYTES):
            return
        room = self.allowance(self.headers)
        self.body_rcv.buf = self._body = _Body(
            self.adj.inbuf_overflow, room if self.content_length <= room else -1
        )
        if self.expect_continue and self._body.room < 0:
            # This client waits to be asked for its body, and may or may not send it after our answer.
            self.expect_continue, self.completed = False, True
            self._set_header("CONNECTION", "close")

    def received(self, data: bytes) -> int:
        consumed = super().received(data)
        if self.completed and self._body is not None and self._body.room < 0:
            # The guard still comes first. Whatever then reads the body gets Flask's 413.
            self._set_header("CONTENT_LENGTH", str(MOST_READ_BYTES))
        return consumed

    def _set_header(self, name: str, value: str) -> None:
        self.headers = {**self.headers, name: value}


def limit_uploads(server: Any, allowance: Allowance) -> None:
    class Channel(TimedChannel):
        def parser_class(self, adjustments: Any) -> _Request:  # type: ignore[override]
            request, client = _Request(adjustments), str(self.addr[0])
            request.allowance = lambda headers: allowance(headers, client)
            return request

    server.channel_class = Channel


def serve_apart(server: Any, by_prefix: Mapping[str, ThreadedTaskDispatcher]) -> None:
    """Requests under a prefix queue for its threads, so they neither wait for others nor hold them up."""

    def add_task(channel: Any) -> None:
        # A request that could not be parsed has no path.
        path = getattr(channel.requests[0], "path", "")
        apart = (threads for prefix, threads in by_prefix.items() if path.startswith(prefix))
        next(apart, server.task_dispatcher).add_task(channel)

    server.add_task = add_task


class RateLimit:
    """Counts each caller's requests, and starts afresh every minute."""

    SECONDS = 60

    def __init__(self, most: int) -> None:
        self._most, self._counts, self._ends = most, Counter[str](), 0.0
        self._lock = threading.Lock()

    def admits(self, caller: str) -> bool:
        with self._lock:
            if (now := time.monotonic()) >= self._ends:
                self._counts.clear()
                self._ends = now + self.SECONDS
            self._counts[caller] += 1
            return self._counts[caller] <= self._most

"""One connection to the next hop: commands out, and replies matched to them."""

import asyncio
import re
import ssl
from collections.abc import Iterator, Sequence
from typing import cast

from mailguard.core.batcher import pause_after
from mailguard.delivery.reply import Reply

SLICE_BYTES = 64 * 1024
_MAX_REPLY_BYTES = 32 * 1024
_MAX_LINE_TEXT = 480
_REPLY_LINE = re.compile(rb"([2-5][0-9][0-9])(?:([ -])(.*?))?\r?")
_PRINTABLE = bytes(byte if 32 <= byte < 127 else ord("?") for byte in range(256))


def stuffed_slices(head: bytes, rest: memoryview) -> Iterator[bytes]:
    """The message as DATA carries it, in pieces small enough to keep other clients served."""
    parts = [head + rest] if len(head) + len(rest) <= SLICE_BYTES else [memoryview(head), rest]
    at_line_start = True
    for part in parts:
        for start in range(0, len(part), SLICE_BYTES):
            piece = bytes(part[start : start + SLICE_BYTES])
            if at_line_start and piece.startswith(b"."):
                piece = b"." + piece
            at_line_start = piece.endswith(b"\n")
            # Base64 has no dots, and looking for one byte is many times quicker than looking for two.
            yield piece.replace(b"\n.", b"\n..") if ord(".") in piece else piece


class Connection(asyncio.Protocol):
    """After its first fault the connection is closed, and gives that fault as the reply to everything.

    A reply that nobody asked for is a fault: it could otherwise be taken for the acceptance of a message.
    """

    _transport: asyncio.Transport

    def __init__(self, name: str, timeout: float) -> None:
        self.fault: Reply | None = None
        self.extensions: dict[str, list[str]] = {}
        self._name = name
        self._timeout = timeout
        self._loop = asyncio.get_running_loop()
        self._unfinished_line = b""
        self._lines: list[bytes] = []
        self._reply_bytes = 0
        self._replies: list[Reply] = []
        self._awaited = 1  # the greeting
        self._write_paused = False
        self._progress: asyncio.Future[None] | None = None
        self._deadline = 0.0
        self._timer: asyncio.TimerHandle | None = None
        self._usual_timeout = timeout

    async def greeting(self) -> Reply:
        return (await self._collect(1))[0]

    async def ask(self, command: str) -> Reply:
        return (await self._exchange(f"{command}\r\n".encode(errors="surrogateescape"), 1))[0]

    async def ask_all(self, commands: Sequence[str]) -> list[Reply]:
        if "PIPELINING" not in self.extensions:
            return [await self.ask(command) for command in commands]
        lines = "".join([f"{command}\r\n" for command in commands])
        return await self._exchange(lines.encode(errors="surrogateescape"), len(commands))

    async def send_message(self, head: bytes, rest: memoryview, replies: int, seconds: float) -> list[Reply]:
        """`seconds` is the wait for the replies to the final dot."""
        slices = stuffed_slices(head, rest)
        piece = next(slices)
        for number, following in enumerate(slices):
            if self.fault:
                break
            self._transport.write(piece)
            piece = following
            await pause_after(number * SLICE_BYTES)
            while self._write_paused and not self.fault:
                await self._wait()
        self._timeout = seconds
        try:
            return await self._exchange(piece + b".\r\n", replies)
        finally:
            self._timeout = self._usual_timeout

    async def start_tls(self, context: ssl.SSLContext, name: str) -> None:
        if self._reply_bytes or self._unfinished_line:
            self.fail("spoke out of turn")
        if not self.fault:
            secured = await self._loop.start_tls(self._transport, self, context, server_hostname=name)
            self._transport = cast(asyncio.Transport, secured)

    def quit(self) -> None:
        if self._awaited:
            self.fail("was abandoned")
        elif not self.fault:
            self._transport.write(b"QUIT\r\n")
            self._transport.close()
            self.fault = unavailable(f"{self._name} was closed")

    def fail(self, what: str) -> Reply:
        """Drop the connection, so that a message sent in part is discarded."""
        if not self.fault:
            self.fault = unavailable(f"{self._name} {what}")
            if hasattr(self, "_transport"):
                self._transport.abort()
            self._wake()
        return self.fault

    async def _exchange(self, data: bytes, count: int) -> list[Reply]:
        if self._reply_bytes or self._unfinished_line:
            self.fail("spoke out of turn")
        if not self.fault:
            self._awaited = count
            self._transport.write(data)
        return await self._collect(count)

    async def _collect(self, count: int) -> list[Reply]:
        while self._awaited and not self.fault:
            await self._wait()
        replies, self._replies = self._replies, []
        return replies + [self.fault] * (count - len(replies)) if self.fault else replies

    async def _wait(self) -> None:
        self._progress = self._loop.create_future()
        self._deadline = self._loop.time() + self._timeout
        if not self._timer or self._timeout < self._usual_timeout:
            self._watch_deadline(self._timeout)
        try:
            await self._progress
        except asyncio.CancelledError:
            self.fail("was abandoned")
            raise

    def _watch_deadline(self, seconds: float) -> None:
        # One timer that looks at the deadline is cheaper than a new timer for each reply.
        self._stop_watching()
        self._timer = self._loop.call_later(min(seconds, self._usual_timeout), self._check_deadline)

    def _check_deadline(self) -> None:
        self._timer = None
        if self._progress and not self._progress.done():
            if (left := self._deadline - self._loop.time()) > 0:
                self._watch_deadline(max(left, 0.01))
            else:
                self.fail("timed out")

    def _stop_watching(self) -> None:
        if self._timer:
            self._timer.cancel()
            self._timer = None

    def _wake(self) -> None:
        if self._progress and not self._progress.done():
            self._progress.set_result(None)

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)

    def connection_lost(self, exc: Exception | None) -> None:
        self._stop_watching()
        self.fail(f"hung up: {exc}" if exc else "hung up")

    def pause_writing(self) -> None:
        self._write_paused = True

    def resume_writing(self) -> None:
        self._write_paused = False
        self._wake()

    def data_received(self, data: bytes) -> None:
        *lines, self._unfinished_line = (self._unfinished_line + data).split(b"\n")
        for line in lines:
            if not self.fault:
                self._take_line(line)
        if self._reply_bytes + len(self._unfinished_line) > _MAX_REPLY_BYTES:
            self.fail("sent an endless reply")

    def _take_line(self, line: bytes) -> None:
        match = _REPLY_LINE.fullmatch(line)
        if not match or not self._awaited or match[1] == b"421":
            self.fail(f"said {line[:200].rstrip().translate(_PRINTABLE).decode()!r}")
            return
        self._lines.append((match[3] or b"")[:_MAX_LINE_TEXT].translate(_PRINTABLE))
        self._reply_bytes += len(line)
        if match[2] != b"-":
            self._replies.append(Reply(int(match[1]), b"\n".join(self._lines).decode()))
            self._lines, self._reply_bytes = [], 0
            self._awaited -= 1
            self._wake()


def unavailable(cause: str) -> Reply:
    return Reply(451, "4.4.1 The next hop is not available, try again later", cause)

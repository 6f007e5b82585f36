"""Reads and writes a client's socket directly, as a transport costs more than one short request."""

import asyncio
import socket
from collections.abc import Callable, Iterable

from mailguard.server.frontends.client import Client

BLOCK_BYTES = 64 * 1024
_LAST_CALL_SECONDS = 0.5
_LINGER_SECONDS = 5
_MORE: int = getattr(socket, "MSG_MORE", 0)


class Stream:
    """A context manager that closes the socket. A wait that is too long raises TimeoutError."""

    def __init__(self, client: Client) -> None:
        self.idle = True
        """Whether no message is under way, so that a daemon that is stopping need not wait."""
        self._client, self._socket = client, client.socket
        self._loop = asyncio.get_running_loop()
        self._ready: asyncio.Future[bool] | None = None
        self._reads_in_a_row = 0

    def __enter__(self) -> "Stream":
        self._client.on_stop = self._hurry
        return self

    def __exit__(self, *_: object) -> None:
        self._client.on_stop = None
        self._socket.close()

    async def read(self, seconds: float) -> bytes:
        """Empty once the client has finished sending."""
        self._reads_in_a_row += 1
        if self._reads_in_a_row > 2:
            # A fast sender must not keep the loop to itself.
            await asyncio.sleep(0)
        while True:
            try:
                return self._socket.recv(BLOCK_BYTES)
            except BlockingIOError:
                pass
            await self._wait(self._loop.add_reader, self._loop.remove_reader, seconds)

    async def write(self, data: bytes | memoryview, seconds: float, flags: int = 0) -> None:
        left = memoryview(data)
        while left:
            try:
                left = left[self._socket.send(left, flags) :]
            except BlockingIOError:
                await self._wait(self._loop.add_writer, self._loop.remove_writer, seconds)

    async def finish(self, pieces: Iterable[bytes | memoryview], seconds: float) -> None:
        """Send the last words in one packet with the connection's end, so that the client is woken once."""
        for piece in pieces:
            await self.write(piece, seconds, _MORE)
        self._socket.shutdown(socket.SHUT_WR)

    async def refuse(self, last_words: bytes) -> None:
        """Closing with input unread would reset the connection, and the client might never see why."""
        await self.finish([last_words], _LINGER_SECONDS)
        give_up = self._loop.time() + _LINGER_SECONDS
        while (left := give_up - self._loop.time()) > 0 and await self.read(left):
            pass

    async def _wait(
        self, watch: Callable[..., object], unwatch: Callable[[int], object], seconds: float
    ) -> None:
        if self.idle and self._client.stopping:
            seconds = min(seconds, _LAST_CALL_SECONDS)
        self._ready, self._reads_in_a_row = self._loop.create_future(), 0
        descriptor = self._socket.fileno()
        watch(descriptor, self._wake, True)
        timer = self._loop.call_later(seconds, self._wake, False)
        try:
            if not await self._ready:
                raise TimeoutError
        finally:
            timer.cancel()
            unwatch(descriptor)

    def _wake(self, in_time: bool) -> None:
        if self._ready and not self._ready.done():
            self._ready.set_result(in_time)

    def _hurry(self) -> None:
        # The caller tries the socket again, and its next wait is the short one.
        self._wake(True)

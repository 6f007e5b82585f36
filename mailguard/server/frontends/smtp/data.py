"""Turns the bytes after DATA into a message, a block at a time. No I/O."""

import io

from mailguard.message.lines import with_crlf
from mailguard.server.frontends.buffers import HEAD_BYTES

_END = b"\r\n.\r\n"
_DOT = ord(".")
"""Base64 has none, and looking for one byte is many times quicker than looking for several."""


class DataDecoder:
    """Only CRLF, a dot and CRLF ends a message. Bare CR and LF are content, and become CRLF.

    The result does not depend on where the blocks were cut.
    """

    def __init__(self) -> None:
        self.size = 0
        """The message's length so far as the client counts it, even after `discard`."""
        self._message: io.BytesIO | None = io.BytesIO()
        self._head = b""
        # The line end of the DATA command lets the first line be treated like any other.
        self._held = b"\r\n"
        self._skip = 2

    def feed(self, block: bytes) -> bytes | None:
        """Once the message has ended, what follows it; until then None."""
        data = self._held + block
        end = data.find(_END) if _DOT in data else -1
        if end >= 0:
            self._keep(data[: end + 2])
            return data[end + len(_END) :]
        held = next((length for length in (4, 3, 2, 1) if data.endswith(_END[:length])), 0)
        self._held = data[len(data) - held :]
        self._keep(data[: len(data) - held])
        return None

    def discard(self) -> None:
        """Keep only its start, and look for the end."""
        self._head = self.message()[:HEAD_BYTES]
        self._message = None

    def message(self) -> bytes:
        return self._message.getvalue() if self._message else self._head

    def _keep(self, data: bytes) -> None:
        if not data:
            return
        if _DOT in data:
            data = data.replace(b"\r\n.", b"\r\n")
        data, self._skip = data[self._skip :], 0
        self.size += len(data)
        if self._message:
            self._message.write(with_crlf(data))

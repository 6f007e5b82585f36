"""The only module that uses aiosmtpd's and asyncio's private names. Check it when either is upgraded."""

import asyncio
import logging
import re
import socket
import ssl
from collections import defaultdict
from typing import Any, cast

import aiosmtpd.smtp
from aiosmtpd.smtp import SMTP

# aiosmtpd warns of every stray command from the Internet.
logging.getLogger("mail.log").setLevel(logging.ERROR)
# It would still prepare two lines about each command, only for them to be dropped.
aiosmtpd.smtp.sanitized_log = lambda *_: None

COMMAND_BYTES = 2048
BLOCK_BYTES = 64 * 1024
_LOOSE_VERB = re.compile(rb"\s*+(\w++)[ \t\v\f]")


class _Reader(asyncio.StreamReader):
    _buffer: bytearray

    async def readuntil(self, separator: Any = b"\n") -> bytes:
        """A command. Postfix passes on any white space round its verb, and aiosmtpd knows only one space."""
        line = await super().readuntil(separator)
        if line[4:5] not in b" \r" and (verb := _LOOSE_VERB.match(line)):
            return verb[1] + b" " + line[verb.end() :]
        return line


class CommandLoop(SMTP):
    """aiosmtpd's loop, which calls `smtp_VERB` for each command, without its timer or its cancelling."""

    VERBS: tuple[str, ...] = ()
    command_size_limit = COMMAND_BYTES

    def __init__(self, hostname: str, greeting: str, tls: ssl.SSLContext | None) -> None:
        loop = asyncio.get_running_loop()
        self.command_size_limits = defaultdict(lambda: COMMAND_BYTES)
        super().__init__(
            None, hostname=hostname, ident=greeting, tls_context=tls, enable_SMTPUTF8=True, loop=loop
        )
        # The limit sizes the read buffer. Lines in a message have none.
        self.reader = _Reader(BLOCK_BYTES, loop)
        asyncio.StreamReaderProtocol.__init__(self, self.reader, self._cb_client_connected, loop)
        self.unread = self.reader._buffer
        """What the client has sent ahead."""

    def __dir__(self) -> list[str]:
        # aiosmtpd finds its commands by dir(). This leaves out AUTH, and most of the cost of a connection.
        return [f"smtp_{verb}" for verb in self.VERBS]

    def reset(self) -> None:
        """Abandon any message under way. Called on connecting, and for RSET, HELO and STARTTLS."""
        raise NotImplementedError

    def note_activity(self) -> None:
        """Called on connecting, and for each command."""
        raise NotImplementedError

    @property
    def writer(self) -> asyncio.StreamWriter:
        return self._writer

    @property
    def is_encrypted(self) -> bool:
        return self._tls_protocol is not None

    async def attach(self, accepted: socket.socket) -> None:
        await self.loop.connect_accepted_socket(lambda: self, accepted)

    async def until_finished(self) -> None:
        assert self._handler_coroutine
        await self._handler_coroutine

    def abort(self) -> None:
        cast(asyncio.Transport, self._original_transport or self.transport).abort()

    def detach(self) -> None:
        """Drop what refers back to the session, which would otherwise wait for the garbage collector."""
        self._smtp_methods.clear()
        self._handler_coroutine = self._client_connected_cb = None
        del self._writer

    def eof_received(self) -> bool | None:
        # A client that has finished sending may still be waiting for its replies.
        self.reader.feed_eof()
        return not self.is_encrypted

    def connection_lost(self, error: Exception | None) -> None:
        # The handler is left to find out by itself, so that a delivery under way is finished and logged.
        if self._original_transport:
            self._original_transport.close()
        self.unread.clear()
        asyncio.StreamReaderProtocol.connection_lost(self, None)

    def _set_post_data_state(self) -> None:
        self.reset()

    def _reset_timeout(self, duration: float | None = None) -> None:
        self.note_activity()

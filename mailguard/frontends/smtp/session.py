"""aiosmtpd's command loop, with our own rules for time, errors and hanging up."""

import asyncio
import logging
import math
from collections import defaultdict
from typing import cast

from aiosmtpd.smtp import SMTP, TLSSetupException

from mailguard.delivery.relay import INSTANCE
from mailguard.frontends.buffers import Allowance
from mailguard.frontends.client import Client
from mailguard.pipeline.gateway import Gateway

log = logging.getLogger(__name__)
# aiosmtpd warns of every stray command from the Internet.
logging.getLogger("mail.log").setLevel(logging.ERROR)

COMMAND_BYTES = 2048
BLOCK_BYTES = 64 * 1024
SPARE_COMMANDS = 1000
"""How many commands a client may send for one message, beyond one for each recipient."""
_CLOSING_SECONDS = 5


class Session(SMTP):
    """A connection whose commands are never cancelled halfway, and whose faults are never a 5xx."""

    VERBS: tuple[str, ...] = ()
    GREETING = ""
    command_size_limit = COMMAND_BYTES
    # This sizes the read buffer. Lines in a message have no limit.
    line_length_limit = BLOCK_BYTES

    def __init__(self, gateway: Gateway, client: Client) -> None:
        self.gateway = gateway
        self.client = client
        self.allowance = Allowance(gateway)
        self.command_size_limits = defaultdict(lambda: COMMAND_BYTES)
        self.deadline = math.inf
        self.replies_since_message = 0
        self.reading_message = False
        self._hung_up = False
        super().__init__(
            None,
            hostname=gateway.setup.hostname,
            ident=f"{self.GREETING} mailguard {INSTANCE}",
            tls_context=gateway.setup.tls,
            enable_SMTPUTF8=True,
            loop=asyncio.get_running_loop(),
        )

    def __dir__(self) -> list[str]:
        # aiosmtpd finds its commands by dir(). This leaves out AUTH, and most of the cost of a connection.
        return [f"smtp_{verb}" for verb in self.VERBS]

    @property
    def in_transaction(self) -> bool:
        raise NotImplementedError

    def _set_post_data_state(self) -> None:
        """Abandon any message under way. aiosmtpd calls this for RSET, HELO and STARTTLS too."""
        raise NotImplementedError

    @property
    def unread(self) -> bytearray:
        """What the client has sent ahead."""
        return cast(bytearray, self._reader._buffer)  # type: ignore[attr-defined]

    async def run(self) -> None:
        await self.loop.connect_accepted_socket(lambda: self, self.client.socket)
        assert self._handler_coroutine
        self.client.on_stop = self._stop_if_idle
        try:
            await self._handler_coroutine
        except OSError:
            pass
        finally:
            self.client.on_stop = None
            self.hang_up()
            self._set_post_data_state()
            # These refer back to the session, which would otherwise wait for the garbage collector.
            self._smtp_methods.clear()
            self._handler_coroutine = self._client_connected_cb = None
            del self._writer

    async def push(self, status: str | bytes) -> None:
        if self._hung_up:
            raise ConnectionAbortedError
        self._writer.write((status.encode() if isinstance(status, str) else status) + b"\r\n")
        self._reset_timeout()
        self.replies_since_message += 1
        if self.replies_since_message > self.gateway.config.limits.recipients + SPARE_COMMANDS:
            self.hang_up("421 4.7.0 Too many commands without a message")
        elif self.client.stopping:
            self._stop_if_idle()
        if self._hung_up:
            raise ConnectionAbortedError
        await self._writer.drain()

    def hang_up(self, farewell: str = "") -> None:
        if self._hung_up:
            return
        self._hung_up = True
        transport = cast(asyncio.Transport, self.transport)
        if not transport.is_closing():
            if farewell:
                transport.write(f"{farewell}\r\n".encode())
            transport.close()
        self.unread.clear()
        # Closing waits for the client to read, which it may never do.
        self._set_timer(self.loop.call_later(_CLOSING_SECONDS, self._abort))

    async def handle_exception(self, error: Exception) -> str:
        if isinstance(error, OSError | EOFError | TLSSetupException):
            self.hang_up()
        else:
            log.error("fault in the session with %s", self.client.address or "a local client", exc_info=error)
            self.hang_up("421 4.3.0 Internal error, try again later")
        # Pushing anything after a hang-up ends aiosmtpd's loop.
        return ""

    async def smtp_QUIT(self, arg: str) -> None:
        self.hang_up("221 2.0.0 Bye")
        raise ConnectionAbortedError

    def data_received(self, data: bytes) -> None:
        if self._hung_up:
            return
        super().data_received(data)
        # aiosmtpd would wait for the line's end before refusing it.
        endless = len(self.unread) > BLOCK_BYTES and self.unread.find(b"\n", 0, BLOCK_BYTES) < 0
        if endless and not self.reading_message:
            self.hang_up("500 5.5.2 Command line too long")

    def eof_received(self) -> bool | None:
        # A client that has finished sending may still be waiting for its replies.
        self._reader.feed_eof()
        return not self._tls_protocol

    def connection_lost(self, error: Exception | None) -> None:
        # The handler is left to find out by itself, so that a delivery under way is finished and logged.
        self._hung_up = True
        self._set_timer(None)
        if self._original_transport:
            self._original_transport.close()
        self.unread.clear()
        asyncio.StreamReaderProtocol.connection_lost(self, None)

    def _abort(self) -> None:
        cast(asyncio.Transport, self._original_transport or self.transport).abort()

    def _stop_if_idle(self) -> None:
        if not self.in_transaction:
            self.hang_up("421 4.3.2 Shutting down, try again later")

    def _reset_timeout(self, duration: float | None = None) -> None:
        # One timer that looks at the deadline is cheaper than a new timer for each command.
        self.deadline = self.loop.time() + self.gateway.config.limits.idle_seconds
        if not self._timeout_handle and not self._hung_up:
            self._timeout_cb()

    def _timeout_cb(self) -> None:
        left = min(self.deadline - self.loop.time(), self.gateway.config.limits.idle_seconds)
        if left > 0:
            self._set_timer(self.loop.call_later(max(left, 0.01), self._timeout_cb))
        else:
            self.hang_up("421 4.4.2 Timed out waiting for you")

    def _set_timer(self, timer: asyncio.TimerHandle | None) -> None:
        if self._timeout_handle:
            self._timeout_handle.cancel()
        self._timeout_handle = timer

"""aiosmtpd's command loop, with our own rules for time, errors and hanging up."""

import asyncio
import logging
import math
from typing import cast

from aiosmtpd.smtp import TLSSetupException

from mailguard.delivery.relay import INSTANCE
from mailguard.filter.gateway import Gateway
from mailguard.server.frontends.buffers import Allowance
from mailguard.server.frontends.client import Client
from mailguard.server.frontends.proxy_header import VERSION_2_SIGNATURE
from mailguard.server.frontends.smtp.adapter import BLOCK_BYTES, CommandLoop

log = logging.getLogger(__name__)

SPARE_COMMANDS = 1000
"""How many commands a client may send for one message, beyond one for each recipient."""
_CLOSING_SECONDS = 5


class Session(CommandLoop):
    """A connection whose commands are never cancelled halfway, and whose faults are never a 5xx."""

    GREETING = ""

    def __init__(self, gateway: Gateway, client: Client) -> None:
        self.gateway = gateway
        self.client = client
        self.address = client.address(gateway.config.server)
        self.allowance = Allowance(gateway)
        self.deadline = math.inf
        self.replies_since_message = 0
        self.reading_message = False
        self._hung_up = False
        self._unsent = b""
        self._timer: asyncio.TimerHandle | None = None
        super().__init__(gateway.setup.hostname, f"{self.GREETING} mailguard {INSTANCE}", gateway.setup.tls)

    @property
    def in_transaction(self) -> bool:
        raise NotImplementedError

    async def run(self) -> None:
        await self.attach(self.client.socket)
        self.client.on_stop = self._stop_if_idle
        try:
            await self.until_finished()
        except OSError:
            pass
        finally:
            self.client.on_stop = None
            self.hang_up()
            self.reset()
            self.detach()

    async def push(self, status: str | bytes, with_next: bool = False) -> None:
        """`with_next` keeps the reply back, to be sent in one packet with the one that follows."""
        if self._hung_up:
            raise ConnectionAbortedError
        self._unsent += (status.encode() if isinstance(status, str) else status) + b"\r\n"
        if not with_next:
            self.writer.write(self._unsent)
            self._unsent = b""
        self.note_activity()
        self.replies_since_message += 1
        if self.replies_since_message > self.gateway.config.limits.recipients + SPARE_COMMANDS:
            self.hang_up("421 4.7.0 Too many commands without a message")
        elif self.client.stopping:
            self._stop_if_idle()
        if self._hung_up:
            raise ConnectionAbortedError
        await self.writer.drain()

    def hang_up(self, farewell: str = "") -> None:
        if self._hung_up:
            return
        self._hung_up = True
        transport = cast(asyncio.Transport, self.transport)
        if not transport.is_closing():
            if farewell:
                transport.write(self._unsent + f"{farewell}\r\n".encode())
            transport.close()
        self.unread.clear()
        # Closing waits for the client to read, which it may never do.
        self._set_timer(self.loop.call_later(_CLOSING_SECONDS, self.abort))

    async def handle_exception(self, error: Exception) -> str:
        if isinstance(error, OSError | EOFError | TLSSetupException):
            self.hang_up()
        else:
            log.error("fault in the session with %s", self.address or "a client", exc_info=error)
            self.hang_up("421 4.3.0 Internal error, try again later")
        # Pushing anything after a hang-up ends aiosmtpd's loop.
        return ""

    async def smtp_QUIT(self, arg: str) -> None:
        self.hang_up("221 2.0.0 Bye")
        raise ConnectionAbortedError

    async def smtp_PROXY(self, arg: str) -> None:
        self._refuse_proxy()
        raise ConnectionAbortedError

    def _refuse_proxy(self) -> None:
        """To go on would give a stranger the proxy's rights, and a 5xx would have good mail bounced."""
        log.warning(
            "%s sent a PROXY header, but is not in server.proxies", self.client.ip or "a local client"
        )
        self.hang_up("421 4.3.5 A PROXY header is not expected from you")

    def data_received(self, data: bytes) -> None:
        if (
            self.replies_since_message <= 1
            and not self.reading_message
            and data.startswith(VERSION_2_SIGNATURE)
        ):
            self._refuse_proxy()
        if self._hung_up:
            return
        super().data_received(data)
        # aiosmtpd would wait for the line's end before refusing it.
        endless = len(self.unread) > BLOCK_BYTES and self.unread.find(b"\n", 0, BLOCK_BYTES) < 0
        if endless and not self.reading_message:
            self.hang_up("500 5.5.2 Command line too long")

    def connection_lost(self, error: Exception | None) -> None:
        self._hung_up = True
        self._set_timer(None)
        super().connection_lost(error)

    def _stop_if_idle(self) -> None:
        if not self.in_transaction:
            self.hang_up("421 4.3.2 Shutting down, try again later")

    def note_activity(self) -> None:
        # One timer that looks at the deadline is cheaper than a new timer for each command.
        self.deadline = self.loop.time() + self.gateway.config.limits.idle_seconds
        if not self._timer and not self._hung_up:
            self._watch_deadline()

    def _watch_deadline(self) -> None:
        left = min(self.deadline - self.loop.time(), self.gateway.config.limits.idle_seconds)
        if left > 0:
            self._set_timer(self.loop.call_later(max(left, 0.01), self._watch_deadline))
        else:
            self.hang_up("421 4.4.2 Timed out waiting for you")

    def _set_timer(self, timer: asyncio.TimerHandle | None) -> None:
        if self._timer:
            self._timer.cancel()
        self._timer = timer

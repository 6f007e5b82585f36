"""An SMTP or LMTP next hop, with connections that are kept for the next message."""

import asyncio
import contextlib
import os
import time
from collections.abc import Mapping, Sequence

from mailguard.config import Config
from mailguard.core.errors import MailguardError
from mailguard.core.part_states import note_part
from mailguard.core.tls import client_context
from mailguard.delivery.connection import Connection
from mailguard.delivery.reply import Reply
from mailguard.delivery.transaction import Address, Destination, Transaction

# Drawn before the workers fork and shown in our greeting, so that we know when the next hop is ourselves.
INSTANCE = os.urandom(6).hex()

_IDLE_SECONDS = 2.0
_MAX_IDLE = 32
_ASKING_SECONDS = 2.0
# Postfix starts to slow down a client after 100 commands such as RSET.
_MAX_RESETS = 50
_MAX_REMEMBERED = 10_000
# A parameter is left out where the next hop lacks its extension, as it would refuse the message for good.
_EXTENSION_FOR = {
    "SIZE": "SIZE",
    "BODY": "8BITMIME",
    "SMTPUTF8": "SMTPUTF8",
    "RET": "DSN",
    "ENVID": "DSN",
    "NOTIFY": "DSN",
    "ORCPT": "DSN",
}
KNOWN_PARAMETERS = frozenset(_EXTENSION_FOR)
# Commands out of order, and a demand for TLS or a login: faults of the link, not of the message.
_LINK_FAULTS = (503, 530)
_SEND_SEPARATELY = Reply(452, "4.5.3 Send to this recipient in a separate transaction")
XCLIENT_INVITATION = "mailguard-xclient"
"""In the greeting of a next hop that is set up for XCLIENT. Another might refuse to relay for that client."""
_UNAVAILABLE = "[UNAVAILABLE]"
# OpenDKIM takes a client without an address for a local one.
_NOWHERE = "0.0.0.0"


class _Link(Connection):
    banner = ""
    needs_reset = False
    resets = 0
    expiry: asyncio.TimerHandle


class Relay(Destination):
    def __init__(self, config: Config, hostname: str) -> None:
        self.endpoint = config.server.relay
        self._hostname = hostname
        self._timeout = config.limits.relay_seconds
        self.final_seconds = config.limits.relay_final_seconds
        self._tls_name = config.server.relay_tls_name or self.endpoint.host
        self._tls = None
        if config.server.relay_tls:
            try:
                self._tls = client_context(config.server.relay_tls_ca)
            except OSError as error:
                raise MailguardError(f"server.relay_tls_ca: {config.server.relay_tls_ca}: {error}") from None
        self._idle: list[_Link] = []
        self._closed = False
        self._offers_dsn: bool | None = None
        self.failed_lately: dict[str, None] = {}
        """Recipients whose last LMTP delivery failed, oldest first."""

    def transaction(self, sender: Address, origin: Mapping[str, str], one_reply: bool) -> Transaction:
        kind = _OneReplyFromLmtp if one_reply and self.endpoint.lmtp else _RelayTransaction
        return kind(self, sender, origin)

    async def sends_notices(self) -> bool:
        if self._offers_dsn is None:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(_ASKING_SECONDS):
                    (await self.connect()).quit()
        return bool(self._offers_dsn)

    def close(self) -> None:
        self._closed = True
        while link := self.take_idle():
            link.quit()

    def __str__(self) -> str:
        return str(self.endpoint)

    def note_failures(self, recipients: Sequence[Address], replies: list[Reply]) -> None:
        failed, mixed = self.failed_lately, any(reply.accepted for reply in replies)
        for recipient, reply in zip(recipients, replies, strict=True):
            if reply.accepted:
                failed.pop(recipient.path, None)
            elif not reply.temporary or (mixed and not reply.in_doubt):
                failed[recipient.path] = None
        while len(failed) > _MAX_REMEMBERED:
            del failed[next(iter(failed))]

    def take_idle(self) -> _Link | None:
        while self._idle:
            link = self._idle.pop()
            link.expiry.cancel()
            if not link.fault:
                return link
        return None

    def put_idle(self, link: _Link) -> None:
        if link.fault or self._closed or len(self._idle) >= _MAX_IDLE or link.resets >= _MAX_RESETS:
            link.quit()
        else:
            link.expiry = asyncio.get_running_loop().call_later(_IDLE_SECONDS, self._expire, link)
            self._idle.append(link)

    def _expire(self, link: _Link) -> None:
        self._idle.remove(link)
        link.quit()

    async def connect(self) -> _Link:
        """A greeted connection, or one that has a fault."""
        loop = asyncio.get_running_loop()
        link = _Link(str(self.endpoint), self._timeout)
        try:
            async with asyncio.timeout(self._timeout):
                if self.endpoint.path:
                    await loop.create_unix_connection(lambda: link, self.endpoint.path)
                else:
                    await loop.create_connection(lambda: link, self.endpoint.host, self.endpoint.port)
                await self._introduce(link)
        except (OSError, UnicodeError) as error:
            link.fail(f"cannot be reached: {str(error) or 'timed out'}")
        return link

    async def _introduce(self, link: _Link) -> None:
        greeting = await link.greeting()
        link.banner = greeting.text
        if greeting.code != 220:
            link.fail(f"greeted us with {greeting}")
        elif INSTANCE in greeting.text:
            link.fail("is this daemon itself, so mail would loop")
        await self._say_hello(link)
        if self._tls:
            if "STARTTLS" not in link.extensions or (await link.ask("STARTTLS")).code != 220:
                link.fail("does not offer STARTTLS")
            await link.start_tls(self._tls, self._tls_name)
            await self._say_hello(link)
        if not link.fault:
            self._offers_dsn = "DSN" in link.extensions

    async def _say_hello(self, link: _Link) -> None:
        reply = await link.ask(f"{'LHLO' if self.endpoint.lmtp else 'EHLO'} {self._hostname}")
        if reply.code >= 500 and not self.endpoint.lmtp:
            reply = await link.ask(f"HELO {self._hostname}")
        if not reply.accepted:
            link.fail(f"answered our hello with {reply}")
        offers = (line.upper().split() for line in reply.text.split("\n")[1:])
        link.extensions = {words[0]: words[1:] for words in offers if words}


class _RelayTransaction(Transaction):
    destination: Relay
    _link: _Link
    _open = False
    # Servers count refusals for each connection, and one client's must not be held against the next.
    _refused = False

    async def begin(self, recipients: Sequence[Address]) -> tuple[Reply, list[Reply]]:
        if idle := self.destination.take_idle():
            started = time.monotonic()
            reply, added = await self._begin_on(idle, recipients)
            # An idle link may have closed or hit a limit, so a quick failure is retried on a new one.
            if not reply.temporary or time.monotonic() - started > _IDLE_SECONDS:
                self._note_link()
                return reply, added
            self.close()
        replies = await self._begin_on(await self.destination.connect(), recipients)
        self._note_link()
        return replies

    def _note_link(self) -> None:
        note_part("next-hop", self._link.fault.cause if self._link.fault else "")

    async def _begin_on(self, link: _Link, recipients: Sequence[Address]) -> tuple[Reply, list[Reply]]:
        self._link, self._open, self._refused = link, True, False
        await _send_xclient(link, link.banner, self.origin)
        resetting, link.needs_reset = link.needs_reset, True
        link.resets += resetting
        opening = ["RSET"] * resetting + self._xforward() + [self._command("MAIL FROM", self.sender)]
        replies = await link.ask_all(opening + [self._command("RCPT TO", address) for address in recipients])
        if resetting and not replies[0].accepted:
            return link.fail(f"answered RSET with {replies[0]}"), []
        reply = self._checked(replies[len(opening) - 1])
        return reply, self._note(recipients, replies[len(opening) :]) if reply.accepted else []

    async def add(self, recipients: Sequence[Address]) -> list[Reply]:
        commands = [self._command("RCPT TO", recipient) for recipient in recipients]
        return self._note(recipients, await self._link.ask_all(commands))

    def _note(self, recipients: Sequence[Address], replies: list[Reply]) -> list[Reply]:
        replies = [self._checked(reply) for reply in replies]
        self.recipients += [
            address for address, reply in zip(recipients, replies, strict=True) if reply.accepted
        ]
        return replies

    async def send(self, head: bytes, rest: memoryview) -> list[Reply]:
        link, count = self._link, len(self.recipients)
        reply = await link.ask("DATA")
        if reply.code != 354:
            return [
                link.fail(f"answered DATA with {reply}") if reply.accepted else self._checked(reply)
            ] * count
        expected = count if self.destination.endpoint.lmtp else 1
        try:
            replies = await link.send_message(head, rest, expected, self.destination.final_seconds)
        except BaseException:
            link.fail("was abandoned")
            raise
        link.needs_reset = False
        self._note_link()
        if link.fault:
            replies = [reply._replace(in_doubt=reply is link.fault) for reply in replies]
        replies = [self._checked(reply) for reply in replies] * (count // len(replies))
        if self.destination.endpoint.lmtp:
            self.destination.note_failures(self.recipients, replies)
        return replies

    def close(self) -> None:
        if self._open:
            self._open = False
            if self._refused:
                self._link.quit()
            else:
                self.destination.put_idle(self._link)

    def _checked(self, reply: Reply) -> Reply:
        # A greeting or a farewell begins with 2 as well, and says nothing about the mail.
        if not 250 <= reply.code < 260:
            self._refused = True
            if reply.code < 400 or reply.code in _LINK_FAULTS:
                return self._link.fail(f"said {reply}")
        return reply

    def _command(self, verb: str, address: Address) -> str:
        words = [f"{verb}:<{address.path}>"]
        for parameter in address.parameters:
            extension = _EXTENSION_FOR.get(parameter.partition("=")[0].upper())
            if not extension or extension in self._link.extensions:
                words.append(parameter)
        return " ".join(words)

    def _xforward(self) -> list[str]:
        offered = self._link.extensions.get("XFORWARD", ())
        commands: list[str] = []
        for attribute in (f" {name}={value}" for name, value in self.origin.items() if name in offered):
            if not commands or len(commands[-1]) + len(attribute) > 510:
                commands.append("XFORWARD")
            commands[-1] += attribute
        return commands


class _OneReplyFromLmtp(_RelayTransaction):
    """SMTP cannot say that only some recipients took a message, so the client must send it to all again.

    Recipients who failed then get transactions of their own, so the client hears the true answer for each.
    """

    async def begin(self, recipients: Sequence[Address]) -> tuple[Reply, list[Reply]]:
        reply, added = await super().begin(recipients[:1])
        return reply, added + await self.add(recipients[1:]) if reply.accepted else []

    async def add(self, recipients: Sequence[Address]) -> list[Reply]:
        failed = self.destination.failed_lately
        replies = []
        for recipient in recipients:
            if self.recipients and (recipient.path in failed or self.recipients[0].path in failed):
                replies.append(_SEND_SEPARATELY)
            else:
                replies += await super().add([recipient])
        return replies


async def _send_xclient(link: Connection, greeting: str, origin: Mapping[str, str]) -> None:
    """Before MAIL, has Postfix take the message as its original client's. A refusal is a fault of the link.

    XFORWARD changes only Postfix's log. Its milters would still see loopback, for which OpenDKIM signs.
    """
    if XCLIENT_INVITATION not in greeting:
        return
    # The last transaction may have been abandoned, and XCLIENT is refused within one.
    await link.ask("RSET")
    known = {name: value for name, value in origin.items() if value.upper() != _UNAVAILABLE}
    name, address = known.get("NAME", _UNAVAILABLE), known.get("ADDR", _NOWHERE)
    port = known.get("PORT", _UNAVAILABLE)
    reply = await link.ask(f"XCLIENT NAME={name} REVERSE_NAME={name} ADDR={address} PORT={port}")
    if reply.code == 220:
        reply = await link.ask(f"EHLO {known.get('HELO', 'unknown')}")
    if reply.code != 250:
        link.fail(f"answered XCLIENT with {reply}")

"""The SMTP and LMTP commands that carry a message."""

import logging
import math
import time
from typing import NoReturn, cast

from mailguard.config.server import AFTER_QUEUE_HELO
from mailguard.core.batcher import pause_after
from mailguard.core.envelope import Envelope
from mailguard.core.safetext import printable
from mailguard.delivery.reply import Reply, one_for_all
from mailguard.delivery.transaction import Address, Transaction
from mailguard.filter.acting import carry_out, outcome_of
from mailguard.filter.gateway import Mail, Stage
from mailguard.message.headers.received import topmost_login
from mailguard.server.frontends.paths import mailbox_in
from mailguard.server.frontends.smtp import arguments
from mailguard.server.frontends.smtp.adapter import BLOCK_BYTES, COMMAND_BYTES
from mailguard.server.frontends.smtp.data import DataDecoder
from mailguard.server.frontends.smtp.session import Session
from mailguard.server.frontends.trace import received_header, safe_name

log = logging.getLogger(__name__)

_COMMON_VERBS = ("MAIL", "RCPT", "DATA", "RSET", "NOOP", "QUIT", "VRFY", "STARTTLS", "XFORWARD", "PROXY")
_RECIPIENTS_AT_ONCE = 100
_LOOP = Reply(554, "5.4.6 Too many Received headers: the message is in a loop")

_Screened = tuple[Address | None, Reply | None]
"""A recipient, unless it cannot be read, and our own refusal of it, if there is one."""


def _allowed(screened: list[_Screened]) -> list[Address]:
    return [address for address, refusal in screened if address and not refusal]


class SmtpDialogue(Session):
    VERBS: tuple[str, ...] = ("HELO", "EHLO", *_COMMON_VERBS)
    GREETING = "ESMTP"
    PROTOCOL = "smtp"
    ONE_REPLY = True

    _transaction: Transaction | None = None
    _mail: Mail | None = None
    _trusted = _offered_dsn = False

    @property
    def in_transaction(self) -> bool:
        return self._transaction is not None

    def reset(self) -> None:
        if self._transaction:
            self._transaction.close()
        if self._mail:
            self.gateway.abandon(self._mail)
        self._transaction = self._mail = None
        self._forwarded: dict[str, str] = {}
        # Commands pipelined behind a deferred one are deferred too, not refused as out of order.
        self._deferral: Reply | None = None
        self.allowance.release()

    async def smtp_EHLO(self, hostname: str) -> None:
        assert self.session
        if not hostname:
            return await self.push("501 5.5.4 Say who you are")
        self.reset()
        self.session.host_name, self.session.extended_smtp = hostname, True
        offers = [self.hostname, "PIPELINING", self._size_offer()]
        if self.tls_context and not self.is_encrypted:
            offers.append("STARTTLS")
        if self.client.is_trusted(self.gateway.config.server):
            offers.append(f"XFORWARD {' '.join(arguments.XFORWARD_NAMES)}")
        # We send no notices. Where the next hop does not either, that stays the client's duty.
        self._offered_dsn = await self.gateway.setup.destination.sends_notices()
        offers += ["ENHANCEDSTATUSCODES", "8BITMIME", *["DSN"] * self._offered_dsn]
        return await self.push("".join(f"250-{offer}\r\n" for offer in offers) + "250 SMTPUTF8")

    def _size_offer(self) -> str:
        # A mail server bounces by itself what is over a limit that we name, before XFORWARD shows it queued.
        if self.PROTOCOL == "lmtp" or self.client.is_trusted(self.gateway.config.server):
            return "SIZE"
        return f"SIZE {self.gateway.config.limits.message_bytes}"

    def _is_after_queue(self) -> bool:
        """Whether the client has said so, by the name that our after-queue recipe gives it."""
        return self._helo() == AFTER_QUEUE_HELO and self.client.is_trusted(self.gateway.config.server)

    async def smtp_STARTTLS(self, arg: str) -> None:
        if self.is_encrypted:
            await self.push("503 5.5.1 TLS is already on")
        else:
            await super().smtp_STARTTLS(arg)

    async def smtp_VRFY(self, arg: str) -> None:
        await self.push("252 2.0.0 Send some mail and see")

    async def smtp_XFORWARD(self, arg: str | None) -> None:
        if not self.client.is_trusted(self.gateway.config.server):
            return await self.push("550 5.7.0 XFORWARD is for trusted clients")
        if self._transaction:
            return await self.push("503 5.5.1 XFORWARD must come before MAIL")
        if not (attributes := arguments.parse_xforward(arg)):
            return await self.push("501 5.5.4 Expected XFORWARD name=value")
        self._forwarded.update(attributes)
        return await self.push("250 2.0.0 Ok")

    async def smtp_MAIL(self, arg: str | None) -> None:
        assert self.session
        if not self.session.host_name:
            return await self.push("503 5.5.1 Say hello first")
        if self._transaction:
            return await self.push("503 5.5.1 A message is already under way")
        self._trusted = self.client.is_trusted(self.gateway.config.server)
        room = self.gateway.config.limits.recipients
        screened = list(map(self._screen, self._pipelined_recipients(room)))
        reply, answers = await self._begin(arg, screened)
        if not reply.accepted:
            self.reset()
        self._deferral = None
        self._note_deferral([reply])
        replies = self._merged(screened, answers) if reply.accepted else [self._no_sender()] * len(screened)
        return await self._push_all([reply, *replies])

    async def _begin(self, argument: str | None, screened: list[_Screened]) -> tuple[Reply, list[Reply]]:
        sender = arguments.parse_address("FROM", argument, self._trusted)
        if isinstance(sender, Reply):
            return sender, []
        envelope = self._envelope(sender)
        self.allowance.is_queued = envelope.is_queued
        answers: list[Reply] = []
        if not (reply := self.allowance.refusal_for(arguments.declared_size(sender))):
            self.deadline = math.inf
            destination = self.gateway.setup.destination
            self._transaction = destination.transaction(sender, self._origin(), self.ONE_REPLY)
            self._mail = Mail(envelope)
            self.gateway.reach(self._mail, Stage.SENDER)
            reply, answers = await self._transaction.begin(_allowed(screened))
        if not reply.accepted:
            self._record_turned_away(
                envelope, [(address, reply) for address, _ in screened if address], reply
            )
        return self._logged("sender", sender, reply), answers

    def _origin(self) -> dict[str, str]:
        ip = self.client.ip
        if self._forwarded or not ip or (self._trusted and ip.is_loopback):
            return self._forwarded
        address = f"IPv6:{self.address}" if ":" in self.address else self.address or "[UNAVAILABLE]"
        return {"ADDR": address, "HELO": self._helo(), "SOURCE": "REMOTE"}

    async def smtp_RCPT(self, arg: str | None) -> None:
        if not (transaction := self._transaction):
            return await self._push_all([self._no_sender()])
        room = self.gateway.config.limits.recipients - len(transaction.recipients)
        if room <= 0:
            return await self.push("452 4.5.3 Too many recipients")
        screened = [self._screen(argument) for argument in (arg, *self._pipelined_recipients(room - 1))]
        self.deadline = math.inf
        allowed = _allowed(screened)
        return await self._push_all(self._merged(screened, await transaction.add(allowed) if allowed else []))

    def _merged(self, screened: list[_Screened], answers: list[Reply]) -> list[Reply]:
        """Our own refusals and the next hop's answers, in the order of the commands."""
        theirs = iter(answers)
        replies = [
            refusal or self._logged("recipient", cast(Address, address), next(theirs))
            for address, refusal in screened
        ]
        self._note_deferral(replies)
        answered = zip(screened, replies, strict=True)
        if refused := [
            (address, reply) for (address, _), reply in answered if address and not reply.accepted
        ]:
            assert self._mail
            self._record_turned_away(self._mail.envelope, refused, refused[0][1])
        return replies

    def _record_turned_away(
        self, envelope: Envelope, refused: list[tuple[Address, Reply]], reply: Reply
    ) -> None:
        """`reply` stands for all if the client has named no recipient yet."""
        recipients = tuple([mailbox_in(address.text) for address, _ in refused])
        outcomes = [outcome_of(own) for _, own in refused] or [outcome_of(reply)]
        self.gateway.record_turned_away(envelope, recipients, outcomes)

    def _note_deferral(self, replies: list[Reply]) -> None:
        if deferral := next((reply for reply in replies if reply.temporary), None):
            if not self._deferral:
                self.gateway.count_deferral(self.PROTOCOL)
            self._deferral = deferral

    def _no_sender(self) -> Reply:
        return self._deferral or Reply(503, "5.5.1 Send MAIL first")

    async def _push_all(self, replies: list[Reply]) -> None:
        self.replies_since_message += len(replies) - 1
        # RFC 2920 has these replies wait for the one to DATA, if that command has come already.
        await self.push("\r\n".join(map(Reply.wire, replies)), self.unread.startswith(b"DATA\r\n"))

    def _pipelined_recipients(self, room: int) -> list[str]:
        """Take the RCPT commands that are already waiting, so that they travel to the next hop together."""
        waiting: list[str] = []
        unread = self.unread
        while unread[:5].upper() == b"RCPT " and len(waiting) < min(room, _RECIPIENTS_AT_ONCE):
            if (end := unread.find(b"\n", 0, COMMAND_BYTES)) < 0:
                break
            waiting.append(unread[5:end].strip().decode(errors="surrogateescape"))
            del unread[: end + 1]
        return waiting

    def _screen(self, argument: str | None) -> _Screened:
        recipient = arguments.parse_address("TO", argument, self._trusted)
        if isinstance(recipient, Reply):
            return None, recipient
        domains = self.gateway.setup.local_domains
        if self._trusted or arguments.is_local(recipient, domains):
            return recipient, None
        # With no local domains this is likely a server missing from trusted_networks: let it keep its mail.
        denial = (
            Reply(554, "5.7.1 Relay access denied") if domains else Reply(454, "4.7.1 Relay access denied")
        )
        return recipient, self._logged("recipient", recipient, denial)

    async def smtp_DATA(self, arg: str | None) -> None:
        transaction = self._transaction
        if not transaction or not transaction.recipients:
            return await self.push((self._deferral or Reply(503, "5.5.1 No valid recipients")).wire())
        if arg:
            return await self.push("501 5.5.4 DATA takes no argument")
        is_owed_notices = self._offered_dsn and arguments.ask_for_notices(transaction.recipients)
        if is_owed_notices and not await transaction.destination.sends_notices():
            self._withdraw_dsn()
        assert self._mail
        self._mail.envelope.recipients = tuple(
            [mailbox_in(address.text) for address in transaction.recipients]
        )
        self.gateway.reach(self._mail, Stage.RECIPIENT)
        self.reading_message = True
        await self.push("354 End the message with <CR><LF>.<CR><LF>")
        raw, refusal = await self._read_message()
        self.reading_message = False
        self.deadline = math.inf
        replies = await self._pass_on(transaction, raw, refusal)
        self.reset()
        self.replies_since_message = 0
        return await self.push("\r\n".join(map(Reply.wire, replies)))

    def _withdraw_dsn(self) -> NoReturn:
        """The next hop has changed since our greeting. The client must hear a new one."""
        self.gateway.count_deferral(self.PROTOCOL)
        self.hang_up("421 4.3.5 The next hop no longer sends delivery notices, try again")
        raise ConnectionAbortedError

    async def _read_message(self) -> tuple[bytes, Reply | None]:
        limits = self.gateway.config.limits
        decoder, refusal = DataDecoder(), None
        give_up = self.loop.time() + limits.data_seconds
        while True:
            if not (block := await self.reader.read(BLOCK_BYTES)):
                raise EOFError
            if (now := self.loop.time()) > give_up:
                self.hang_up("421 4.4.2 The message took too long to arrive")
                raise EOFError
            self.deadline = now + limits.idle_seconds
            rest = decoder.feed(block)
            if not refusal or self.allowance.refusal_for(decoder.size):
                refusal = self.allowance.claim(decoder.size)
            if refusal:
                decoder.discard()
            if rest is not None:
                self.unread[:0] = rest
                return decoder.message(), refusal
            await pause_after(decoder.size if len(block) == BLOCK_BYTES and not refusal else 0)

    async def _pass_on(self, transaction: Transaction, raw: bytes, refusal: Reply | None) -> list[Reply]:
        gateway, mail, started = self.gateway, self._mail, time.monotonic()
        assert mail
        mail.raw, recipients = raw, mail.envelope.recipients
        # XFORWARD has no word for a login. Mail that comes by LMTP is being delivered, not sent.
        if "ADDR" in self._forwarded and self.PROTOCOL == "smtp":
            mail.envelope.login = topmost_login(raw, mail.envelope.client)
        header = await gateway.work_on(raw, lambda: mail.header)
        if not refusal and header.count(b"received") > gateway.config.limits.hops:
            refusal = _LOOP
        if refusal:
            result, replies = None, [refusal] * len(recipients)
        else:
            result = await gateway.judge(mail)
            trace = received_header(mail.envelope, self._helo(), self.address, self.hostname, self._with())
            decisions = [result.for_recipient(recipient) for recipient in recipients]
            replies = await carry_out(gateway, mail, decisions, transaction, trace, result.shared)
        gateway.record(mail, result, [outcome_of(reply) for reply in replies], started)
        return [one_for_all(replies)] if self.ONE_REPLY else replies

    def _envelope(self, sender: Address) -> Envelope:
        forwarded, after_queue = self._forwarded, self._is_after_queue()
        # Postfix has a queue id to name only once the message has been through its milters.
        queue_id = arguments.forwarded_text(forwarded, "IDENT")
        before_queue = bool(forwarded) and not after_queue and not queue_id
        is_final_delivery = self.PROTOCOL == "lmtp"
        return Envelope(
            via=self.PROTOCOL,
            client=self._original_client(),
            helo=arguments.forwarded_text(forwarded, "HELO") if forwarded else self._helo(),
            sender=mailbox_in(sender.text),
            queue_id=queue_id,
            arrival="direct" if not self._trusted else "unchecked" if before_queue else "checked",
            in_transaction=True,
            tells_origin=not is_final_delivery and (before_queue or bool(queue_id)),
            is_queued=is_final_delivery or after_queue or bool(queue_id),
            can_reject=not after_queue,
            can_learn=True,
            can_sign=not is_final_delivery,
            answers_each=not self.ONE_REPLY,
            can_drop_recipients=True,
        )

    def _original_client(self) -> str:
        if "ADDR" in self._forwarded:
            return arguments.forwarded_ip(self._forwarded["ADDR"])
        return self.address

    def _helo(self) -> str:
        assert self.session
        return safe_name(self.session.host_name or "")

    def _with(self) -> str:
        """The protocol's name in a Received header (RFC 3848)."""
        assert self.session
        return self.GREETING + "S" * self.is_encrypted if self.session.extended_smtp else "SMTP"

    def _logged(self, role: str, address: Address, reply: Reply) -> Reply:
        if not reply.accepted:
            client = self._original_client() or ("a local client" if self._trusted else "an unknown client")
            log.info(
                f"{role} <{printable(address.text, 320)}> from {client} not taken: {printable(str(reply))}"
            )
        return reply


class LmtpDialogue(SmtpDialogue):
    VERBS = ("LHLO", *_COMMON_VERBS)
    GREETING = "LMTP"
    PROTOCOL = "lmtp"
    ONE_REPLY = False

    smtp_LHLO = SmtpDialogue.smtp_EHLO

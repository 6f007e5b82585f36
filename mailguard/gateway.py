"""What every front end of the daemon is given: judging, acting on a verdict, and recording the outcome."""

import asyncio
import logging
import socket
import ssl
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Literal, TypeVar

from mailguard.config import Config
from mailguard.config.server import ServerSettings
from mailguard.delivery.maildir import Maildir
from mailguard.delivery.relay import Relay
from mailguard.delivery.reply import Reply
from mailguard.delivery.transaction import Address, Destination, Transaction
from mailguard.engine import Engine
from mailguard.errors import MailguardError
from mailguard.mail import Decision, Judgement, Mail
from mailguard.message.marking import mark
from mailguard.safetext import printable

log = logging.getLogger(__name__)
Result = TypeVar("Result")

# Work on a smaller message is over sooner than a hand-over to a thread.
INLINE_BYTES = 64 * 1024
_LOGGED_RECIPIENTS = 20

Status = Literal["delivered", "partial", "passed", "quarantined", "deferred", "rejected", "refused"]


@dataclass(frozen=True, slots=True)
class Outcome:
    """What became of a message.

    It is `passed` when left to the client to deliver, `rejected` for its verdict, and `refused` for any other
    reason.
    """

    protocol: str
    status: Status
    reply: str
    started: float
    """`time.monotonic()` when the message had been read."""


class Setup:
    """What follows from a config. Raises MailguardError or OSError if a file that it names is unusable."""

    def __init__(self, config: Config) -> None:
        self.config = config
        server = config.server
        self.hostname = server.hostname or socket.gethostname()
        self.local_domains = frozenset(name for domain in server.local_domains for name in domain.spellings)
        self.destination: Destination = (
            Maildir(server.maildir, self.hostname) if server.maildir else Relay(config, self.hostname)
        )
        self.tls = listener_tls(server)


def listener_tls(server: ServerSettings) -> ssl.SSLContext | None:
    if not server.tls_certificate:
        return None
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    try:
        # Without a password given, OpenSSL would wait for one on the terminal.
        context.load_cert_chain(server.tls_certificate, server.tls_key, password="")
    except OSError as error:
        raise MailguardError(
            f"server.tls_certificate: cannot use {server.tls_certificate} with the key in "
            f"{server.tls_key or 'it'} (both must be readable, unencrypted PEM): {error.strerror}"
        ) from None
    return context


class Gateway:
    """One for each worker. `config`, `setup` and `engine` are replaced on reload: do not keep them."""

    def __init__(self, setup: Setup) -> None:
        self.config, self.setup, self.engine = setup.config, setup, Engine(setup.config)
        self.buffered_bytes = 0
        """How much of large messages the front ends hold now."""
        self._threads = ThreadPoolExecutor(2, "large-mail")

    def reload(self, config: Config) -> None:
        retired = self.setup
        self.config, self.setup, self.engine = config, Setup(config), Engine(config)
        retired.destination.close()

    def close(self) -> None:
        self.setup.destination.close()
        self._threads.shutdown(wait=False, cancel_futures=True)

    async def work_on(self, raw: bytes, work: Callable[[], Result]) -> Result:
        """Do work that takes time in proportion to `raw`, without holding up other clients."""
        if len(raw) <= INLINE_BYTES:
            return work()
        return await asyncio.get_running_loop().run_in_executor(self._threads, work)

    async def judge(self, mail: Mail) -> Decision:
        return await self.work_on(mail.raw, lambda: self.engine.judge(mail))

    async def pass_unscored(self, mail: Mail, outcome: Outcome) -> None:
        """Takes the place of `judge` and `record` for a sender who logged in. `mail` has no body."""
        self.record(mail, None, outcome)

    async def carry_out(
        self, mail: Mail, judgements: list[Judgement], transaction: Transaction, trace: bytes
    ) -> list[Reply]:
        """Act on the judgement for each of the transaction's recipients, and give a reply for each."""
        if judgements.count(judgements[0]) == len(judgements):
            return await self._act(mail, judgements[0], transaction, trace)
        # Each group needs its own headers, so the next hop gets a transaction for each.
        transaction.close()
        replies: dict[int, Reply] = {}
        for judgement in dict.fromkeys(judgements):
            group = [place for place, theirs in enumerate(judgements) if theirs == judgement]
            recipients = [transaction.recipients[place] for place in group]
            answers = await self._act_on_copy(mail, judgement, transaction, recipients, trace)
            replies.update(zip(group, answers, strict=True))
        return [replies[place] for place in range(len(judgements))]

    async def _act_on_copy(
        self, mail: Mail, judgement: Judgement, original: Transaction, recipients: list[Address], trace: bytes
    ) -> list[Reply]:
        copy = original.destination.transaction(original.sender, original.origin, one_reply=False)
        try:
            begun, added = await copy.begin(recipients)
            if not begun.accepted:
                return [begun] * len(recipients)
            sent = iter(await self._act(mail, judgement, copy, trace) if copy.recipients else ())
            return [next(sent) if reply.accepted else reply for reply in added]
        finally:
            copy.close()

    async def _act(
        self, mail: Mail, judgement: Judgement, transaction: Transaction, trace: bytes
    ) -> list[Reply]:
        if judgement.action == "reject":
            return [rejection(mail)] * len(transaction.recipients)
        tag = self.config.filter.subject_tag
        head, rest = await self.work_on(mail.raw, lambda: mark(mail.raw, judgement, mail.id, tag, trace))
        return await transaction.send(head, rest)

    def record(self, mail: Mail, decision: Decision | None, outcome: Outcome) -> None:
        """Called once for each message. `decision` is None if it was not judged."""
        recipients = ",".join([f"<{_field(address)}>" for address in mail.recipients[:_LOGGED_RECIPIENTS]])
        if len(mail.recipients) > _LOGGED_RECIPIENTS:
            recipients += f",+{len(mail.recipients) - _LOGGED_RECIPIENTS}"
        login = f"login={_field(mail.login)} " if mail.login else ""
        log.info(
            f"id={mail.id} via={outcome.protocol} client={_field(mail.client) or 'unknown'} {login}"
            f"from=<{_field(mail.sender)}> to={recipients} {self._verdict_fields(decision)} "
            f"time={(time.monotonic() - outcome.started) * 1000:.1f}ms status={outcome.status} "
            f"reply={printable(outcome.reply)}"
        )

    def _verdict_fields(self, decision: Decision | None) -> str:
        if not decision:
            return "verdict=none"
        judgement = decision.overall
        fields = f"verdict={judgement.verdict} score={judgement.score:.4f} rule={judgement.rule}"
        if judgement.verdict == "untrained":
            spam, ham = self.engine.lessons_needed()
            fields += f" needs_spam={spam} needs_ham={ham}"
        return fields


def rejection(mail: Mail) -> Reply:
    return Reply(550, f"5.7.1 Message rejected as spam (id {mail.id})")


def _field(text: str) -> str:
    """Text from mail, unable to pose as another field of the log line."""
    return printable(text, 320).replace(" ", "\\x20")

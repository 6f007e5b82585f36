"""What every front end of the daemon is given: judging, acting on a verdict, and recording the outcome."""

import asyncio
import logging
import ssl
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from mailguard.config import Config
from mailguard.config.server import ServerSettings
from mailguard.delivery.choice import destination_for, host_name
from mailguard.delivery.reply import Reply
from mailguard.delivery.transaction import Address, Transaction
from mailguard.errors import MailguardError
from mailguard.history.entry import Excerpt, headlines
from mailguard.message.fields import split_fields
from mailguard.message.identity import digest
from mailguard.message.marking import header_end, mark
from mailguard.pipeline.counters import Counters
from mailguard.pipeline.engine import Assessment, Engine
from mailguard.pipeline.recorder import Judged, Outcome, Recorder
from mailguard.plumbing.batcher import Batcher
from mailguard.quarantine.manager import RELEASED
from mailguard.quarantine.spool import PASS_HEADER, Held, Spool
from mailguard.verdict import Decision, Judgement, Mail, Status

__all__ = ["Gateway", "Outcome", "Setup", "Status", "held_reply", "listener_tls", "rejection"]

log = logging.getLogger(__name__)
Result = TypeVar("Result")

# Work on a smaller message is over sooner than a hand-over to a thread.
INLINE_BYTES = 64 * 1024


class Setup:
    """What follows from a config. Raises MailguardError or OSError if a file that it names is unusable."""

    def __init__(self, config: Config) -> None:
        self.config = config
        server = config.server
        self.hostname = host_name(config)
        self.local_domains = frozenset(name for domain in server.local_domains for name in domain.spellings)
        self.destination = destination_for(config)
        self.spool = Spool(config.state_dir)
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

    def __init__(self, setup: Setup, counters: Counters | None = None) -> None:
        self.config, self.setup, self.engine = setup.config, setup, Engine(setup.config)
        self.buffered_bytes = 0
        """How much of large messages the front ends hold now."""
        self._threads = ThreadPoolExecutor(2, "large-mail")
        self._small_mail = Batcher(self._judge)
        self._recorder = Recorder(self.config, setup.hostname, self.engine, counters or Counters())

    def reload(self, config: Config) -> None:
        retired = self.setup
        self.config, self.setup, self.engine = config, Setup(config), Engine(config)
        recorder = self._recorder
        recorder.config, recorder.host, recorder.engine = config, self.setup.hostname, self.engine
        retired.destination.close()

    def close(self) -> None:
        self.setup.destination.close()
        self._threads.shutdown(wait=False, cancel_futures=True)
        self._recorder.close()

    async def work_on(self, raw: bytes, work: Callable[[], Result]) -> Result:
        """Do work that takes time in proportion to `raw`, without holding up other clients."""
        if len(raw) <= INLINE_BYTES:
            return work()
        return await asyncio.get_running_loop().run_in_executor(self._threads, work)

    async def judge(self, mail: Mail) -> Decision:
        if len(mail.raw) <= INLINE_BYTES:
            # Most of the cost of scoring one small message is the same for several.
            return await self._small_mail.join(mail)
        return await self.work_on(mail.raw, lambda: self._judge([mail])[0])

    def _judge(self, mails: list[Mail]) -> list[Decision]:
        return list(map(self._decision, mails, self.engine.judge_together(mails)))

    def _decision(self, mail: Mail, assessment: Assessment) -> Decision:
        """The evidence is let go here, rather than kept while the next hop answers."""
        try:
            excerpt = (
                Excerpt.of(assessment, self.config.filter.subject_tag)
                if self.config.history.enabled
                else Excerpt()
            )
            if self._was_released(assessment):
                return Judged(mail.id, RELEASED, {}, excerpt)
        except Exception:
            log.exception("id=%s goes into the history without its text", mail.id)
            excerpt = Excerpt()
        return Judged(mail.id, assessment.overall, assessment.by_recipient, excerpt)

    def _was_released(self, assessment: Assessment) -> bool:
        if not (parsed := assessment.parsed):
            return False
        token = next((value for name, value in parsed.fields if name == PASS_HEADER), None)
        tag = self.config.filter.subject_tag
        return bool(token and self.setup.spool.has_pass(digest(parsed.mail.raw, parsed.fields, tag), token))

    async def pass_unscored(self, mail: Mail, outcome: Outcome) -> None:
        """Takes the place of `judge` and `record` for a sender who logged in. `mail` has no body."""
        self.record(mail, None, outcome)

    async def carry_out(
        self, mail: Mail, judgements: list[Judgement], transaction: Transaction, trace: bytes
    ) -> list[Reply]:
        """Act on the judgement for each of the transaction's recipients, and give a reply for each."""
        if judgements.count(judgements[0]) == len(judgements):
            return await self._act(mail, judgements[0], transaction, trace)
        # The quarantine keeps one copy for all whose mail is held.
        held = next((one for one in judgements if one.action == "quarantine"), None)
        judgements = [held if held and one.action == "quarantine" else one for one in judgements]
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
        if judgement.action == "quarantine":
            transaction.close()
            reply = await asyncio.to_thread(self._hold, mail, judgement, transaction, trace)
            return [reply] * len(transaction.recipients)
        tag = self.config.filter.subject_tag
        head, rest = await self.work_on(mail.raw, lambda: mark(mail.raw, judgement, mail.id, tag, trace))
        return await transaction.send(head, rest)

    def _hold(self, mail: Mail, judgement: Judgement, transaction: Transaction, trace: bytes) -> Reply:
        author, subject, _ = headlines(split_fields(mail.raw[: header_end(mail.raw)]))
        envelope = transaction.sender, transaction.recipients, dict(transaction.origin), mail.from_stranger
        try:
            held = Held(mail.id, time.time(), *envelope, trace.decode(), judgement.score, author, subject)
            self.setup.spool.put(held, mail.raw)
        except OSError as error:
            return Reply(451, "4.3.0 Cannot store the message, try again later", f"quarantine: {error}")
        return held_reply(mail)

    def record(self, mail: Mail, decision: Decision | None, outcome: Outcome) -> None:
        """Called once for each message. `decision` is None if it was not judged."""
        self._recorder.record(mail, decision, outcome)


def rejection(mail: Mail) -> Reply:
    return Reply(550, f"5.7.1 Message rejected as spam (id {mail.id})")


def held_reply(mail: Mail) -> Reply:
    return Reply(250, f"2.0.0 Quarantined (id {mail.id})")

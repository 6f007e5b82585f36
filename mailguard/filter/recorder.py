"""Everything that is noted about a message once its fate is known: the log, totals, history and sent mail."""

import asyncio
import functools
import logging
import time
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from msgspec.structs import replace

from mailguard.config import Config
from mailguard.core.backlog import Backlog
from mailguard.core.envelope import Envelope, new_id
from mailguard.core.safetext import printable
from mailguard.core.verdict import FAULT, GREYLIST, NOT_TAKEN, Decision, Outcome, Status
from mailguard.filter.checks.check import Mail
from mailguard.filter.copies import mildest
from mailguard.filter.counters import GREYLISTED, Counters
from mailguard.filter.engine import Engine, FilterResult
from mailguard.filter.grounds import Judged, pack_grounds
from mailguard.learning.training.correspondents import MAX_RECIPIENTS, is_automatic, note_correspondents
from mailguard.learning.training.trainer import open_trainer
from mailguard.message.headers.field_text import header_of
from mailguard.message.headers.fields import MAX_HEADER_BYTES, Field
from mailguard.message.headers.senders import addressees_names, own_message_id, parent_message_id
from mailguard.records.history.answered import Answer, answers_to_spam
from mailguard.records.history.entry import Excerpt
from mailguard.records.history.recording import HistoryRecord, Rows, rows_for, write_rows
from mailguard.store.sent import SentMessage
from mailguard.store.snapshot import MANIFEST, snapshot_dir

log = logging.getLogger(__name__)

_LOGGED_RECIPIENTS = 20
_WAITING_HISTORY_BYTES = 16 * 1024 * 1024
_LIGHT_BYTES = 64 * 1024
_WAITING_SENT = 10_000
_TURNED_AWAY_A_SECOND = 50
"""Recipients. A flood of refusals must not take the room in which real entries wait."""
_ADDRESSED_BYTES = 2000
_FLUSH_SECONDS = 5
_GATHERING_SECONDS = 0.02
"""Excerpts cost a quarter less when several are made in a row."""
_MOST_NOTABLE_FIRST: tuple[Status, ...] = (
    "quarantined",
    "delivered",
    "passed",
    "deferred",
    "rejected",
    "refused",
)


class _Sent(NamedTuple):
    message: SentMessage
    correspondents: list[str]
    parent: bytes
    """The Message-ID of the mail that it answers."""
    addressed: Sequence[Field] = ()
    """Its To and Cc, for the correspondents' names."""

    def as_answer(self) -> Answer:
        return Answer(self.parent, self.message.person, tuple(self.correspondents))


class Recorder:
    """`config`, `host` and `engine` are replaced on reload."""

    def __init__(self, config: Config, host: str, engine: Engine, counters: Counters) -> None:
        self.config, self.host, self.engine, self._counters = config, host, engine, counters
        self._answered: list[tuple[HistoryRecord, Mail, FilterResult | None]] = []
        self._turned_away_second = self._turned_away_count = 0
        self._history: Backlog[Rows] = Backlog(
            "the history",
            lambda batch: write_rows(self.config, batch),
            functools.partial(counters.add, "history"),
            _WAITING_HISTORY_BYTES,
        )
        self._sent: Backlog[_Sent] = Backlog(
            "the record of sent mail",
            self._write_sent,
            functools.partial(counters.add, "sent"),
            _WAITING_SENT,
        )

    def close(self) -> None:
        self._hand_over()
        self._history.close(_FLUSH_SECONDS)
        self._sent.close(_FLUSH_SECONDS)

    def take(self, mail: Mail, result: FilterResult) -> Judged | Excerpt | None:
        """Call while the mail is parsed. The excerpt is made after the reply, unless the mail is large."""
        judged = Judged.of(mail, result)
        is_heavy = len(mail.raw) > _LIGHT_BYTES or mail.message.content.files
        return judged.excerpt() if is_heavy else judged

    def record(
        self, mail: Mail, result: FilterResult | None, outcomes: Sequence[Outcome], started: float
    ) -> None:
        """Never raises: the client has yet to be told what became of its message."""
        try:
            self._record(mail, result, outcomes, time.monotonic() - started)
        except Exception:
            log.exception("id=%s could not be recorded", mail.envelope.id)

    def record_turned_away(
        self, envelope: Envelope, recipients: tuple[str, ...], outcomes: Sequence[Outcome]
    ) -> None:
        if (second := int(time.monotonic())) != self._turned_away_second:
            self._turned_away_second, self._turned_away_count = second, 0
        if not self.config.history.enabled or self._turned_away_count >= _TURNED_AWAY_A_SECOND:
            return
        self._turned_away_count += len(outcomes)
        # Any other recipients get an entry of their own, under the message's id.
        envelope = replace(envelope, id=new_id(), recipients=recipients)
        try:
            record = HistoryRecord(envelope, None, _summary(outcomes), outcomes, is_turned_away=True)
            rows = rows_for(record, self.host, self.config.people)
            self._history.add(rows, rows.memory_bytes)
        except Exception:
            log.exception("id=%s could not be recorded", envelope.id)

    def _record(
        self, mail: Mail, result: FilterResult | None, outcomes: Sequence[Outcome], seconds: float
    ) -> None:
        envelope, outcome, decision = mail.envelope, _summary(outcomes), result.overall if result else None
        self._counters.count_message(
            envelope.via, decision.verdict if decision else "none", _counted_as(outcome, decision), seconds
        )
        if decision and decision.rule == FAULT.rule:
            self._counters.add("faults")
        for check, results in mail.results.items():
            # What another server wrote is not ours to count, and metrics hold no text from mail.
            for found in results if check != "upstream" else ():
                self._counters.outcomes.add(found.check, found.outcome)
        if self.config.tenants:
            self._count_for_tenants(envelope, result, outcomes)
        self._log(envelope, decision, outcome, seconds)
        was_taken = outcome.status not in NOT_TAKEN
        # Those whom a stolen account sends spam to must not become correspondents.
        is_spam = decision is not None and decision.verdict == "spam"
        if (
            (envelope.login or envelope.leaves)
            and was_taken
            and not is_spam
            and self.config.people.reply_days
        ):
            self._note_sent(mail, outcomes)
        if self.config.history.enabled and (result or envelope.login or not was_taken):
            record = HistoryRecord(envelope, decision, outcome, outcomes)
            if not self._answered:
                asyncio.get_running_loop().call_later(_GATHERING_SECONDS, self._hand_over)
            self._answered.append((record, mail, result))

    def _count_for_tenants(
        self, envelope: Envelope, result: FilterResult | None, outcomes: Sequence[Outcome]
    ) -> None:
        """Once for each tenant, by the fate of its own recipients."""
        places = defaultdict(list)
        for place, address in enumerate(envelope.recipients):
            if tenant := self.config.tenancy.of(address):
                places[tenant].append(place)
        for tenant, theirs in places.items():
            decision = (
                mildest(result.for_recipient(envelope.recipients[at]) for at in theirs) if result else None
            )
            outcome = _summary([outcomes[at] for at in theirs] if len(outcomes) > 1 else outcomes)
            self._counters.tenants.add(
                tenant, decision.verdict if decision else "none", _counted_as(outcome, decision)
            )

    def _hand_over(self) -> None:
        """Soon after the replies. On the history's thread, this work would keep the interpreter from mail."""
        answered, self._answered = self._answered, []
        for record, mail, result in answered:
            try:
                held = result.for_history if result else None
                excerpt = held.excerpt() if isinstance(held, Judged) else held
                record.excerpt = excerpt or Excerpt.of_unscored(header_of(mail.raw[:MAX_HEADER_BYTES]))
                if result:
                    record.by_recipient, record.checks = result.by_recipient, result.checks
                    record.sketch, record.sender_key = mail.sketch, mail.sender_key
                    record.grounds, result.for_history = pack_grounds(record.envelope, result), None
                rows = rows_for(record, self.host, self.config.people)
                self._history.add(rows, rows.memory_bytes)
            except Exception:
                log.exception("id=%s could not be recorded", record.envelope.id)

    def _note_sent(self, mail: Mail, outcomes: Sequence[Outcome]) -> None:
        people, envelope, fields = self.config.people, mail.envelope, mail.header.fields()
        tenancy, sender = self.config.tenancy, envelope.sender or ""
        if (tenant := tenancy.of(envelope.login)) and tenancy.of(sender) != tenant:
            # A tenant's login must not make correspondents for somebody outside it.
            sender = ""
        person = people.person(sender) or people.person(envelope.login)
        if not envelope.login:
            # An application's mail is noted only for its bounces.
            if person and (message_id := own_message_id(fields)):
                self._sent.add(_Sent(SentMessage(message_id, printable(person, 320), login=None), [], b""), 1)
            return
        failed = {
            to
            for to, outcome in zip(envelope.recipients, outcomes, strict=False)
            if outcome.status in NOT_TAKEN
        }
        reached = [address for address in envelope.recipients if address not in failed]
        is_personal = envelope.sender and len(reached) <= MAX_RECIPIENTS and not is_automatic(fields)
        correspondents = reached if is_personal else []
        message = SentMessage(
            own_message_id(fields),
            printable(person, 320),
            [people.person(to) for to in correspondents if not tenant or tenancy.of(to) == tenant],
            people.person(envelope.login),
        )
        if message.message_id or correspondents:
            addressed = [(name, value[:_ADDRESSED_BYTES]) for name, value in fields if name in (b"to", b"cc")]
            self._sent.add(_Sent(message, correspondents, parent_message_id(fields), addressed[:2]), 1)

    def _write_sent(self, batch: list[_Sent]) -> None:
        # Whoever tells a scammer to stop writing has not vouched for them.
        spam = answers_to_spam(self.config, {sent.as_answer() for sent in batch if sent.parent})
        batch = [sent for sent in batch if sent.as_answer() not in spam]
        # A store that has gone missing must not be replaced by an empty one, which scoring would follow.
        is_new_site = not (snapshot_dir(self.config.state_dir) / MANIFEST).exists()
        with open_trainer(self.config, create=is_new_site) as trainer:
            for are_answers in (True, False):
                some = [sent for sent in batch if bool(sent.parent) == are_answers]
                written = [(sent.message.person, to) for sent in some for to in sent.correspondents]
                names = dict(item for sent in some for item in addressees_names([*sent.addressed]).items())
                note_correspondents(trainer, written, are_answers, names)
            trainer.note_sent([sent.message for sent in batch if sent.message.message_id])

    def _log(self, envelope: Envelope, decision: Decision | None, outcome: Outcome, seconds: float) -> None:
        judged: dict[str, object] = {"verdict": "none"}
        if decision:
            judged = {"verdict": decision.verdict, "score": decision.score, "rule": decision.rule}
            if decision.would:
                judged["would"] = decision.would
            if decision.verdict == "untrained":
                needed = self.engine.lessons_needed()
                if not self.engine.awaits_snapshot():
                    judged["needs_spam"], judged["needs_ham"] = needed
        sender, recipients = envelope.sender or "", envelope.recipients
        if self.config.log.format == "json":
            parties = {"client": envelope.client, "login": envelope.login, "from": sender, "to": recipients}
            fate = {"seconds": round(seconds, 6), "status": outcome.status, "reply": outcome.reply}
            fields = {"id": envelope.id, "via": envelope.via, **parties, **judged, **fate}
            log.info("message", extra={"fields": fields})
            return
        if decision:
            judged["score"] = f"{decision.score:.4f}"
        to = ",".join([f"<{_field(address)}>" for address in recipients[:_LOGGED_RECIPIENTS]])
        if len(recipients) > _LOGGED_RECIPIENTS:
            to += f",+{len(recipients) - _LOGGED_RECIPIENTS}"
        login = f"login={_field(envelope.login)} " if envelope.login else ""
        verdict = " ".join([f"{name}={value}" for name, value in judged.items()])
        log.info(
            f"id={envelope.id} via={envelope.via} client={_field(envelope.client) or 'unknown'} {login}"
            f"from=<{_field(sender)}> to={to} {verdict} time={seconds * 1000:.1f}ms "
            f"status={outcome.status} reply={printable(outcome.reply)}"
        )


def _summary(outcomes: Sequence[Outcome]) -> Outcome:
    """What became of the message as a whole."""
    if outcomes.count(outcomes[0]) == len(outcomes):
        return outcomes[0]
    statuses = {outcome.status for outcome in outcomes}
    status = next(status for status in _MOST_NOTABLE_FIRST if status in statuses)
    replies = " | ".join(dict.fromkeys([outcome.reply for outcome in outcomes]))
    return Outcome("partial" if status == "delivered" and len(statuses) > 1 else status, replies)


def _counted_as(outcome: Outcome, decision: Decision | None) -> str:
    # While observing, the rule is the same, but whatever deferred the message was not the greylist.
    if outcome.status == "deferred" and decision and (decision.action, decision.rule) == ("defer", GREYLIST):
        return GREYLISTED
    return outcome.status


def _field(text: str) -> str:
    """Text from mail, unable to pose as another field of the log line."""
    return printable(text, 320).replace(" ", "\\x20")

"""Everything that is noted about a message once its fate is known: the log, totals, history and sent mail."""

import functools
import logging
import time
from dataclasses import dataclass

from mailguard.config import Config
from mailguard.history.entry import Excerpt
from mailguard.history.recording import Rows, rows_for, write_rows
from mailguard.message.fields import split_fields
from mailguard.message.marking import header_end
from mailguard.message.senders import own_message_id
from mailguard.pipeline.counters import Counters
from mailguard.pipeline.engine import Engine
from mailguard.pipeline.policy import FAULT
from mailguard.plumbing.backlog import Backlog
from mailguard.plumbing.safetext import printable
from mailguard.store.snapshot import MANIFEST, snapshot_dir
from mailguard.training.trainer import open_trainer
from mailguard.verdict import Decision, Mail, Status

log = logging.getLogger(__name__)

_LOGGED_RECIPIENTS = 20
_WAITING_HISTORY_BYTES = 16 * 1024 * 1024
_WAITING_SENT = 10_000
_FLUSH_SECONDS = 5
_NO_EXCERPT = Excerpt()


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


@dataclass(slots=True)
class Judged(Decision):
    excerpt: Excerpt = _NO_EXCERPT


class Recorder:
    """`config`, `host` and `engine` are replaced on reload."""

    def __init__(self, config: Config, host: str, engine: Engine, counters: Counters) -> None:
        self.config, self.host, self.engine, self._counters = config, host, engine, counters
        self._history: Backlog[Rows] = Backlog(
            "the history",
            lambda batch: write_rows(self.config, batch),
            functools.partial(counters.add, "history"),
            _WAITING_HISTORY_BYTES,
        )
        self._sent: Backlog[tuple[bytes, str]] = Backlog(
            "the record of sent mail",
            self._write_sent,
            functools.partial(counters.add, "sent"),
            _WAITING_SENT,
        )

    def close(self) -> None:
        self._history.close(_FLUSH_SECONDS)
        self._sent.close(_FLUSH_SECONDS)

    def record(self, mail: Mail, decision: Decision | None, outcome: Outcome) -> None:
        """Never raises: the client has yet to be told what became of its message."""
        try:
            self._record(mail, decision, outcome)
        except Exception:
            log.exception("id=%s could not be recorded", mail.id)

    def _record(self, mail: Mail, decision: Decision | None, outcome: Outcome) -> None:
        seconds, judgement = time.monotonic() - outcome.started, decision.overall if decision else None
        verdict = judgement.verdict if judgement else "none"
        self._counters.count_message(outcome.protocol, verdict, outcome.status, seconds)
        if judgement is FAULT:
            self._counters.add("faults")
        self._log(mail, decision, outcome, seconds)
        was_taken = outcome.status not in ("deferred", "rejected", "refused")
        if mail.login and was_taken and self.config.people.reply_days:
            self._note_sent(mail)
        # Users' outgoing mail gets no verdict, and is none of the history's business.
        if self.config.history.enabled and (decision or not was_taken):
            excerpt = decision.excerpt if isinstance(decision, Judged) else _NO_EXCERPT
            self._history.add(
                *rows_for(
                    mail, judgement, excerpt, self.host, outcome.protocol, outcome.status, outcome.reply
                )
            )

    def _note_sent(self, mail: Mail) -> None:
        if message_id := own_message_id(split_fields(mail.raw[: header_end(mail.raw)])):
            person = self.config.people.person(mail.sender) or self.config.people.person(mail.login)
            self._sent.add((message_id, printable(person, 320)), 1)

    def _write_sent(self, batch: list[tuple[bytes, str]]) -> None:
        # A store that has gone missing must not be replaced by an empty one, which scoring would follow.
        is_new_site = not (snapshot_dir(self.config.state_dir) / MANIFEST).exists()
        with open_trainer(self.config, create=is_new_site) as trainer:
            trainer.note_sent(batch)

    def _log(self, mail: Mail, decision: Decision | None, outcome: Outcome, seconds: float) -> None:
        judged: dict[str, object] = {"verdict": "none"}
        if decision:
            judgement = decision.overall
            judged = {"verdict": judgement.verdict, "score": judgement.score, "rule": judgement.rule}
            if judgement.verdict == "untrained":
                judged["needs_spam"], judged["needs_ham"] = self.engine.lessons_needed()
        if self.config.log.format == "json":
            envelope = {
                "client": mail.client,
                "login": mail.login,
                "from": mail.sender,
                "to": mail.recipients,
            }
            fate = {"seconds": round(seconds, 6), "status": outcome.status, "reply": outcome.reply}
            fields = {"id": mail.id, "via": outcome.protocol, **envelope, **judged, **fate}
            log.info("message", extra={"fields": fields})
            return
        if decision:
            judged["score"] = f"{decision.overall.score:.4f}"
        recipients = ",".join([f"<{_field(address)}>" for address in mail.recipients[:_LOGGED_RECIPIENTS]])
        if len(mail.recipients) > _LOGGED_RECIPIENTS:
            recipients += f",+{len(mail.recipients) - _LOGGED_RECIPIENTS}"
        login = f"login={_field(mail.login)} " if mail.login else ""
        verdict = " ".join([f"{name}={value}" for name, value in judged.items()])
        log.info(
            f"id={mail.id} via={outcome.protocol} client={_field(mail.client) or 'unknown'} {login}"
            f"from=<{_field(mail.sender)}> to={recipients} {verdict} time={seconds * 1000:.1f}ms "
            f"status={outcome.status} reply={printable(outcome.reply)}"
        )


def _field(text: str) -> str:
    """Text from mail, unable to pose as another field of the log line."""
    return printable(text, 320).replace(" ", "\\x20")

"""Learns from passing mail, on threads of its own: users' reports, and what can be presumed."""

import functools
import logging
import threading
import time
from collections import Counter
from contextlib import AbstractContextManager
from typing import NamedTuple

from mailguard.core.backlog import Backlog
from mailguard.core.faults import skipping_on_fault
from mailguard.core.safetext import printable
from mailguard.core.verdict import CheckResult, Label
from mailguard.filter.checks import report, self_taught
from mailguard.filter.checks.check import CAMPAIGN, Mail, Site
from mailguard.filter.counters import Counters
from mailguard.filter.engine import FilterResult
from mailguard.filter.presuming import presumption_of, teacher_of
from mailguard.learning.mailboxes import Message
from mailguard.learning.training.autolearn.learner import Presumption, learn_presumptions
from mailguard.learning.training.intake import Material
from mailguard.learning.training.messages import Unwrapping
from mailguard.learning.training.trainer import Teaching, Trainer, open_trainer
from mailguard.message.mime.attached import attached_messages
from mailguard.records.audit.lessons import record_lessons
from mailguard.store.lessons import SITE, layer_of
from mailguard.store.presumed import CORRESPONDENT, TRAP
from mailguard.store.snapshot import MANIFEST, snapshot_dir

log = logging.getLogger(__name__)

_WAITING_REPORT_BYTES = 128 * 1024 * 1024
_WAITING_OF_A_CLASS = 50
# After each round the thread rests for this many times the CPU time that it took, and mail is only sampled.
_REST_PER_WORK = 50
_REST_PER_TRAP_WORK = 10
_UPKEEP_SECONDS = 3600
_FLUSH_SECONDS = 5


class _UserReport(NamedTuple):
    mail_id: str
    person: str
    label: Label
    raw: bytes


class Learning:
    """One for each worker. `site` is replaced on reload."""

    def __init__(self, site: Site, counters: Counters) -> None:
        self.site = site
        count_lost = functools.partial(counters.add, "lessons")
        self._reports: Backlog[_UserReport] = Backlog(
            "learning from reports", self._learn_reports, count_lost, _WAITING_REPORT_BYTES
        )
        # None asks only for lessons to be withdrawn, if any are due.
        self._presumptions: Backlog[Presumption | None] = Backlog(
            "automatic learning", self._learn_presumptions, count_lost, 1
        )
        self._trapped: Backlog[tuple[str, Material]] = Backlog(
            "reporting what came to traps", self._report_trapped, count_lost, _WAITING_OF_A_CLASS
        )
        self._waiting: Counter[str] = Counter()
        self._last_upkeep: tuple[object, object] = None, None
        self._next_upkeep = 0.0
        self._adding = threading.Lock()
        self._closing = threading.Event()

    def close(self) -> None:
        self._closing.set()
        self._reports.close(_FLUSH_SECONDS)
        self._trapped.close(_FLUSH_SECONDS)
        self._presumptions.close(_FLUSH_SECONDS)

    def consider(self, mail: Mail, result: FilterResult) -> None:
        """Never raises or waits. Call it while the message is still parsed."""
        try:
            if not result.evidence:
                return
            with self._adding:
                for found in mail.results.get(report.NAME, ()):
                    self._note_report(mail, found)
                self._presume(mail, result)
                self._ask_for_upkeep(mail)
        except Exception:
            log.exception("id=%s could not be learned from", mail.envelope.id)

    def _note_report(self, mail: Mail, found: CheckResult) -> None:
        if not found.domain:
            log.info("id=%s %s", mail.envelope.id, printable(found.sentence))
            return
        label: Label = "spam" if found.outcome == "spam" else "ham"
        self._reports.add(_UserReport(mail.envelope.id, found.domain, label, mail.raw), len(mail.raw))

    def _presume(self, mail: Mail, result: FilterResult) -> None:
        config = self.site.config
        if not (config.learning.self_start or config.learning.traps) or not (
            teacher := teacher_of(mail, config)
        ):
            return
        if teacher == TRAP and CAMPAIGN not in mail.results and self._waiting[TRAP] < _WAITING_OF_A_CLASS:
            self._waiting[TRAP] += 1
            self._trapped.add((mail.tenant, Material(mail.message.digest, result.passages)), 0)
        if not config.learning.self_start:
            return
        label = "ham" if teacher == CORRESPONDENT else "spam"
        if label == "ham" and any(
            decision.verdict == "spam" for decision in (result.overall, *result.by_recipient.values())
        ):
            # It is spam in spite of its sender's record, so their account may have been stolen.
            return
        site = self.site.snapshot.manifest.layers.get(SITE)
        is_taught = site and site.spam >= config.filter.min_lessons and self_taught.NAME not in mail.results
        if self._waiting[label] < _WAITING_OF_A_CLASS and not (is_taught and label == "spam"):
            self._waiting[label] += 1
            self._presumptions.add(presumption_of(mail, result.passages, teacher, config), 0)

    def _ask_for_upkeep(self, mail: Mail) -> None:
        """Once the lessons or the settings have changed, people may have taken over."""
        site = self.site
        is_turned_off = not site.config.learning.self_start and self._last_upkeep[1] is not site.config
        if self_taught.NAME not in mail.results and not (is_turned_off and site.snapshot.manifest.layers):
            return
        state = site.snapshot.manifest, site.config
        is_due = time.monotonic() >= self._next_upkeep or any(
            now is not then for now, then in zip(state, self._last_upkeep, strict=True)
        )
        if is_due and not self._waiting["upkeep"]:
            self._last_upkeep, self._next_upkeep = state, time.monotonic() + _UPKEEP_SECONDS
            self._waiting["upkeep"] = 1
            self._presumptions.add(None, 0)

    def _learn_presumptions(self, batch: list[Presumption | None]) -> None:
        self._waiting = Counter({TRAP: self._waiting[TRAP]})
        started = time.thread_time()
        try:
            with self._open_trainer() as trainer:
                learned = learn_presumptions(trainer, [item for item in batch if item], None in batch)
            counts = Counter((lesson.label, lesson.teacher) for lesson in learned)
            for (label, teacher), count in counts.items():
                log.info("presumed %d %s (%s)", count, label, teacher)
        finally:
            self._closing.wait(_REST_PER_WORK * (time.thread_time() - started))

    def _report_trapped(self, batch: list[tuple[str, Material]]) -> None:
        self._waiting[TRAP] = 0
        started = time.thread_time()
        try:
            with self._open_trainer() as trainer:
                for tenant in {tenant for tenant, _ in batch}:
                    trainer.note_trapped([material for whose, material in batch if whose == tenant], tenant)
        finally:
            self._closing.wait(_REST_PER_TRAP_WORK * (time.thread_time() - started))

    def _learn_reports(self, batch: list[_UserReport]) -> None:
        with self._open_trainer() as trainer:
            for mail_id, person, label, raw in batch:
                unwrapping = Unwrapping(trainer, layer_of(person))
                name, attached = f"the report id={mail_id}", []
                with skipping_on_fault(name):
                    attached = [Message(name, message) for message in attached_messages(raw)]
                materials = unwrapping.materials(attached, label)
                done = unwrapping.learn(
                    Teaching(material, label, teacher=report.NAME) for material in materials
                )
                taught = {str(label): done.new + done.corrected + done.known}
                record_lessons(self.site.config, "report", person, layer_of(person), taught, mail_id)
                counts = f"{done.new} new, {done.corrected} corrected, {done.known} known"
                log.info("id=%s report of %s by %s: %s", mail_id, label, printable(person, 320), counts)

    def _open_trainer(self) -> AbstractContextManager[Trainer]:
        # A store that has gone missing must not be replaced by an empty one, which scoring would follow.
        config = self.site.config
        return open_trainer(config, create=not (snapshot_dir(config.state_dir) / MANIFEST).exists())

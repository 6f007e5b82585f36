"""What every front end of the daemon is given: judging, acting on the decision, and recording."""

import asyncio
import contextlib
import logging
import time
from collections.abc import Awaitable, Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import chain
from typing import TYPE_CHECKING, TypeVar

from mailguard.config import Config
from mailguard.core.batcher import Batcher
from mailguard.core.envelope import Envelope
from mailguard.core.verdict import Outcome
from mailguard.filter import outgoing
from mailguard.filter.checks.check import MEANING, Mail, Stage
from mailguard.filter.checks.report import report_labels
from mailguard.filter.counters import Counters
from mailguard.filter.dmarc_feedback import DmarcFeedback
from mailguard.filter.engine import Engine, FilterResult
from mailguard.filter.failing_checks import note_failures
from mailguard.filter.learning import Learning
from mailguard.filter.network_checks import NetworkChecks
from mailguard.filter.recorder import Recorder
from mailguard.filter.setup import Setup
from mailguard.message.attachments.reading import files_of, has_pictures_to_read, open_files, read_quick_files

if TYPE_CHECKING:
    from mailguard.filter.second_opinion import ModelQueue

__all__ = ["Gateway", "Mail", "Setup", "Stage"]

log = logging.getLogger(__name__)
Result = TypeVar("Result")

# Work on a smaller message is over sooner than a hand-over to a thread.
INLINE_BYTES = 64 * 1024
# Past either of these, a message is judged without the text in its pictures.
WAITING_PICTURES, PICTURE_WAIT_SECONDS = 8, 5.0


class Gateway:
    """One for each worker. `config`, `setup` and `engine` are replaced on reload: do not keep them."""

    def __init__(self, setup: Setup, counters: Counters | None = None) -> None:
        self.config, self.setup, self.engine = setup.config, setup, Engine(setup.config)
        self.buffered_bytes = 0
        """How much of large messages the front ends hold now."""
        self._network = NetworkChecks(self.engine.site)
        self._threads = ThreadPoolExecutor(2, "large-mail")
        # Files have threads of their own, so that mail without files never waits behind a bomb.
        self._file_threads = ThreadPoolExecutor(3, "attachments")
        self._slow_file_threads = ThreadPoolExecutor(2, "slow-attachments")
        self._picture_thread = ThreadPoolExecutor(1, "pictures")
        self._waiting_pictures = 0
        self._small_mail = Batcher(self._judge)
        self._counters = counters or Counters()
        self._recorder = Recorder(self.config, setup.hostname, self.engine, self._counters)
        self._learning = Learning(self.engine.site, self._counters)
        self._dmarc = DmarcFeedback(self.config)
        self._model_queue = self._new_model_queue()

    def reload(self, config: Config) -> None:
        retired = self.setup
        self.config, self.setup, self.engine = config, Setup(config), Engine(config)
        self._network = NetworkChecks(self.engine.site)
        self._learning.site = self.engine.site
        self._dmarc.config = config
        self._model_queue = self._new_model_queue()
        recorder = self._recorder
        recorder.config, recorder.host, recorder.engine = config, self.setup.hostname, self.engine
        retired.destination.close()

    def close(self) -> None:
        self.setup.destination.close()
        self._threads.shutdown(wait=False, cancel_futures=True)
        self._file_threads.shutdown(wait=False, cancel_futures=True)
        self._slow_file_threads.shutdown(wait=False, cancel_futures=True)
        self._picture_thread.shutdown(wait=False, cancel_futures=True)
        self._recorder.close()
        self._learning.close()
        self._dmarc.close()

    def must_judge(self, login: str, recipients: Sequence[str]) -> bool:
        """Whether this login's mail is a report, or is for another tenant."""
        tenancy = self.config.tenancy
        is_for_neighbour = any(tenancy.is_neighbour(login, tenancy.of(address)) for address in recipients)
        return is_for_neighbour or bool(report_labels(recipients, self.config))

    async def work_on(self, raw: bytes, work: Callable[[], Result]) -> Result:
        """Do work that takes time in proportion to `raw`, without holding up other clients."""
        if len(raw) <= INLINE_BYTES:
            return work()
        return await asyncio.get_running_loop().run_in_executor(self._threads, work)

    def reach(self, mail: Mail, stage: Stage) -> None:
        """Say that the envelope is filled in up to this stage. `judge` makes up for any that is left out."""
        self._network.start(mail, stage)

    def abandon(self, mail: Mail) -> None:
        """Stop the checks that are still running."""
        self._network.abandon(mail)

    async def judge(self, mail: Mail) -> FilterResult:
        if mail.envelope.login or self.config.server.local_domains:
            mail.envelope.leaves = outgoing.leaves(mail, self.config)
        if self._parse(mail) if len(mail.raw) <= INLINE_BYTES else await self._parse_large(mail):
            await self._read_files(mail)
        await self._network.finish(mail)
        if self.config.dmarc.report_address:
            await self._dmarc.read(mail)
        result = await self._score(mail)
        if result.question:
            # A reload may have taken the model away since.
            mail.meaning = {}
            if self._model_queue:
                (await self._model_queue.ask(result.question)).give_to(mail)
            result = await self._score(mail)
        if result.counts_against_login:
            await outgoing.note_spam(self.engine.site, mail)
        not_asked = [MEANING] if self._model_queue and mail.meaning is None else []
        note_failures(self.config.state_dir, mail, chain(self._network.names_not_run(mail), not_asked))
        return result

    async def _read_files(self, mail: Mail) -> None:
        """A file that proves slow moves to a queue of its own, so that other mail does not wait for it."""
        run = asyncio.get_running_loop().run_in_executor
        # After a fault, the engine tries again, and notes it.
        with contextlib.suppress(Exception):
            if await run(self._file_threads, read_quick_files, mail.message):
                await run(self._slow_file_threads, open_files, mail.message)
            if has_pictures_to_read(mail.message):
                await self._read_pictures(mail)
            return
        await run(self._slow_file_threads, self.engine.parse, mail)

    async def _read_pictures(self, mail: Mail) -> None:
        """One message at a time, and few wait: a flood must not take the processors or the connections."""
        files, deadline = files_of(mail.message), time.monotonic() + PICTURE_WAIT_SECONDS
        if self._waiting_pictures >= WAITING_PICTURES:
            files.pass_over_pictures()
            return

        def read() -> None:
            if time.monotonic() > deadline:
                files.pass_over_pictures()
            self.engine.parse(mail)

        self._waiting_pictures += 1
        try:
            await asyncio.get_running_loop().run_in_executor(self._picture_thread, read)
        finally:
            self._waiting_pictures -= 1

    def _score(self, mail: Mail) -> Awaitable[FilterResult]:
        if len(mail.raw) <= INLINE_BYTES:
            # Most of the cost of scoring one small message is the same for several.
            return self._small_mail.join(mail)
        return self.work_on(mail.raw, lambda: self._judge([mail])[0])

    def _new_model_queue(self) -> "ModelQueue | None":
        if not self.engine.second_opinion:
            return None
        from mailguard.filter.second_opinion import ModelQueue

        return ModelQueue(self.engine.second_opinion, self.config.semantic.timeout_seconds)

    def _parse(self, mail: Mail) -> bool:
        """Whether it has files that are yet to be read."""
        return self.engine.parse(mail, with_files=False)

    async def _parse_large(self, mail: Mail) -> bool:
        return await self.work_on(mail.raw, lambda: self._parse(mail))

    def _judge(self, mails: list[Mail]) -> list[FilterResult]:
        results = self.engine.judge_together(mails)
        for mail, result in zip(mails, results, strict=True):
            if result.question:
                continue
            if self.config.history.enabled:
                result.for_history = self._recorder.take(mail, result)
            self._learning.consider(mail, result)
            # These are large, and the next hop may be long in answering.
            mail.parsed = mail.signed = mail.evidence = result.evidence = None
            result.passages = []
        return results

    def count_deferral(self, via: str) -> None:
        """Count a deferred sender or recipient, before there is a message to record."""
        self._counters.add((via, "none", "deferred"))

    def record_turned_away(
        self, envelope: Envelope, recipients: tuple[str, ...], outcomes: Sequence[Outcome]
    ) -> None:
        """Put a sender or recipients in the history that were not taken, before there was a message."""
        self._recorder.record_turned_away(envelope, recipients, outcomes)

    def record(
        self, mail: Mail, result: FilterResult | None, outcomes: Sequence[Outcome], started: float
    ) -> None:
        """Call this once for each message, with an outcome for each recipient or one for all.

        `result` is None if it was not judged. `started` is `time.monotonic()` when it had been read.
        """
        if mail.envelope.login:
            outgoing.note_outcomes(self.engine.site, mail, outcomes)
        if result and (mail.enclosed or mail.sightings):
            self._dmarc.note(mail, result.overall, outcomes)
        self._recorder.record(mail, result, outcomes, started)

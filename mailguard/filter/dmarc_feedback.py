"""Hands passing mail to the DMARC records: the reports that it carries, and counts for those to be sent."""

import asyncio
import logging
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from msgspec import structs

from mailguard.authentication.reports.aggregate import Aggregate
from mailguard.authentication.reports.enclosed import Enclosed
from mailguard.config import Config
from mailguard.core.backlog import Backlog
from mailguard.core.errors import MailguardError
from mailguard.core.faults import cause_of
from mailguard.core.safetext import printable
from mailguard.core.verdict import Decision, Outcome
from mailguard.filter.checks.check import Mail
from mailguard.filter.checks.dmarc_report import NAME, read_enclosed, report_recipients, reports_for_site
from mailguard.records.dmarc.database import open_reports
from mailguard.records.dmarc.received import keep
from mailguard.records.dmarc.tallies import Sighting, add_sightings

log = logging.getLogger(__name__)

_WAITING_ROWS = 200_000
_FLUSH_SECONDS = 5
_LOGGED = {
    "kept": "is counted",
    "known": "was counted before",
    "full": "is left out: too much has come today",
}


class _Arrival(NamedTuple):
    mail_id: str
    domain: str
    reporter: str
    report: Aggregate


class DmarcFeedback:
    """One for each worker. `config` is replaced on reload. Its threads start only when they are needed."""

    def __init__(self, config: Config) -> None:
        self.config = config
        self._reader = ThreadPoolExecutor(1, "dmarc-reports")
        self._arrivals: Backlog[_Arrival] = Backlog(
            "the record of DMARC reports", lambda batch: _keep(self.config, batch), _logged, _WAITING_ROWS
        )
        self._sightings: Backlog[Sighting] = Backlog(
            "the tally for DMARC reports", self._tally, _logged, _WAITING_ROWS
        )

    def close(self) -> None:
        self._reader.shutdown(wait=False, cancel_futures=True)
        self._arrivals.close(_FLUSH_SECONDS)
        self._sightings.close(_FLUSH_SECONDS)

    async def read(self, mail: Mail) -> None:
        if report_recipients(mail, self.config):
            try:
                await asyncio.get_running_loop().run_in_executor(self._reader, read_enclosed, mail)
            except Exception as error:
                log.error("id=%s could not be read as a DMARC report: %s", mail.envelope.id, cause_of(error))
                mail.enclosed = Enclosed(problem="reading it failed")

    def note(self, mail: Mail, decision: Decision, outcomes: Sequence[Outcome]) -> None:
        """Never waits. Deferred mail is counted when it comes again."""
        for arrival in _arrivals_in(mail, self.config):
            self._arrivals.add(arrival, len(arrival.report.counts) + 1)
        mail.enclosed = None
        statuses = {outcome.status for outcome in outcomes}
        if "release" not in mail.results and not statuses <= {"deferred", "refused"}:
            done = "reject" if statuses == {"rejected"} else "quarantine" if decision.flags_spam else "none"
            for sighting in mail.sightings:
                self._sightings.add(_as_handled(sighting, done), 1)

    def _tally(self, sightings: list[Sighting]) -> None:
        with open_reports(self.config) as database:
            add_sightings(database, sightings)


def keep_reports_now(config: Config, mail: Mail) -> None:
    """For the pipe, whose process ends with its message."""
    try:
        if arrivals := _arrivals_in(mail, config):
            _keep(config, arrivals)
    except (MailguardError, OSError) as error:
        log.warning("the DMARC report is not counted: %s", error)


def _arrivals_in(mail: Mail, config: Config) -> list[_Arrival]:
    if not (mail.enclosed and (found := next(iter(mail.results.get(NAME, ())), None))):
        return []
    if not found.domain:
        log.info("id=%s %s", mail.envelope.id, found.sentence)
        return []
    reports = reports_for_site(mail.enclosed, config)
    return [_Arrival(mail.envelope.id, domain, found.domain, report) for domain, report in reports]


def _keep(config: Config, arrivals: list[_Arrival]) -> None:
    with open_reports(config) as database:
        for mail_id, domain, reporter, report in arrivals:
            fate = _LOGGED[keep(database, domain, reporter, report)]
            log.info("id=%s the DMARC report by %s about %s %s", mail_id, printable(reporter), domain, fate)


def _as_handled(sighting: Sighting, done: str) -> Sighting:
    """The row comes with what the policy asks. If that is nothing, the sender is not told our verdict."""
    if sighting.row.disposition in ("none", done):
        return sighting
    return sighting._replace(row=structs.replace(sighting.row, disposition=done, override="local_policy"))


def _logged(_lost: int) -> None:
    """A backlog logs its own losses."""

"""The housekeeper's job of sending each day's reports, once for all hosts and across restarts."""

import asyncio
import contextlib
import gzip
import logging
import threading
import time

from mailguard.authentication.dns import DnsError, Resolver
from mailguard.authentication.reports.aggregate import Aggregate
from mailguard.authentication.reports.destinations import MAX_QUERIES, Destination, destinations_of
from mailguard.authentication.reports.writing import report_xml
from mailguard.config import Config
from mailguard.core.addresses import domain_of
from mailguard.core.errors import MailguardError
from mailguard.delivery.mailings import DAY_SECONDS, Round, every_round
from mailguard.delivery.notices import Enclosure, NoticeError, postmaster, send_notice
from mailguard.records.dmarc.database import SENDING_DAYS, day_of, open_reports
from mailguard.records.dmarc.tallies import report_for, tallied
from mailguard.store.db.database import Database, NoStoreError

log = logging.getLogger(__name__)

MAX_TO_AN_ADDRESS = 50
"""In a day, however many domains name it."""
# By then, every host has written its counts for the day before.
_DELAY_SECONDS = 1800


def send_dmarc_reports(config: Config, stop: threading.Event) -> None:
    if config.dmarc.send_reports:
        every_round(stop, _latest_round, Sender(config, stop).send_due, "DMARC reports are waiting")


def _latest_round() -> Round:
    return Round(day_of(time.time() - _DELAY_SECONDS) * DAY_SECONDS, DAY_SECONDS)


class Sender:
    def __init__(self, config: Config, stop: threading.Event) -> None:
        self._config, self._stop = config, stop
        self._submitter = domain_of(postmaster(config)) or config.server.name
        self._contact = f"{postmaster(config).partition('@')[0]}@{self._submitter}"
        self._done: set[tuple[int, str]] = set()
        """Spares the DNS while others are tried again. The table `sent` is what prevents a repeat."""

    def send_due(self, due: Round) -> None:
        """Raises MailguardError at the end if any report is worth another try."""
        today, problem = day_of(due.start), ""
        with contextlib.suppress(NoStoreError), open_reports(self._config, create=False) as database:
            waiting = tallied(database, today - SENDING_DAYS, today - 1)
            self._done.intersection_update(waiting)
            for day, domain in waiting:
                if (day, domain) in self._done or self._stop.is_set():
                    continue
                try:
                    self._send(database, day, domain)
                    self._done.add((day, domain))
                except (DnsError, NoticeError) as error:
                    problem = problem or f"for {domain}, {error}"
        if problem:
            raise MailguardError(problem)

    async def _destinations(self, domain: str) -> list[Destination]:
        dns = self._config.dns
        with contextlib.closing(Resolver([str(server) for server in dns.servers])) as resolver:
            return await destinations_of(resolver.lookups(dns.timeout_seconds, MAX_QUERIES), domain)

    def _send(self, database: Database, day: int, domain: str) -> None:
        if not (destinations := asyncio.run(self._destinations(domain))):
            return
        report = report_for(database, day, domain, self._submitter)
        packed, failure = gzip.compress(report_xml(report, self._submitter, self._contact), mtime=0), None
        for destination in destinations:
            key = [day, destination.address.lower(), domain]
            fits = destination.max_bytes is None or len(packed) * 4 / 3 <= destination.max_bytes
            if not fits or not _claim(database, key):
                continue
            try:
                self._mail(report, packed, destination.address)
            except (MailguardError, OSError) as error:
                if isinstance(error, NoticeError) and not error.is_worth_retrying:
                    log.warning("the DMARC report for %s is given up: %s", domain, error)
                    continue
                with database.writing():
                    database.query("DELETE FROM sent WHERE day = ? AND address = ? AND domain = ?", key)
                failure = error
        if failure:
            raise failure

    def _mail(self, report: Aggregate, packed: bytes, address: str) -> None:
        domain, submitter = report.published.domain, self._submitter
        subject = f"Report Domain: {domain} Submitter: {submitter} Report-ID: <{report.report_id}>"
        file = Enclosure(
            f"{submitter}!{domain}!{report.begin}!{report.end}.xml.gz", "application/gzip", packed
        )
        text = f"This is a DMARC aggregate report from {submitter} about mail from {domain}.\n"
        send_notice(self._config, address, subject, text, enclosure=file, leaves=True)
        log.info("the DMARC report for %s was sent to <%s>", domain, address)


def _claim(database: Database, key: list[object]) -> bool:
    """Whether this host is to send the report of that day, to that address, about that domain."""
    with database.writing():
        served = database.query("SELECT domain FROM sent WHERE day = ? AND address = ?", key[:2])
        if is_ours := len(served) < MAX_TO_AN_ADDRESS and (key[2],) not in served:
            database.query("INSERT INTO sent VALUES (?, ?, ?)", key)
    return is_ours

"""The database of DMARC reports. Every row belongs to one domain, and days are counted in UTC from 1970."""

import contextlib
from collections.abc import Callable
from contextlib import AbstractContextManager

from mailguard.config import Config
from mailguard.core.clock import WatchedClock
from mailguard.delivery.mailings import DAY_SECONDS
from mailguard.store.db.database import Database, NoStoreError, statements
from mailguard.store.db.opening import open_migrated

NAME = "dmarc"
SENDING_DAYS = 3
"""For how long after its day a report is still sent."""
_FIRST_TABLES = """
CREATE TABLE received (
    domain TEXT NOT NULL, reporter TEXT NOT NULL, report_id TEXT NOT NULL, day BIGINT NOT NULL,
    received_day BIGINT NOT NULL, policy TEXT NOT NULL, size BIGINT NOT NULL, was_last BIGINT NOT NULL,
    counts {blob} NOT NULL, PRIMARY KEY (domain, reporter, report_id, day)
);
CREATE INDEX received_by_day ON received (domain, received_day);
CREATE TABLE policies (
    day BIGINT NOT NULL, domain TEXT NOT NULL, organization TEXT NOT NULL, published TEXT NOT NULL,
    row_count BIGINT NOT NULL, PRIMARY KEY (day, domain)
);
CREATE TABLE tallies (
    day BIGINT NOT NULL, domain TEXT NOT NULL, facts TEXT NOT NULL, messages BIGINT NOT NULL,
    PRIMARY KEY (day, domain, facts)
);
CREATE TABLE sent (
    day BIGINT NOT NULL, address TEXT NOT NULL, domain TEXT NOT NULL, PRIMARY KEY (day, address, domain)
)
"""
MIGRATIONS = [statements(_FIRST_TABLES)]


def open_reports(config: Config, create: bool = True) -> AbstractContextManager[Database]:
    return open_migrated(config, NAME, MIGRATIONS, create)


def day_of(moment: float) -> int:
    return int(moment // DAY_SECONDS)


def expire_reports(config: Config, clock: WatchedClock) -> None:
    kept_from, sent_from = (
        day_of(clock.horizon(days).before) for days in (config.dmarc.days, SENDING_DAYS + 1)
    )
    with (
        contextlib.suppress(NoStoreError),
        open_reports(config, create=False) as database,
        database.writing(),
    ):
        database.query("DELETE FROM received WHERE received_day < ?", [kept_from])
        for table in ("policies", "tallies", "sent"):
            database.query(f"DELETE FROM {table} WHERE day < ?", [sent_from])


def erase_reports(config: Config, is_theirs: Callable[[str], bool]) -> None:
    """All that is kept about the domains that pass the test."""
    with contextlib.suppress(NoStoreError), open_reports(config, create=False) as database:
        with database.writing():
            for table in ("received", "policies", "tallies", "sent"):
                domains = [
                    row for row in database.query(f"SELECT DISTINCT domain FROM {table}") if is_theirs(row[0])
                ]
                database.execute_many(f"DELETE FROM {table} WHERE domain = ?", domains)
        database.reclaim_space()

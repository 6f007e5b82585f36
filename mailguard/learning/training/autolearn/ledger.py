"""What has been presumed lately, and what people have had forgotten. All workers and hosts share it."""

import contextlib
import hashlib
import logging
import time
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from mailguard.config import Config
from mailguard.core.clock import Horizon, WatchedClock
from mailguard.store.db.database import Database, StoreError, statements
from mailguard.store.db.opening import open_migrated

log = logging.getLogger(__name__)

DAY = 86400
_MONTHS, _FORGOTTEN_SECONDS = 60 * DAY, 365 * DAY
_TABLES = """
CREATE TABLE uses (name {blob} NOT NULL, expires BIGINT NOT NULL);
CREATE INDEX uses_by_name ON uses (name);
CREATE INDEX uses_by_expiry ON uses (expires)
"""
MIGRATIONS = [statements(_TABLES)]


class Quota(NamedTuple):
    """So many uses in so many seconds. Only a hash of the name is kept."""

    name: str
    limit: int
    seconds: int = DAY

    @property
    def key(self) -> bytes:
        return hashlib.sha256(f"{self.seconds} {self.name}".encode(errors="replace")).digest()[:16]

    def of(self, tenant: str) -> "Quota":
        return self._replace(name=f"{tenant}: {self.name}") if tenant else self


def unforgotten(digest: bytes) -> Quota:
    return Quota(f"forgotten {digest.hex()}", 1, _FORGOTTEN_SECONDS)


class Ledger:
    def __init__(self, database: Database, horizon: Horizon) -> None:
        """Uses that have run out stay until `horizon`, in case it is the clock that is ahead."""
        self._database, self._now = database, int(time.time())
        database.query("DELETE FROM uses WHERE expires < ?", [int(horizon.before)])

    def left(self, quota: Quota) -> int:
        # A use from the future was a wrong clock's, and must not stop a daily cap for weeks.
        latest = self._now + quota.seconds + (DAY if quota.seconds < _MONTHS else _FORGOTTEN_SECONDS)
        sql = "SELECT count(*) FROM uses WHERE name = ? AND expires > ? AND expires <= ?"
        return max(quota.limit - int(self._database.query(sql, [quota.key, self._now, latest])[0][0]), 0)

    def use(self, quotas: Iterable[Quota]) -> None:
        self._database.insert(
            "uses", "name, expires", [(quota.key, self._now + quota.seconds) for quota in quotas]
        )


@contextlib.contextmanager
def open_ledger(config: Config) -> Iterator[Ledger]:
    """One transaction. Never open it inside one of the store's, as the learner takes this lock first."""
    with open_migrated(config, "autolearn", MIGRATIONS, create=True) as database, database.writing():
        yield Ledger(database, WatchedClock(config.state_dir).horizon(days=1))


def never_presume(config: Config, digests: Iterable[bytes], tenant: str = "") -> None:
    try:
        with open_ledger(config) as ledger:
            quotas = (unforgotten(digest).of(tenant) for digest in digests)
            ledger.use(list(filter(ledger.left, quotas)))
    except StoreError as error:
        log.warning("what is forgotten now may be presumed again: %s", error)

"""One table of entries that expire, which all of a site's workers and hosts share."""

import contextlib
import time
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from mailguard.config import Config
from mailguard.core.clock import WatchedClock
from mailguard.store.db.database import Database, placeholders, statements
from mailguard.store.db.opening import open_migrated

NAME = "throttle"
MINUTE, HOUR, DAY = 60_000, 3_600_000, 86_400_000
"""Times here are in milliseconds."""

MIGRATIONS = [
    statements(
        "CREATE TABLE entries (kind TEXT NOT NULL, name TEXT NOT NULL, stamp BIGINT NOT NULL, "
        "amount BIGINT NOT NULL, PRIMARY KEY (name, kind, stamp));"
        "CREATE INDEX entries_by_age ON entries (kind, stamp)"
    )
]
_SERVERS_CLOCK = "SELECT CAST(1000 * extract(epoch FROM clock_timestamp()) AS BIGINT)"
# With a plain `kind = ?`, PostgreSQL may read all of a kind that was rare when it last took statistics.
_KIND_OF_NAMED = "kind || '' = ?"
_END_OF_TIME = 2**62
_SWEPT_AT_ONCE = 2000


class Kind(NamedTuple):
    """A kind of entry. Each has room of its own, so that a flood of one kind pushes out no other."""

    code: str
    life: int | None
    """None for an entry that stays until it is removed, whatever the clock says."""
    room: int = 100_000


WAITING = Kind("waiting", 2 * DAY, 250_000)
RETRIED = Kind("retried", 35 * DAY, 250_000)
RECIPIENTS = Kind("recipients", HOUR, 250_000)
REFUSED = Kind("refused", HOUR)
SPAM = Kind("spam", DAY)
QUEUED_SPAM = Kind("queued-spam", DAY)
SUSPENDED = Kind("suspended", None)
UNTOLD = Kind("untold", 5 * DAY)
TELLING = Kind("telling", 20 * MINUTE)
SIGN_UP = Kind("sign-up", 7 * DAY, 250_000)
FLOOD = Kind("flood", 7 * DAY)
FLOOD_TOLD = Kind("flood-told", 7 * DAY)
FLOOD_NOTICE = Kind("flood-notice", DAY)
ALARMS = Kind("alarms", HOUR)
KINDS = (
    *(WAITING, RETRIED, RECIPIENTS, REFUSED, SPAM, QUEUED_SPAM, SUSPENDED, UNTOLD, TELLING),
    *(SIGN_UP, FLOOD, FLOOD_TOLD, FLOOD_NOTICE, ALARMS),
)


class Total(NamedTuple):
    """The live entries of one kind and name."""

    amount: int
    first: int
    last: int


@contextlib.contextmanager
def open_throttle(config: Config, create: bool = True) -> Iterator["ThrottleTable"]:
    with open_migrated(config, NAME, MIGRATIONS, create) as database:
        yield ThrottleTable(database, is_remote=bool(config.store.url))


class ThrottleTable:
    """Use it inside `reading` or `writing`, which set `now`."""

    def __init__(self, database: Database, is_remote: bool) -> None:
        self._database, self._is_remote = database, is_remote
        self.now = 0

    def reading(self) -> contextlib.AbstractContextManager[None]:
        return self._timed(self._database.reading())

    def writing(self) -> contextlib.AbstractContextManager[None]:
        return self._timed(self._database.writing())

    def totals(self, kind: Kind, names: Sequence[str] | None = None) -> dict[str, Total]:
        """The total for each of the names, or for every name if none is given."""
        where = "kind = ?" if names is None else f"{_KIND_OF_NAMED} AND name IN ({placeholders(names)})"
        rows = self._database.query(
            f"SELECT name, sum(amount), min(stamp), max(stamp) FROM entries WHERE {where} "
            "AND stamp BETWEEN ? AND ? GROUP BY name",
            [kind.code, *(names or ()), *self._lifetime(kind)],
        )
        return {name: Total(*rest) for name, *rest in rows}

    def latest_from(self, kind: Kind, digits: str) -> dict[str, int]:
        """The latest stamp of each name that starts with these digits. Digits sort alike in every locale."""
        rows = self._database.query(
            f"SELECT name, max(stamp) FROM entries WHERE name >= ? AND name < ? AND {_KIND_OF_NAMED} "
            "AND stamp BETWEEN ? AND ? GROUP BY name",
            [digits, f"{int(digits) + 1:0{len(digits)}}", kind.code, *self._lifetime(kind)],
        )
        return {row[0]: row[1] for row in rows}

    def amount(self, kind: Kind, name: str) -> int:
        return sum(total.amount for total in self.totals(kind, [name]).values())

    def add(self, kind: Kind, names: Sequence[str], amount: int = 1, step: int = 1) -> None:
        """What is added to a name within the same `step` of time shares a row."""
        self._database.execute_many(
            "INSERT INTO entries VALUES (?, ?, ?, ?) "
            "ON CONFLICT (name, kind, stamp) DO UPDATE SET amount = entries.amount + excluded.amount",
            [(kind.code, name, self.now - self.now % step, amount) for name in names],
        )

    def take_back(self, kind: Kind, name: str, amount: int) -> None:
        """Subtract the amount from the latest row that has that much."""
        latest = f"SELECT max(stamp) FROM entries WHERE name = ? AND {_KIND_OF_NAMED} AND amount >= ?"
        self._database.query(
            f"UPDATE entries SET amount = amount - ? WHERE name = ? AND kind = ? AND stamp = ({latest})",
            [amount, name, kind.code, name, kind.code, amount],
        )

    def remove(self, kind: Kind, names: Sequence[str]) -> None:
        sql = f"DELETE FROM entries WHERE name = ? AND {_KIND_OF_NAMED}"
        self._database.execute_many(sql, [(name, kind.code) for name in names])

    def erase(self, is_theirs: Callable[[str], bool]) -> None:
        """Remove each entry whose name has such a login or address. Not in a transaction."""
        with self.writing():
            names = self._database.query("SELECT DISTINCT name FROM entries")
            theirs = [row for row in names if any(map(is_theirs, [row[0], *row[0].split()]))]
            self._database.execute_many("DELETE FROM entries WHERE name = ?", theirs)
        self._database.reclaim_space()

    def settle_once(self, kind: Kind, name: str, tell: Callable[[], None]) -> None:
        """Of all who try at once, one calls `tell` and then removes the entry. Not in a transaction."""
        with self.writing():
            if self.amount(TELLING, name) or not self.amount(kind, name):
                return
            self.add(TELLING, [name])
        settled = [TELLING]
        try:
            tell()
            settled.append(kind)
        finally:
            with self.writing():
                for done in settled:
                    self.remove(done, [name])

    def sweep(self, clock: WatchedClock) -> None:
        """Delete what has expired, and the oldest of any kind that is past its room. Not in a transaction."""
        beyond_room = "SELECT stamp FROM entries WHERE kind = ? ORDER BY stamp DESC LIMIT 1 OFFSET ?"
        for kind in KINDS:
            with self.reading():
                oldest, newest = self._lifetime(kind)
            if kind.life:
                # What a jump has put out of date counts again once the clock is put right.
                lowest, highest = clock.extremes(kind.life / 1000)
                oldest, newest = min(oldest, int(lowest * 1000)), max(newest, int(highest * 1000))
            # The margin spares what is added while this runs.
            self._delete(kind, "stamp > ?", newest + HOUR)
            crowded = [stamp + 1 for (stamp,) in self._database.query(beyond_room, [kind.code, kind.room])]
            self._delete(kind, "stamp < ?", max([oldest, *crowded]))

    def _delete(self, kind: Kind, condition: str, stamp: int) -> None:
        """In short transactions, as mail waits for the same lock."""
        select = (
            f"SELECT name, kind, stamp FROM entries WHERE kind = ? AND {condition} LIMIT {_SWEPT_AT_ONCE}"
        )
        while doomed := self._database.query(select, [kind.code, stamp]):
            with self._database.writing():
                self._database.execute_many(
                    "DELETE FROM entries WHERE name = ? AND kind = ? AND stamp = ?", doomed
                )

    def _lifetime(self, kind: Kind) -> tuple[int, int]:
        """An entry from the future was stamped by a wrong clock, and would otherwise outstay its life."""
        return (self.now - kind.life, self.now + MINUTE) if kind.life else (-_END_OF_TIME, _END_OF_TIME)

    @contextlib.contextmanager
    def _timed(self, transaction: contextlib.AbstractContextManager[None]) -> Iterator[None]:
        with transaction:
            # Hosts go by their database's clock, so that one whose own is wrong harms nobody's entries.
            self.now = (
                self._database.query(_SERVERS_CLOCK)[0][0] if self._is_remote else int(time.time() * 1000)
            )
            yield

"""Notices that go out in rounds, once for the whole site however many hosts run and however they restart."""

import contextlib
import threading
from collections.abc import Callable, Iterator
from datetime import datetime, timedelta
from typing import NamedTuple

from mailguard.config import Config
from mailguard.core.errors import MailguardError
from mailguard.core.troubles import repeat
from mailguard.delivery.notices import NoticeError
from mailguard.store.db.database import Database, statements
from mailguard.store.db.opening import open_migrated

DAY_SECONDS = 86400
_PAUSE_SECONDS, _RETRY_SECONDS = 30, 300
# A change to summer time shortens a round.
_LEAST_SHARE = 0.9
_FIRST_TABLES = """
CREATE TABLE turns (
    kind TEXT NOT NULL, person TEXT NOT NULL, start BIGINT NOT NULL, PRIMARY KEY (kind, person)
);
CREATE TABLE listed (person TEXT PRIMARY KEY, ids TEXT NOT NULL);
CREATE TABLE link_keys (person TEXT PRIMARY KEY, secret TEXT NOT NULL, used_at BIGINT NOT NULL)
"""
MIGRATIONS = [statements(_FIRST_TABLES)]


class Round(NamedTuple):
    start: int
    seconds: int

    @classmethod
    def latest(cls, hour: int, weekday: int | None = None) -> "Round":
        """Daily at that local hour, or weekly if there is a weekday, of which Monday is 0."""
        now, days = datetime.now(), 1 if weekday is None else 7
        start = now.replace(hour=hour, minute=0, second=0, microsecond=0)
        start -= timedelta(0 if weekday is None else now.weekday() - weekday)
        return cls(int((start - timedelta(days * (start > now))).timestamp()), days * DAY_SECONDS)

    def is_served_by(self, start: int) -> bool:
        """Whether a round begun at `start` is this one, in any time zone. A wrong clock's is far ahead."""
        return -2 * self.seconds < self.start - start < _LEAST_SHARE * self.seconds


class Mailings:
    def __init__(self, database: Database) -> None:
        self.database = database

    @contextlib.contextmanager
    def turn(self, kind: str, person: str, due: Round) -> Iterator[bool]:
        """Whether the caller is to send the notice. A failure frees the turn only if a retry is safe."""
        key, where = [kind, person], "WHERE kind = ? AND person = ?"
        with self.database.writing():
            earlier = self.database.query(f"SELECT start FROM turns {where}", key)
            if is_ours := not (earlier and due.is_served_by(earlier[0][0])):
                self.database.query(f"DELETE FROM turns {where}", key)
                self.database.query("INSERT INTO turns VALUES (?, ?, ?)", [*key, due.start])
        try:
            yield is_ours
        except (MailguardError, OSError) as error:
            if is_ours and (not isinstance(error, NoticeError) or error.is_worth_retrying):
                with self.database.writing():
                    self.database.query(f"DELETE FROM turns {where}", key)
            raise


@contextlib.contextmanager
def open_mailings(config: Config, create: bool = True) -> Iterator[Mailings]:
    """Raises NoStoreError if there are none and `create` is not set."""
    with open_migrated(config, "mailings", MIGRATIONS, create) as database:
        yield Mailings(database)


def every_round(
    stop: threading.Event, latest: Callable[[], Round], send: Callable[[Round], object], complaint: str
) -> None:
    """For a housekeeper's job: calls `send` in each round, until it returns without an error."""
    done = None

    def send_if_due() -> None:
        nonlocal done
        if (due := latest()) != done:
            send(due)
            done = due

    repeat({f"{complaint}: %s": send_if_due}, stop, _PAUSE_SECONDS, _RETRY_SECONDS)

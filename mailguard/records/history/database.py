"""Reading and writing the history's database."""

import contextlib
import operator
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from itertools import accumulate, chain
from typing import Any, cast

from mailguard.config import Config
from mailguard.core.clock import Horizon
from mailguard.core.errors import MailguardError
from mailguard.core.safetext import printable
from mailguard.core.verdict import CheckResult
from mailguard.message.features.passages import Passage
from mailguard.records.history.disclosure import lessons_for_tenant, results_for_tenant
from mailguard.records.history.entry import TURNED_AWAY, CheckSummary, Entry, Fate, Taught
from mailguard.records.history.kept import Kept
from mailguard.records.history.lessons import judged_as, lessons_of
from mailguard.records.history.query import CHOICES as CHOICES
from mailguard.records.history.query import COMPARED as COMPARED
from mailguard.records.history.query import EVERY_ENTRY, Condition, conditions
from mailguard.records.history.query import BadQueryError as BadQueryError
from mailguard.records.history.query import Query as Query
from mailguard.records.history.query import milliseconds as milliseconds
from mailguard.records.history.results import results_in
from mailguard.records.history.schema import MIGRATIONS, TABLES
from mailguard.records.history.tenants_part import TenantsPart
from mailguard.store.db.database import Database, NoStoreError, Row, placeholders
from mailguard.store.db.opening import open_migrated
from mailguard.store.db.sqlite import DiskFullError, SqliteDatabase
from mailguard.store.lessons import chunks

_SHOWN = TABLES["verdicts"].partition(", unscored_digest")[0]
_SHOWN_OF_FATES = TABLES["fates"].partition(", home")[0]
_ROWS_A_STATEMENT = 50
_ROWS_A_PAGE = 5000
_PAGES_IN_A_TENANTS = 40
_REMOVED_AT_ONCE = 900
_MOST_TURNED_AWAY, _TURNED_AWAY_SHARE = 10_000, 0.05


class NotFoundError(MailguardError):
    """There is no message with that id."""


@contextlib.contextmanager
def open_history(config: Config, create: bool = False, tenant: str = "") -> Iterator["History"]:
    """With a `tenant`, only their part. Raises NoStoreError if there is none and `create` is not set."""
    with contextlib.ExitStack() as stack:
        try:
            database = stack.enter_context(open_migrated(config, "history", MIGRATIONS, create))
        except NoStoreError:
            why = "no mail has been recorded yet" if config.history.enabled else "history.enabled is false"
            raise NoStoreError(f"there is no history for {config.state_dir}: {why}") from None
        yield History(database, config, tenant)


class History:
    def __init__(self, database: Database, config: Config, tenant: str = "") -> None:
        self.database = cast(Database, TenantsPart(database, config.tenancy, tenant)) if tenant else database
        self.config, self.tenant = config, tenant
        self.whole = database
        """Every tenant's entries, with their indexes. Only to narrow down what `database` is then asked."""

    def page_size(self, usual: int) -> int:
        """A tenant's entries are sorted anew for each page, so its pages are long."""
        return usual * _PAGES_IN_A_TENANTS if self.tenant else usual

    def results(self, grounds: str) -> list[CheckResult]:
        results = results_in(grounds)
        return (
            results_for_tenant(results, self.config.tenancy, self.tenant, grounds) if self.tenant else results
        )

    def lessons(self, digests: Collection[bytes]) -> dict[bytes, list[Taught]]:
        found = lessons_of(self.config, digests)
        if not self.tenant:
            return found
        return {
            digest: lessons_for_tenant(some, self.config.tenancy, self.tenant)
            for digest, some in found.items()
        }

    def add(self, **tables: Sequence[Row]) -> None:
        with self.database.writing():
            for table, rows in tables.items():
                # Each statement has this thread compete with mail for the interpreter, so there are few.
                for some in chunks(rows, _ROWS_A_STATEMENT):
                    values = ", ".join([f"({placeholders(some[0])})"] * len(some))
                    sql = f"INSERT INTO {table} ({TABLES[table]}) VALUES {values} ON CONFLICT DO NOTHING"
                    self.database.query(sql, list(chain.from_iterable(some)))

    def search(self, query: Query) -> list[Entry]:
        """Newest first."""
        if query.undecided or query.untaught:
            sql = f"SELECT {_SHOWN} FROM verdicts WHERE id = ?"
            ids = self._unjudged(query)
            ids = ids[-query.limit :] if query.after else ids[: query.limit]
            return self._entries([row for mail_id in ids for row in self.database.query(sql, [mail_id])])
        where, values = conditions(query, self.config, self.database)
        order = "seen_at, id" if query.after else "seen_at DESC, id DESC"
        sql = f"SELECT {_SHOWN} FROM verdicts WHERE {where} ORDER BY {order} LIMIT ?"
        rows = self.database.query(sql, [*values, query.limit])
        return self._entries(rows[::-1] if query.after else rows)

    def search_and_count(self, query: Query, most: int) -> tuple[list[Entry], int]:
        """A page, and how many entries all pages have, up to `most`. One pass over them gives both."""
        where, values = conditions(replace(query, before="", after=""), self.config, self.database)
        sql = f"SELECT id FROM verdicts WHERE {where} ORDER BY seen_at DESC, id DESC LIMIT ?"
        ids = [mail_id for (mail_id,) in self.database.query(sql, [*values, most])]
        if query.before or query.after:
            return self.search(query), len(ids)
        shown = ids[: query.limit]
        sql = f"SELECT {_SHOWN} FROM verdicts WHERE id IN ({placeholders(shown)})"
        rows = self.database.query(f"{sql} ORDER BY seen_at DESC, id DESC", shown) if shown else []
        return self._entries(rows), len(ids)

    def count(self, query: Query) -> int:
        if query.undecided or query.untaught:
            return len(self._unjudged(query))
        where, values = conditions(query, self.config, self.database)
        return int(self.database.query(f"SELECT count(*) FROM verdicts WHERE {where}", values)[0][0])

    def first_seen(self) -> float | None:
        """The time of the oldest entry."""
        oldest = self.database.query("SELECT min(seen_at) FROM verdicts")[0][0]
        return None if oldest is None else oldest / 1000

    def entry(self, mail_id: str) -> Entry:
        if rows := self.database.query(f"SELECT {_SHOWN} FROM verdicts WHERE id = ?", [printable(mail_id)]):
            return self._entries(rows)[0]
        raise NotFoundError(f"no message with the id {printable(mail_id, 40)} is in the history")

    def text(self, mail_id: str) -> tuple[bytes, list[Passage], bytes]:
        """The digest, passages and packed weights. All are empty for mail that was not scored."""
        sql = "SELECT digest, kept, weights FROM verdicts JOIN verdict_texts USING (id) WHERE id = ?"
        rows = self.database.query(sql, [printable(mail_id)])
        return (rows[0][0], Kept.unpack(rows[0][1]).passages, rows[0][2]) if rows else (b"", [], b"")

    def grounds(self, mail_id: str) -> tuple[str, str, Kept]:
        """What all attempts to deliver the message are known by, its packed grounds, and its content."""
        sql = (
            "SELECT digest, unscored_digest, grounds, kept FROM verdicts LEFT JOIN verdict_texts USING (id) "
            "WHERE id = ?"
        )
        [(digest, unscored_digest, grounds, kept)] = self.database.query(sql, [mail_id]) or [
            (b"", "", "", b"")
        ]
        return digest.hex() or unscored_digest or mail_id, grounds, Kept.unpack(kept or b"")

    def features(self, mail_id: str) -> int:
        """The version that chose the passages of a message that has some."""
        return int(self.database.query("SELECT features FROM verdict_texts WHERE id = ?", [mail_id])[0][0])

    def scan(self, columns: str, since: float = 0, only: Condition = EVERY_ENTRY) -> Iterator[Row]:
        """(seen_at, id, *columns) of each entry, oldest first, a page in memory at a time."""
        most = self.page_size(_ROWS_A_PAGE)
        sql = (
            f"SELECT seen_at, id, {columns} FROM verdicts WHERE (seen_at, id) > (?, ?) AND {only[0]} "
            f"ORDER BY seen_at, id LIMIT {most}"
        )
        last: Sequence[object] = (milliseconds(since), "")
        while rows := self.database.query(sql, [*last, *only[1]]):
            yield from rows
            if len(rows) < most:
                return
            last = rows[-1][:2]

    def expire(self, horizon: Horizon, max_bytes: int) -> None:
        turned_away = self._trim_turned_away(max_bytes * _TURNED_AWAY_SHARE)
        total = int(self.database.query("SELECT coalesce(sum(size), 0) FROM verdicts")[0][0])
        total -= sum(turned_away.values())
        doomed, left = [], total
        for seen_at, mail_id, size in self.scan("size"):
            if left > max_bytes or horizon.is_past(seen_at / 1000):
                doomed.append(mail_id)
                left -= 0 if mail_id in turned_away else size
            elif seen_at >= milliseconds(horizon.before):
                break
        self.remove(doomed)
        # After a smaller loss, new entries soon fill the room.
        is_hollow = isinstance(self.database, SqliteDatabase) and self.database.unused_share() > 0.2
        if left < 0.8 * total or is_hollow:
            self.database.reclaim_space()

    def _trim_turned_away(self, room: float) -> dict[str, int]:
        """These entries have room of their own, so they push out no other. Gives the sizes of those kept."""
        sql = f"SELECT id, size FROM verdicts WHERE rule = '{TURNED_AWAY}' ORDER BY seen_at DESC, id DESC"
        sizes = self.database.query(sql)
        fitting = sum(used <= room for used in accumulate(size for _, size in sizes[:_MOST_TURNED_AWAY]))
        self.remove([mail_id for mail_id, _ in sizes[fitting:]])
        return dict(sizes[:fitting])

    def erase(self, is_theirs: Callable[[str], bool]) -> int:
        """Remove each entry with such a sender, login or recipient. Returns how many there were."""
        doomed = [
            mail_id
            for _, mail_id, sender, login, recipients in self.scan("sender, login, recipients")
            if any(map(is_theirs, (sender, login, *recipients.split("\n"))))
        ]
        self.remove(doomed)
        self.database.reclaim_space()
        return len(doomed)

    def _entries(self, rows: list[Row]) -> list[Entry]:
        fates: dict[str, list[Fate]] = {row[0]: [] for row in rows}
        for some in chunks(list(fates), 900):
            sql = f"SELECT {_SHOWN_OF_FATES} FROM fates WHERE id IN ({placeholders(some)}) ORDER BY place"
            for mail_id, _, *fate in self.database.query(sql, some):
                fates[mail_id].append(Fate(*fate))
        lessons = self.lessons([row[-1] for row in rows])
        return [_entry(row, self.results(row[-2]), fates[row[0]], lessons.get(row[-1], [])) for row in rows]

    def _unjudged(self, query: Query) -> list[str]:
        """The ids of unjudged entries, newest first. In SQLite the store is another file, so no join."""
        where, values = conditions(replace(query, before="", after=""), self.config, self.database)
        sql = f"SELECT digest, seen_at, id FROM verdicts WHERE {where} ORDER BY seen_at, id"
        latest = {row[0] or row[2]: row[1:] for row in self.database.query(sql, values)}
        lessons = self.lessons(latest)
        places = [place for digest, place in latest.items() if not judged_as(lessons.get(digest, ()))]
        for is_beyond, mail_id in ((operator.lt, query.before), (operator.gt, query.after)):
            if mail_id:
                edge = self.database.query(
                    "SELECT seen_at, id FROM verdicts WHERE id = ?", [printable(mail_id)]
                )
                places = [place for place in places if edge and is_beyond(place, edge[0])]
        return [mail_id for _, mail_id in sorted(places, reverse=True)]

    def remove(self, ids: list[str]) -> None:
        """Deleting takes room in SQLite's log, so on a tight disk it goes in smaller steps."""
        done, step = 0, _REMOVED_AT_ONCE
        while some := ids[done : done + step]:
            try:
                with self.database.writing():
                    for table in TABLES:
                        self.database.query(f"DELETE FROM {table} WHERE id IN ({placeholders(some)})", some)
                done += len(some)
            except DiskFullError:
                if step == 1:
                    raise
                step = max(len(some) // 4, 1)
            if step < _REMOVED_AT_ONCE:
                self.database.reclaim_space()


def count_entries(database: Database) -> int:
    """How many entries a copy of the history has."""
    return int(database.query("SELECT count(*) FROM verdicts")[0][0])


def _entry(row: Row, results: list[CheckResult], fates: list[Fate], lessons: list[Taught]) -> Entry:
    values: list[Any] = [*row[:-2], list(map(CheckSummary.of, results)), fates, lessons]
    values.insert(Entry.__struct_fields__.index("taught"), judged_as(lessons))
    values[1] = datetime.fromtimestamp(row[1] / 1000, UTC)
    values[6] = row[6].split("\n") if row[6] else []
    return Entry(*values)

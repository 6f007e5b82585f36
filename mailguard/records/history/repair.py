"""Replaces a damaged history in SQLite with all of it that can still be read."""

import contextlib
import logging
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TypeVar

from mailguard.config import Config
from mailguard.core.statedir import exclusive_lock, has_room, touch_private
from mailguard.records.history.database import open_history
from mailguard.records.history.schema import MIGRATIONS, TABLES, TABLES_OF_VERSION_5, give_homes
from mailguard.store.db.database import Database, Row, bring_up_to_date
from mailguard.store.db.sqlite import DamagedStoreError, SqliteDatabase, set_aside

log = logging.getLogger(__name__)

T = TypeVar("T")
FILE_NAME = "history.sqlite"
_DONE = "-salvaged"
_ROWS_AT_ONCE = 256
# Past so many unreadable rows in a row, the search for the next readable one takes ever longer steps.
_SINGLE_STEPS = 256


def despite_damage(config: Config, work: Callable[[], T], then: Callable[[], None] = lambda: None) -> T:
    """If the work meets damage, it is done again on a new history, which `then` may fill first."""
    try:
        return work()
    except DamagedStoreError:
        with exclusive_lock(config.state_dir / "history-repair.lock"):
            try:
                # Another process may have replaced it by now.
                return work()
            except DamagedStoreError as error:
                log.error("%s; setting it aside and starting a new history", error)
                set_aside(config.state_dir / FILE_NAME)
        then()
        return work()


def salvage(config: Config) -> None:
    """Take what can be read from each copy that was set aside, once."""
    for path in config.state_dir.glob(f"{FILE_NAME}.damaged-*[0-9]"):
        with exclusive_lock(config.state_dir / "history-salvage.lock"):
            if path.exists() and not (done := Path(f"{path}{_DONE}")).exists():
                log.warning("%s: %d entries were saved from it", path, _salvage(config, path))
                touch_private(done)


def _salvage(config: Config, path: Path) -> int:
    """The newest first, for as long as the disk has room."""
    saved = 0
    with (
        open_history(config, create=True) as history,
        contextlib.closing(SqliteDatabase(path, create=False)) as damaged,
    ):
        try:
            if not (version := damaged.schema_version()):
                return 0
            bring_up_to_date(damaged, MIGRATIONS[:5] if version <= 5 else MIGRATIONS, create=False)
        except DamagedStoreError:
            return 0
        tables = dict(TABLES_OF_VERSION_5 if version <= 5 else TABLES)
        for verdicts in _readable_verdicts(damaged, tables.pop("verdicts")):
            if not has_room(config.state_dir):
                break
            ids = [row[0] for row in verdicts]
            history.add(
                verdicts=verdicts,
                **{name: _readable(damaged, name, columns, ids) for name, columns in tables.items()},
            )
            saved += len(verdicts)
        with history.database.writing():
            give_homes(history.database)
    return saved


def _readable_verdicts(damaged: Database, columns: str) -> Iterator[list[Row]]:
    sql = f"SELECT rowid, {columns} FROM verdicts WHERE rowid <= ? ORDER BY rowid DESC LIMIT ?"
    top, limit, misses = _last_rowid(damaged), _ROWS_AT_ONCE, 0
    while top > 0:
        try:
            if not (rows := damaged.query(sql, [top, limit])):
                return
        except DamagedStoreError:
            if limit == 1:
                misses += 1
                top -= max(misses - _SINGLE_STEPS, 1)
            limit = max(limit // 2, 1)
            continue
        yield [row[1:] for row in rows]
        top, limit, misses = min(rows[-1][0], top) - 1, min(2 * limit, _ROWS_AT_ONCE), 0


def _last_rowid(damaged: Database) -> int:
    """The table and each index can tell, and one page belongs to only one of them."""
    for way in ("NOT INDEXED", "INDEXED BY verdicts_by_time"):
        with contextlib.suppress(DamagedStoreError):
            return int(damaged.query(f"SELECT coalesce(max(rowid), 0) FROM verdicts {way}")[0][0])
    return 0


def _readable(damaged: Database, table: str, columns: str, ids: list[str]) -> list[Row]:
    rows = []
    for mail_id in ids:
        with contextlib.suppress(DamagedStoreError):
            rows += damaged.query(f"SELECT {columns} FROM {table} WHERE id = ?", [mail_id])
    return rows

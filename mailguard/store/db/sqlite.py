"""The default database: one SQLite file in the state directory."""

import contextlib
import sqlite3
import time
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from mailguard.core.statedir import exclusive_lock, make_private_dir, touch_private
from mailguard.store.db.database import NoStoreError, Row, StoreError

# Our own writers queue on a lock file for as long as it takes. This is the patience for other programs.
_BUSY_SECONDS = 15
_PAGES_AT_ONCE = 256


class DamagedStoreError(StoreError):
    """The file is not a sound SQLite database."""

    def __init__(self, location: str, finding: str) -> None:
        super().__init__(f"{location}: {finding}")
        self.location = location


class DiskFullError(StoreError):
    """There is no room for a change."""


class SqliteDatabase:
    def __init__(self, path: Path, create: bool) -> None:
        if path.is_symlink():
            raise StoreError(f"{path}: is a symbolic link; point state_dir at the real place instead")
        if create:
            make_private_dir(path.parent)
            touch_private(path)
        elif not path.exists():
            raise NoStoreError(f"{path}: nothing has been learned here yet")
        self._connect(path, "mode=rw")

    @classmethod
    def unchanging(cls, path: Path) -> "SqliteDatabase":
        """For reading a file that nobody writes. It needs no lock, and no room beside it."""
        (database := cls.__new__(cls))._connect(path, "mode=ro&immutable=1")
        return database

    @classmethod
    def in_memory(cls) -> "SqliteDatabase":
        (database := cls.__new__(cls))._connect(Path("memory"), "mode=memory")
        return database

    def _connect(self, path: Path, options: str) -> None:
        self.location, self._lock_path = str(path), path.with_suffix(".lock")
        self.column_types = {"id": "INTEGER", "blob": "BLOB"}
        self._changes_before = 0
        with self._errors():
            uri = f"{path.absolute().as_uri()}?{options}"
            self._connection = sqlite3.connect(uri, uri=True, timeout=_BUSY_SECONDS, isolation_level=None)

    def query(self, sql: str, parameters: Sequence[object] = ()) -> list[Row]:
        with self._errors():
            return self._connection.execute(sql, parameters).fetchall()

    def execute_many(self, sql: str, rows: Iterable[Sequence[object]]) -> None:
        with self._errors():
            self._connection.executemany(sql, rows)

    def insert(self, table: str, columns: str, rows: Iterable[Sequence[object]]) -> None:
        marks = ", ".join("?" for _ in columns.split(","))
        self.execute_many(f"INSERT INTO {table} ({columns}) VALUES ({marks})", rows)

    @contextlib.contextmanager
    def reading(self) -> Iterator[None]:
        with contextlib.nullcontext() if self._connection.in_transaction else self._transaction("BEGIN"):
            yield

    @contextlib.contextmanager
    def writing(self) -> Iterator[None]:
        with exclusive_lock(self._lock_path):
            # The first two take effect on a new file only.
            for setting in ("page_size = 16384", "auto_vacuum = INCREMENTAL", "journal_mode = WAL"):
                self.query(f"PRAGMA {setting}")
            for setting in ("synchronous = FULL", "secure_delete = ON", "journal_size_limit = 16777216"):
                self.query(f"PRAGMA {setting}")
            with self._transaction("BEGIN IMMEDIATE"):
                self._changes_before = self._connection.total_changes
                yield

    def has_written(self) -> bool:
        return self._connection.total_changes != self._changes_before

    def schema_version(self) -> int:
        return int(self.query("PRAGMA user_version")[0][0])

    def set_schema_version(self, version: int) -> None:
        self.query(f"PRAGMA user_version = {version:d}")

    def check_integrity(self) -> None:
        if (finding := self.query("PRAGMA integrity_check(1)")[0][0]) != "ok":
            raise DamagedStoreError(self.location, " ".join(finding.split()))

    def reclaim_space(self) -> None:
        """In steps, since each page that is moved goes through the log, and other writers want a turn."""
        left, step = self._pragma("freelist_count"), _PAGES_AT_ONCE
        # While a long read keeps the log from being emptied, further steps would only fill it.
        while self._empty_log() and left > 0:
            try:
                with self._errors(), exclusive_lock(self._lock_path):
                    self._connection.executescript(f"PRAGMA incremental_vacuum({step})")
                left -= step
            except DiskFullError:
                if step == 1:
                    raise
                step //= 4

    def unused_share(self) -> float:
        return self._pragma("freelist_count") / self._pragma("page_count")

    def _empty_log(self) -> bool:
        with exclusive_lock(self._lock_path):
            return not self._pragma("wal_checkpoint(TRUNCATE)")

    def _pragma(self, name: str) -> int:
        return int(self.query(f"PRAGMA {name}")[0][0])

    def close(self) -> None:
        self._connection.close()

    @contextlib.contextmanager
    def _transaction(self, begin: str) -> Iterator[None]:
        self.query(begin)
        try:
            yield
            self.query("COMMIT")
        finally:
            with contextlib.suppress(sqlite3.Error):
                self._connection.rollback()

    @contextlib.contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            if getattr(error, "sqlite_errorcode", 0) == sqlite3.SQLITE_FULL:
                raise DiskFullError(f"{self.location}: {error}") from None
            damaged = type(error) is sqlite3.DatabaseError
            if damaged:
                raise DamagedStoreError(self.location, str(error)) from None
            raise StoreError(f"{self.location}: {error}") from None


def set_aside(path: Path) -> None:
    """Rename a damaged database, with its log, so that a new one can take its place."""
    name = f"{path.name}.damaged-{time.strftime('%Y%m%d-%H%M%S')}"
    for ending in ("", "-wal", "-shm"):
        with contextlib.suppress(FileNotFoundError):
            path.with_name(path.name + ending).rename(path.with_name(name + ending))

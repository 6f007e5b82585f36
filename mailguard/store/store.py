"""The store: lessons, and the word counts that are their sum, changed in one transaction."""

import contextlib
from collections.abc import Iterator
from contextlib import AbstractContextManager
from pathlib import Path

from mailguard.config import Config
from mailguard.store.db.database import Database, bring_up_to_date
from mailguard.store.db.opening import open_database
from mailguard.store.db.sqlite import SqliteDatabase
from mailguard.store.embeddings import Embeddings
from mailguard.store.lessons import Lessons
from mailguard.store.schema import MIGRATIONS
from mailguard.store.senders import update_records
from mailguard.store.spellings import Spellings
from mailguard.store.words import Words, new_stamp

FILE_NAME = "store.sqlite"


class Store:
    def __init__(self, database: Database) -> None:
        self.database = database
        self.location = database.location
        self.lessons, self.words, self.spellings = Lessons(database), Words(database), Spellings(database)
        self.embeddings = Embeddings(database)

    @property
    def identity(self) -> str:
        """Tells this store from one that replaces it. Empty until the first change."""
        return self._meta("identity")

    @property
    def site(self) -> str:
        """The first identity that it had, which its copies and backups keep."""
        return self._meta("site") or self.identity

    def drop_identity(self) -> None:
        """Inside `changing`, which gives it a new one."""
        self._set_meta("site", self.site)
        self._set_meta("identity", "")

    @property
    def stamp(self) -> str:
        """Changes with every transaction that changes anything."""
        return self._meta("stamp")

    @property
    def is_mended(self) -> bool:
        """False while lessons may hold tokens that are no evidence any more."""
        return not self._meta("unmended")

    def mark_mended(self, is_mended: bool) -> None:
        self._set_meta("unmended", "" if is_mended else "yes")

    @contextlib.contextmanager
    def changing(self) -> Iterator[None]:
        with self.database.writing():
            yield
            update_records(self.database, self.lessons)
            if not self.identity:
                self._set_meta("identity", new_stamp())
            if self.database.has_written():
                self._set_meta("stamp", new_stamp())

    def _meta(self, name: str) -> str:
        rows = self.database.query("SELECT value FROM meta WHERE name = ?", [name])
        return str(rows[0][0]) if rows else ""

    def _set_meta(self, name: str, value: str) -> None:
        sql = "INSERT INTO meta VALUES (?, ?) ON CONFLICT (name) DO UPDATE SET value = excluded.value"
        self.database.query(sql, [name, value])


def open_store(config: Config, create: bool = False) -> AbstractContextManager[Store]:
    """Raises NoStoreError if there is none and `create` is not set."""
    return _as_store(open_database(config, "store", create), create)


def open_file(path: Path, create: bool = False) -> AbstractContextManager[Store]:
    return _as_store(SqliteDatabase(path, create), create)


@contextlib.contextmanager
def _as_store(database: Database, create: bool) -> Iterator[Store]:
    with contextlib.closing(database):
        bring_up_to_date(database, MIGRATIONS, create)
        yield Store(database)


def store_location(config: Config) -> str:
    return str(config.store.url or config.state_dir / FILE_NAME)

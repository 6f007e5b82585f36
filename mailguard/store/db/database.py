"""What mailguard needs from a database, and how one is brought up to the current format."""

import zlib
from collections.abc import Callable, Iterable, Sequence, Sized
from contextlib import AbstractContextManager
from typing import Any, Protocol

from mailguard.core.errors import MailguardError

Row = tuple[Any, ...]


class StoreError(MailguardError):
    """The store cannot be used now: it is missing, locked, damaged or out of reach."""


class NoStoreError(StoreError):
    """Nothing has been learned yet, or the store was deleted."""


class UnreachableError(StoreError):
    """The database server is down, cut off, or does not let us in."""


class PoolFullError(UnreachableError):
    """A pooler let us in, and has no connection to the server for us."""


def checksum(*blobs: bytes) -> int:
    """Stored beside what scores are made of, as a database does not notice changed bits in a value."""
    total = 0
    for blob in blobs:
        total = zlib.crc32(blob, total)
    return total


class Database(Protocol):
    """SQL is written once, with `?` for parameters. Every failure is raised as a StoreError."""

    location: str
    """Where it is, fit to show: no password."""
    column_types: dict[str, str]
    """This database's words for the `{id}` and `{blob}` in the schema."""

    def query(self, sql: str, parameters: Sequence[object] = ()) -> list[Row]: ...

    def execute_many(self, sql: str, rows: Iterable[Sequence[object]]) -> None: ...

    def insert(self, table: str, columns: str, rows: Iterable[Sequence[object]]) -> None: ...

    def reading(self) -> AbstractContextManager[None]:
        """One unchanging view of the data. Inside `writing` it does nothing."""

    def writing(self) -> AbstractContextManager[None]:
        """A durable transaction. Writers take turns."""

    def has_written(self) -> bool:
        """Inside `writing`, whether any row has changed so far."""

    def schema_version(self) -> int:
        """0 for an empty database."""

    def set_schema_version(self, version: int) -> None: ...

    def check_integrity(self) -> None:
        """Look for damage below the level of rows."""

    def reclaim_space(self) -> None:
        """Give back the room of deleted rows, wiping them where that can be done. Not in a transaction."""

    def close(self) -> None: ...


Migration = Callable[[Database], None]
"""Item n of a list of these takes a database from version n to n + 1. Released items never change."""


def statements(script: str) -> Migration:
    """A step made of SQL, in which `{id}` and `{blob}` stand for the database's own column types."""

    def migrate(database: Database) -> None:
        for statement in script.format(**database.column_types).split(";"):
            database.query(statement)

    return migrate


def bring_up_to_date(database: Database, steps: Sequence[Migration], create: bool) -> None:
    """Run the missing steps, all or none of them."""
    version = _usable_version(database, steps)
    if version == 0 and not create:
        raise NoStoreError(f"{database.location}: nothing has been learned here yet")
    if version < len(steps):
        with database.writing():
            # Another process may have got here first.
            for migrate in steps[_usable_version(database, steps) :]:
                migrate(database)
            database.set_schema_version(len(steps))


def _usable_version(database: Database, steps: Sequence[Migration]) -> int:
    version = database.schema_version()
    if version > len(steps):
        raise MailguardError(
            f"{database.location}: this store has format version {version}, from a newer mailguard; "
            f"this one reads up to version {len(steps)}. It was left untouched."
        )
    return version


def placeholders(values: Sized) -> str:
    return ", ".join("?" * len(values))

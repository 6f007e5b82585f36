"""What the store needs from a database."""

import zlib
from collections.abc import Iterable, Sequence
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

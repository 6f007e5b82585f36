"""The database that several hosts share. Each of a site's databases is a schema in it."""

import contextlib
import functools
import itertools
import re
import zlib
from collections.abc import Iterable, Iterator, Sequence

import psycopg

from mailguard.config.store import StoreSettings
from mailguard.core.errors import MailguardError
from mailguard.core.passwords import read_password
from mailguard.core.safetext import printable
from mailguard.store.db.database import NoStoreError, PoolFullError, Row, StoreError, UnreachableError
from mailguard.store.db.postgres_link import QueuedError, WatchedConnection

# SQLite's meaning of these types. With the C collation, order does not depend on the database's locale.
_TYPES = {"TEXT": 'TEXT COLLATE "C"', "INTEGER": "BIGINT", "REAL": "DOUBLE PRECISION"}
_HAS_WRITTEN = "txid_current_if_assigned() IS NOT NULL"
_TABLES = "SELECT tablename FROM pg_tables WHERE schemaname = ?"


class PostgresDatabase:
    """After a lost connection, the next use outside a transaction connects again."""

    def __init__(self, settings: StoreSettings, name: str) -> None:
        assert settings.url
        self.location, self._schema = str(settings.url), f"mailguard_{name}"
        self.column_types = {"id": "BIGINT", "blob": "BYTEA"}
        self._settings, self._in_transaction = dict(settings.url.settings), False
        if settings.password_file or settings.password_credential:
            try:
                password = read_password(settings.password_file, settings.password_credential)
            except MailguardError as error:
                raise UnreachableError(f"{self.location}: no password: {error}") from None
            self._settings["password"] = password
        self._link: WatchedConnection | None = None

    def open(self, create: bool) -> "PostgresDatabase":
        try:
            if not self._exists():
                if not create:
                    raise NoStoreError(f"{self.location}: nothing has been learned here yet")
                self._create()
        except BaseException:
            self.close()
            raise
        return self

    def shares_sessions(self) -> bool:
        """Whether a pooler moves clients between the server's sessions, as in transaction mode."""
        with self._linked() as link:
            if not link.is_pooled:
                return False
            with contextlib.closing(WatchedConnection.open(self._settings)) as second:
                ask = "SELECT pg_backend_pid()"
                ours, theirs = (
                    {session.execute(ask).fetchall()[0] for _ in range(3)} for session in (link, second)
                )
        return len(ours) > 1 or len(theirs) > 1 or ours == theirs

    def query(self, sql: str, parameters: Sequence[object] = ()) -> list[Row]:
        with self._linked() as link:
            cursor = link.execute(_translated(sql), parameters, binary=True)
            return [] if cursor.rownumber is None else cursor.fetchall()

    def execute_many(self, sql: str, rows: Iterable[Sequence[object]]) -> None:
        if rows := list(rows):
            with self._linked() as link:
                link.cursor().executemany(_translated(sql), rows)

    def insert(self, table: str, columns: str, rows: Iterable[Sequence[object]]) -> None:
        if rows := list(rows):
            with self._linked() as link, link.cursor().copy(f"COPY {table} ({columns}) FROM STDIN") as copy:
                for row in rows:
                    copy.write_row(row)

    @contextlib.contextmanager
    def reading(self) -> Iterator[None]:
        begin = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY"
        with contextlib.nullcontext() if self._in_transaction else self._transaction(begin, "COMMIT"):
            yield

    def writing(self) -> contextlib.AbstractContextManager[None]:
        # A stricter level would fix the view before the lock is won, and miss the last writer's work.
        # The time limit takes the lock back from a process that was suspended while it held it.
        begin = (
            "BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL idle_in_transaction_session_timeout = '10min'; "
            f"SELECT pg_advisory_xact_lock({zlib.crc32(self._schema.encode())})"
        )
        return self._transaction(
            begin, f"SELECT pg_notify('{self._schema}', '') WHERE {_HAS_WRITTEN}; COMMIT"
        )

    def has_written(self) -> bool:
        return bool(self.query(f"SELECT {_HAS_WRITTEN}")[0][0])

    def listen(self) -> None:
        self._run(f"LISTEN {self._schema}")

    def heard_of_change(self, seconds: float) -> bool:
        """After `listen`, wait that long at most for any host's next write."""
        with self._linked() as link:
            return bool(list(link.notifies(timeout=seconds, stop_after=1)))

    def schema_version(self) -> int:
        return int(self.query(f"SELECT coalesce(max(version), 0) FROM {self._schema}.format")[0][0])

    def set_schema_version(self, version: int) -> None:
        self._run(f"DELETE FROM format; INSERT INTO format VALUES ({version:d})")

    def check_integrity(self) -> None:
        """The server checks each page as it is read. More than that takes a superuser."""

    def reclaim_space(self) -> None:
        # FULL would shut out every host's reads. This frees the room for new rows, without wiping it.
        tables = ", ".join(f'"{name}"' for (name,) in self.query(_TABLES, [self._schema]))
        self._run(f"VACUUM (SKIP_LOCKED) {tables}")

    def close(self) -> None:
        if self._link:
            self._link.close()

    def _exists(self) -> bool:
        return ("format",) in self.query(_TABLES, [self._schema])

    def _create(self) -> None:
        sql = "SELECT name, pg_encoding_max_length(pg_char_to_encoding(name)) FROM getdatabaseencoding() name"
        [(encoding, width)] = self.query(sql)
        if width > 1 and encoding != "UTF8":
            raise StoreError(f"{self.location}: its encoding is {encoding}; create it with ENCODING 'UTF8'")
        with self.writing():
            if not self.query("SELECT 1 FROM pg_namespace WHERE nspname = ?", [self._schema]):
                self._run(f"CREATE SCHEMA {self._schema}")
            if not self._exists():
                self._run(f"CREATE TABLE {self._schema}.format (version INTEGER NOT NULL)")

    def _run(self, script: str) -> None:
        with self._linked() as link:
            link.execute(script)

    @contextlib.contextmanager
    def _transaction(self, begin: str, commit: str) -> Iterator[None]:
        try:
            self._run(begin)
            self._in_transaction = True
            yield
            self._run(commit)
        except BaseException:
            if self._link:
                try:
                    self._link.rollback()
                except psycopg.Error:
                    self.close()
            raise
        finally:
            self._in_transaction = False

    @contextlib.contextmanager
    def _linked(self) -> Iterator[WatchedConnection]:
        try:
            if not self._link or (self._link.closed and not self._in_transaction):
                self._link = WatchedConnection.open(self._settings)
                self._link.execute(f"SET search_path = {self._schema}")
            yield self._link
        except QueuedError as error:
            raise PoolFullError(f"{self.location}: {error}") from None
        except psycopg.Error as error:
            # The details of a statement's error can quote rows, and so mail.
            cause = printable(" ".join((error.diag.message_primary or str(error)).split()))
            if self._link and not self._link.closed:
                raise StoreError(f"{self.location}: {cause}") from None
            raise UnreachableError(f"{self.location}: cannot be reached: {cause}") from None


@functools.lru_cache(256)
def _translated(sql: str) -> bytes:
    if re.match(r"\s*(CREATE|ALTER) TABLE", sql):
        sql = re.sub(rf"\b({'|'.join(_TYPES)})\b", lambda found: _TYPES[found[0]], sql)
    numbers = itertools.count(1)
    return re.sub(r"('[^']*')|\?", lambda found: found[1] or f"${next(numbers)}", sql).encode()

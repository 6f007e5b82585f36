"""A connection to PostgreSQL that gives up within seconds on a server that has gone silent."""

import contextlib
import time
from collections.abc import Mapping
from typing import Any, TypeVar

import psycopg
from psycopg.abc import Buffer, PQGen
from psycopg.adapt import Dumper, Loader
from psycopg.pq import Format
from psycopg.types.numeric import NumericBinaryLoader

from mailguard.store.db.database import Row

T = TypeVar("T")

_SILENCE_SECONDS = 2
# A pooler lets a client in at once, and queues its first statement until it has a connection to spare.
_QUEUE_SECONDS = 15
# While its pool is full, nobody can ask whether the server behind it is still at work.
_UNCONFIRMED_SECONDS = 300
_CLIENT_DEFAULTS = {
    "application_name": "mailguard",
    "connect_timeout": "3",
    "keepalives_idle": "4",
    "keepalives_interval": "2",
    "keepalives_count": "3",
    "tcp_user_timeout": "10000",
}
# The server's own keepalives free the write lock of a host that is cut off while it holds it.
_SESSION = """
SELECT pg_backend_pid(); SET jit = off; SET statement_timeout = '1h'; SET tcp_user_timeout = '30s';
SET tcp_keepalives_idle = 10; SET tcp_keepalives_interval = 5; SET tcp_keepalives_count = 4
"""
_AT_WORK = """
SELECT 1 FROM pg_stat_activity
WHERE pid = $1 AND state IN ('active', 'disabled') AND wait_event_type IS DISTINCT FROM 'Client'
"""


class SilenceError(psycopg.OperationalError):
    """The server, or the way to it, is gone without a word."""


class QueuedError(SilenceError):
    """The login was answered, and the first statement is not."""

    def __init__(self) -> None:
        super().__init__("the pooler has no connection for us: its pool is full, or its server is silent")


class WatchedConnection(psycopg.Connection[Row]):
    """TCP's limits miss a frozen server, whose kernel still answers, and a deadline would end honest work.

    So when an answer is late, a second connection asks whether the server is still working on it.
    """

    _settings: Mapping[str, str]
    _server_pid = 0
    _queue_seconds: float = _SILENCE_SECONDS

    @classmethod
    def open(cls, settings: Mapping[str, str]) -> "WatchedConnection":
        link = cls._bare(settings)
        link._queue_seconds = _QUEUE_SECONDS
        try:
            link._server_pid = link.execute(_SESSION).fetchall()[0][0]
        except BaseException:
            link.close()
            raise
        return link

    @classmethod
    def _bare(cls, settings: Mapping[str, str]) -> "WatchedConnection":
        # SQL_ASCII turns conversion off, so any text fits a database of any one-byte encoding, as UTF-8.
        options: dict[str, Any] = {**_CLIENT_DEFAULTS, **settings, "client_encoding": "SQL_ASCII"}
        try:
            # A plan that was prepared for an empty table would be kept all through a bulk load.
            link = cls.connect(
                autocommit=True, prepare_threshold=None, cursor_factory=psycopg.RawCursor, **options
            )
        except psycopg.errors.ConnectionTimeout:
            raise SilenceError("the server does not answer") from None
        link._settings = settings
        link.adapters.register_dumper(str, _TextDumper)
        link.adapters.register_loader("numeric", _SumLoader)
        for kind in ("text", "varchar", "name"):
            link.adapters.register_loader(kind, _TextLoader)
        return link

    @property
    def is_pooled(self) -> bool:
        """A pooler makes up the process id that it gives at login."""
        return self.info.backend_pid != self._server_pid

    def wait(self, gen: PQGen[T], *arguments: Any, **options: Any) -> T:
        try:
            return super().wait(self._watched(gen), *arguments, **options)
        except SilenceError:
            self.pgconn.finish()
            raise

    def _watched(self, steps: PQGen[T]) -> PQGen[T]:
        """psycopg resumes this ten times a second, with a false value if the socket has not stirred."""
        heard_at = confirmed_at = time.monotonic()
        is_given_up = False
        try:
            wanted = next(steps)
            while True:
                if ready := (yield wanted):
                    heard_at = confirmed_at = time.monotonic()
                    is_given_up = False
                elif not self._server_pid:
                    if time.monotonic() - heard_at > self._queue_seconds:
                        raise QueuedError
                elif time.monotonic() - heard_at > _SILENCE_SECONDS:
                    if is_given_up:
                        raise SilenceError("the server does not answer")
                    try:
                        # If it is not at work, the answer may be on its way, and gets one more wait.
                        is_given_up, confirmed_at = not self._may_be_at_work(), time.monotonic()
                    except QueuedError:
                        if time.monotonic() - confirmed_at > _UNCONFIRMED_SECONDS:
                            raise
                    heard_at = time.monotonic()
                wanted = steps.send(ready)
        except StopIteration as end:
            result: T = end.value
            return result

    def _may_be_at_work(self) -> bool:
        try:
            with contextlib.closing(self._bare(self._settings)) as second:
                return bool(second.execute(_AT_WORK, [self._server_pid]).fetchall())
        except SilenceError:
            raise
        except psycopg.Error:
            # A server with no connection to spare is alive, and one that is gone fails the keepalives.
            return True


class _TextDumper(Dumper):
    def dump(self, obj: str) -> bytes:
        return obj.replace("\0", "\ufffd").encode(errors="replace")


class _TextLoader(Loader):
    format = Format.BINARY

    def load(self, data: Buffer) -> str:
        return str(data, "utf-8", "replace")


class _SumLoader(NumericBinaryLoader):
    """A sum of integers is an integer, as in SQLite."""

    def load(self, data: Buffer) -> Any:
        number = super().load(data)
        return int(number) if number == int(number) else float(number)

"""Held mail in the database that several hosts share, where any of them can release it."""

import contextlib
import logging
from collections.abc import Hashable, Iterator, Sequence

import msgspec

from mailguard.config import Config
from mailguard.core.clock import Horizon
from mailguard.core.errors import MailguardError
from mailguard.records.quarantine.envelope import HeldEnvelope, moment_of, unpack
from mailguard.records.quarantine.storage import is_id, not_held, wait_for_turn
from mailguard.store.db.database import Database, Row, StoreError, bring_up_to_date, statements
from mailguard.store.db.opening import open_postgres
from mailguard.store.lessons import chunks

log = logging.getLogger(__name__)

# A message that is gone leaves its row, with no states, for a while. A host that died between copying it here
# and removing its own file would otherwise bring it back.
_FIRST_TABLE = """
CREATE TABLE held (
    id TEXT PRIMARY KEY, shared_at BIGINT NOT NULL, revision INTEGER NOT NULL, states TEXT NOT NULL,
    envelope {blob} NOT NULL, message {blob} NOT NULL
)
"""
MIGRATIONS = [statements(_FIRST_TABLE)]
_SERVERS_TIME = "extract(epoch FROM now())::bigint"


@contextlib.contextmanager
def open_shared(config: Config, create: bool = False) -> Iterator["SharedStorage"]:
    """Raises NoStoreError if nothing was ever held there and `create` is not set."""
    with contextlib.closing(open_postgres(config, "quarantine", create)) as database:
        bring_up_to_date(database, MIGRATIONS, create)
        yield SharedStorage(database)


class SharedStorage:
    def __init__(self, database: Database) -> None:
        self.database, self.location = database, database.location

    def put(self, held: HeldEnvelope, raw: bytes) -> None:
        with self.database.writing():
            self.add(held, raw)

    def add(self, held: HeldEnvelope, raw: bytes) -> bool:
        """Inside a transaction. Returns whether it was new here."""
        sql = f"INSERT INTO held VALUES (?, {_SERVERS_TIME}, 0, ?, ?, ?) ON CONFLICT DO NOTHING RETURNING 1"
        return bool(self.database.query(sql, [held.id, held.states, held.sealed(raw).packed(), raw]))

    def count(self) -> int:
        return int(self.database.query("SELECT count(*) FROM held WHERE states != ''")[0][0])

    def stamps(self) -> dict[str, Hashable]:
        return dict(self.database.query("SELECT id, revision FROM held WHERE states != ''"))

    def envelopes(self, ids: Sequence[str]) -> Iterator[HeldEnvelope]:
        sql = "SELECT id, states, envelope FROM held WHERE id = ANY(?) AND states != ''"
        for some in chunks(ids, 1000):
            for row in self.database.query(sql, [list(some)]):
                try:
                    held = self._unpack(*row)
                except MailguardError as error:
                    log.warning("%s", error)
                    continue
                yield held

    def has(self, mail_id: str) -> bool:
        sql = "SELECT 1 FROM held WHERE id = ? AND states != ''"
        return bool(is_id(mail_id) and self.database.query(sql, [mail_id]))

    def read(self, mail_id: str) -> tuple[HeldEnvelope, bytes]:
        states, envelope, raw = self.columns(mail_id, "states, envelope, message")
        return self._unpack(mail_id, states, envelope), raw

    def envelope(self, mail_id: str) -> HeldEnvelope:
        return self._unpack(mail_id, *self.columns(mail_id, "states, envelope"))

    def columns(self, mail_id: str, names: str) -> Row:
        sql = f"SELECT {names} FROM held WHERE id = ? AND states != ''"
        if is_id(mail_id) and (rows := self.database.query(sql, [mail_id])):
            return rows[0]
        raise not_held(mail_id)

    def change(self, mail_id: str, **columns: object) -> None:
        changes = ", ".join(f"{name} = ?" for name in columns)
        sql = f"UPDATE held SET {changes}, revision = revision + 1 WHERE id = ? AND states != ''"
        with self.database.writing():
            self.database.query(sql, [*columns.values(), mail_id])

    @contextlib.contextmanager
    def claim(self, mail_id: str) -> Iterator["_Claim"]:
        if not is_id(mail_id):
            raise not_held(mail_id)
        # The lock belongs to the connection, so it goes with a host that dies.
        key = [int(mail_id[-15:], 16)]
        wait_for_turn(
            lambda: self.database.query("SELECT pg_try_advisory_lock(?::bigint)", key)[0][0], mail_id
        )
        try:
            self.columns(mail_id, "id")
            yield _Claim(self, mail_id)
        finally:
            with contextlib.suppress(StoreError):
                self.database.query("SELECT pg_advisory_unlock(?::bigint)", key)

    def due(self, horizon: Horizon) -> list[str]:
        """The holding host's clock may have been wrong, so the database's must show it as old too."""
        sql = "SELECT id, shared_at FROM held WHERE states != '' AND shared_at < ? ORDER BY id"
        rows = self.database.query(sql, [int(horizon.before)])
        return [
            mail_id
            for mail_id, shared_at in rows
            if horizon.is_past(shared_at) and horizon.is_past(moment_of(mail_id))
        ]

    def tidy(self, horizon: Horizon) -> None:
        with self.database.writing():
            self.database.query("DELETE FROM held WHERE states = '' AND shared_at < ?", [int(horizon.before)])

    def _unpack(self, mail_id: str, states: str, envelope: bytes) -> HeldEnvelope:
        return msgspec.structs.replace(
            unpack(envelope, mail_id, f"{self.location}: {mail_id}"), states=states
        )


class _Claim:
    def __init__(self, storage: SharedStorage, mail_id: str) -> None:
        self._storage, self._id = storage, mail_id

    def envelope(self) -> HeldEnvelope:
        return self._storage.envelope(self._id)

    def message(self) -> bytes:
        return bytes(self._storage.columns(self._id, "message")[0])

    def save_states(self, held: HeldEnvelope) -> None:
        self._storage.change(self._id, states=held.states)

    def save_envelope(self, held: HeldEnvelope) -> None:
        self._storage.change(self._id, states=held.states, envelope=held.packed())

    def remove(self) -> None:
        self._storage.change(self._id, states="", envelope=b"", message=b"")

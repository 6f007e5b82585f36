"""What a backup holds besides the store, and its table of parts: named bytes, in pieces with checksums."""

import io
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import BinaryIO

from mailguard.console.web import secret
from mailguard.delivery import mailings
from mailguard.learning.training.autolearn import ledger
from mailguard.records.audit import log as audit
from mailguard.records.dmarc import database as dmarc
from mailguard.records.history import schema as history
from mailguard.store import operators
from mailguard.store.db.database import Database, Migration, StoreError, checksum
from mailguard.store.dkim_keys import table as dkim_keys
from mailguard.store.throttle import table as throttle

HISTORY, LEDGER, KEYS = "history", "autolearn", dkim_keys.NAME
DATABASES: dict[str, Sequence[Migration]] = {
    LEDGER: ledger.MIGRATIONS,
    HISTORY: history.MIGRATIONS,
    throttle.NAME: throttle.MIGRATIONS,
    "mailings": mailings.MIGRATIONS,
    dmarc.NAME: dmarc.MIGRATIONS,
    operators.NAME: operators.MIGRATIONS,
    audit.NAME: audit.MIGRATIONS,
    KEYS: dkim_keys.MIGRATIONS,
}
"""A test fails if the code opens a database that is not listed here."""
FILES = (secret.FILE_NAME, secret.SPENT_NAME)
BOOKMARKS = "bookmarks"
HELD = "held/"
_PIECE_BYTES = 1 << 20
_TABLE = """
CREATE TABLE backup_parts (
    name TEXT NOT NULL, place INTEGER NOT NULL, data BLOB NOT NULL, checksum INTEGER NOT NULL,
    PRIMARY KEY (name, place)
)
"""


@dataclass
class Contents:
    lessons: int = 0
    entries: int = 0
    held: int = 0
    left_out: list[str] = field(default_factory=list)
    """The cause, for each database that is too damaged to copy."""


class Parts:
    def __init__(self, database: Database) -> None:
        self._database = database

    def create(self) -> None:
        self._database.query(_TABLE)

    def add(self, name: str, file: BinaryIO) -> None:
        """An empty piece ends it, so that the loss of the last ones is noticed."""
        place, data = 0, b"-"
        while data:
            data = file.read(_PIECE_BYTES)
            row = name, place, data, checksum(f"{name} {place}".encode(), data)
            self._database.query("INSERT INTO backup_parts VALUES (?, ?, ?, ?)", row)
            place += 1

    def add_bytes(self, name: str, data: bytes) -> None:
        self.add(name, io.BytesIO(data))

    def names(self) -> list[str]:
        """None in a backup of the first release, which held only the store."""
        if not self._database.query("SELECT 1 FROM sqlite_master WHERE name = 'backup_parts'"):
            return []
        return [name for (name,) in self._database.query("SELECT DISTINCT name FROM backup_parts ORDER BY 1")]

    def pieces(self, name: str) -> Iterator[bytes]:
        sql = "SELECT CAST(data AS BLOB), checksum FROM backup_parts WHERE name = ? AND place = ?"
        place, data = 0, b"-"
        while data:
            rows = self._database.query(sql, [name, place])
            if not rows or checksum(f"{name} {place}".encode(), data := rows[0][0]) != rows[0][1]:
                raise StoreError(f"{self._database.location}: {name} is damaged")
            yield data
            place += 1

    def read(self, name: str) -> bytes:
        return b"".join(self.pieces(name))

    def verify(self) -> None:
        for name in self.names():
            for _ in self.pieces(name):
                pass

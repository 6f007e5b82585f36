"""The backup's table of everything but the store: named strings of bytes, in pieces that have checksums."""

import io
from collections.abc import Iterator
from typing import BinaryIO

from mailguard.store.db.database import Database, StoreError, checksum

HELD = "held/"
_PIECE_BYTES = 1 << 20
_TABLE = """
CREATE TABLE backup_parts (
    name TEXT NOT NULL, place INTEGER NOT NULL, data BLOB NOT NULL, checksum INTEGER NOT NULL,
    PRIMARY KEY (name, place)
)
"""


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

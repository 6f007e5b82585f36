"""Lessons' embeddings. A lesson has at most one, which comes and goes with it."""

import os
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from mailguard.core.verdict import Label
from mailguard.store.db.database import Database, StoreError, checksum, placeholders

COLUMNS = "id, layer, label, taught_at, model, vector, subject, checksum"
_PAGE_ROWS = 5000


class Embedding(NamedTuple):
    model: str
    """Vectors can be compared only if this is the same."""
    vector: bytes
    """A signed byte for each dimension."""
    subject: str
    """Empty if the lesson may not be named."""


class Embeddings:
    """`ids` are the ids of lessons, and no more of them than fit in one SQL statement."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def stamps(self) -> list[tuple[str, str, str]]:
        """Each layer and model that has embeddings, with a stamp that changes when they do."""
        return self._database.query("SELECT layer, model, stamp FROM embedded_layers")

    def counts(self, model: str) -> Counter[str]:
        """How many embeddings from this model each layer has."""
        sql = "SELECT layer, count(*) FROM embeddings WHERE model = ? GROUP BY layer"
        return Counter({row[0]: row[1] for row in self._database.query(sql, [model])})

    def load(self, ids: Sequence[int]) -> dict[int, Embedding]:
        """A damaged embedding counts as absent, so teaching its message again mends it."""
        sql = f"SELECT id, model, vector, subject, checksum FROM embeddings WHERE {_among(ids)}"
        rows = self._database.query(sql, ids) if ids else []
        return {row[0]: Embedding(*row[1:4]) for row in rows if _is_sound(row[2], row[4])}

    def newest(self, layer: str, model: str, label: Label, most: int) -> list[Embedding]:
        """Embeddings of the same moment go by checksum, which does not depend on the order of teaching."""
        sql = (
            "SELECT vector, subject, checksum FROM embeddings WHERE layer = ? AND model = ? AND label = ? "
            "ORDER BY taught_at DESC, checksum DESC LIMIT ?"
        )
        rows = self._database.query(sql, [layer, model, label, most])
        return [Embedding(model, vector, subject) for vector, subject, crc in rows if _is_sound(vector, crc)]

    def agreed(self, model: str, label: Label) -> list[Embedding]:
        """The embeddings of users' lessons that reached the site, without their subjects."""
        sql = (
            "SELECT vector, checksum FROM shares JOIN lessons USING (layer, digest, label) "
            "JOIN embeddings ON embeddings.id = lessons.id WHERE model = ? AND shares.label = ? "
            "ORDER BY checksum DESC"
        )
        rows = self._database.query(sql, [model, label])
        return [Embedding(model, vector, "") for vector, crc in rows if _is_sound(vector, crc)]

    def put(self, by_id: dict[int, Embedding]) -> None:
        self.remove(ids := list(by_id))
        sql = f"SELECT id, layer, label, taught_at FROM lessons WHERE {_among(ids)}"
        if ids and (lessons := self._database.query(sql, ids)):
            rows = [(*row, *by_id[row[0]], checksum(by_id[row[0]].vector)) for row in lessons]
            self._database.insert("embeddings", COLUMNS, rows)
            self._restamp(self._holders(ids))

    def follow(self, ids: Sequence[int]) -> None:
        """Call after these lessons have gone, or changed their layer or their date."""
        kept = self.load(ids)
        self.remove(ids)
        self.put(kept)

    def remove(self, ids: Sequence[int]) -> None:
        if changed := self._holders(ids):
            self._database.query(f"DELETE FROM embeddings WHERE {_among(ids)}", ids)
            self._restamp(changed)

    def verify(self) -> None:
        sql = (
            "SELECT e.id, vector, checksum, l.id FROM embeddings e "
            "LEFT JOIN lessons l ON l.id = e.id AND l.layer = e.layer AND l.label = e.label "
            f"WHERE e.id > ? ORDER BY e.id LIMIT {_PAGE_ROWS}"
        )
        number = 0
        while rows := self._database.query(sql, [number]):
            for number, vector, crc, lesson in rows:
                if lesson is None or not _is_sound(vector, crc):
                    raise StoreError(f"{self._database.location}: lesson {number} has a damaged embedding")

    def _holders(self, ids: Sequence[int]) -> set[tuple[str, str]]:
        sql = f"SELECT layer, model FROM embeddings WHERE {_among(ids)}"
        return set(self._database.query(sql, ids)) if ids else set()

    def _restamp(self, holders: set[tuple[str, str]]) -> None:
        query, where = self._database.query, "WHERE layer = ? AND model = ?"
        for holder in holders:
            query(f"DELETE FROM embedded_layers {where}", holder)
            # In the order of the index, so that no database scans the table for it.
            if query(f"SELECT id FROM embeddings {where} ORDER BY label, taught_at LIMIT 1", holder):
                query("INSERT INTO embedded_layers VALUES (?, ?, ?)", [*holder, os.urandom(8).hex()])


def _among(ids: Sequence[int]) -> str:
    return f"id IN ({placeholders(ids)})"


def _is_sound(vector: object, expected: int) -> bool:
    return type(vector) is bytes and checksum(vector) == expected

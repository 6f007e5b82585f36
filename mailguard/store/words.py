"""Word counts, kept for each layer as a chain of blocks that add up to them.

A change appends one small block, so a reader that knows a stamp in the chain needs only what follows it.
Stamps are random rather than numbered, so a store that was swapped for another is never mistaken for it.

A person with few lessons has no chain, which would be larger than the lessons. Those are summed instead.
"""

import itertools
import os
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from mailguard.scoring.learner import Learner
from mailguard.scoring.table import COLUMNS, CORRECTION, Block, sum_blocks
from mailguard.store.db.database import Database, Row, StoreError, checksum
from mailguard.store.lessons import SHARE_PREFIX, TENANTS_LAYERS, USER_PREFIX, Lessons
from mailguard.store.shares import Shares

_BLOCK_WORDS = 1 << 18
_MAX_CHAIN = 1000
_FEW_LESSONS = 100


class LayerRow(NamedTuple):
    spam: int
    ham: int
    stamp: str
    """Changes whenever the layer does."""
    fitted: str
    """How the layer, and the site beneath it, stood when its corrections were last fitted afresh."""


def new_stamp() -> str:
    return os.urandom(8).hex()


def is_small(name: str, row: LayerRow) -> bool:
    """Whether the layer is quickly made again from its lessons, or seldom has to be."""
    if name.startswith(TENANTS_LAYERS):
        return False  # All of a tenant's mail reads it, so the workers share one mapped copy.
    return name.startswith(SHARE_PREFIX) or (
        name.startswith(USER_PREFIX) and row.spam + row.ham <= _FEW_LESSONS
    )


def _checksum_of(row: LayerRow) -> int:
    return checksum(f"{row.spam} {row.ham} {row.stamp}".encode())


class Words:
    def __init__(self, database: Database, lessons: Lessons | None = None) -> None:
        self._database, self._lessons = database, lessons or Lessons(database)

    def layers(self) -> dict[str, LayerRow]:
        rows = self._database.query("SELECT name, spam, ham, stamp, fitted, checksum FROM layers")
        return {row[0]: self._checked(row[1:]) for row in rows}

    def layer(self, name: str) -> LayerRow:
        rows = self._database.query(
            "SELECT spam, ham, stamp, fitted, checksum FROM layers WHERE name = ?", [name]
        )
        return self._checked(rows[0]) if rows else LayerRow(0, 0, "", "")

    def _checked(self, stored: Row) -> LayerRow:
        if _checksum_of(row := LayerRow(*stored[:-1])) != stored[-1]:
            raise self._damaged()
        return row

    def _damaged(self) -> StoreError:
        return StoreError(f"{self._database.location}: the word counts are damaged; restore a backup")

    def everything(self, layer: str) -> Block:
        if layer.startswith((USER_PREFIX, SHARE_PREFIX)) and not self._links(layer):
            return self._sum_of_lessons(layer)
        return sum_blocks(self._blocks(layer, 0))

    def since(self, layer: str, stamp: str) -> Block | None:
        """What was added after that stamp, or None if the chain no longer has it."""
        sql = "SELECT max(id) FROM words WHERE layer = ? AND stamp = ?"
        last_id = self._database.query(sql, [layer, stamp])[0][0]
        return None if last_id is None else sum_blocks(self._blocks(layer, last_id))

    def add(self, layer: str, spam: int, ham: int, words: Block) -> None:
        """Call it once the lessons themselves have been changed."""
        old = self.layer(layer)
        if old.spam + spam == old.ham + ham == 0:
            self.drop(layer)
            return
        if (links := self._links(layer)) > _MAX_CHAIN:
            self._shorten(layer)
        self._set_row(layer, row := LayerRow(old.spam + spam, old.ham + ham, new_stamp(), old.fitted))
        if not links and is_small(layer, row):
            return
        if not links and old.stamp:
            words = self._sum_of_lessons(layer)
        last_id = self._database.query("SELECT coalesce(max(id), 0) FROM words")[0][0]
        self._write(layer, row.stamp, words, itertools.count(last_id + 1))

    def drop(self, layer: str) -> None:
        self._database.query("DELETE FROM words WHERE layer = ?", [layer])
        self._database.query("DELETE FROM layers WHERE name = ?", [layer])

    def mark_fitted(self, layer: str, fitted: str) -> None:
        self._database.query("UPDATE layers SET fitted = ? WHERE name = ?", [fitted, layer])

    def _links(self, layer: str) -> int:
        return int(self._database.query("SELECT count(*) FROM words WHERE layer = ?", [layer])[0][0])

    def _sum_of_lessons(self, layer: str) -> Block:
        lessons, learner, owner = self._lessons, Learner(), layer.removeprefix(SHARE_PREFIX)
        ids = lessons.oldest_first(layer) if owner == layer else Shares(self._database).lesson_ids(owner)
        for some in lessons.load(ids):
            learner.count([lesson.example for lesson in some])
        keys, counts = learner.changes()[2]
        if owner != layer:
            counts[:, CORRECTION] = 0  # The agreed layer has steps of its own.
        return keys, counts

    def _shorten(self, layer: str) -> None:
        """Merge older changes. The newer half stays, for readers that are a little behind.

        The first link, which is the bulk of a fitted layer, is not touched. An earlier merge joins in only
        when what follows outweighs it, which keeps the work near linear.
        """
        sql = "SELECT id, stamp, size FROM words WHERE layer = ? ORDER BY id"
        chain = self._database.query(sql, [layer])
        links = [list(rows) for _, rows in itertools.groupby(chain, lambda row: row[1])]
        older = links[1 : -(_MAX_CHAIN // 2)]
        sizes = [sum(size for _, _, size in link) for link in older]
        while len(older) > _MAX_CHAIN // 4 and sizes[0] > sum(sizes[1:]):
            del older[0], sizes[0]
        if len(older) < 2:
            return
        ids = [number for link in older for number, _, _ in link]
        merged = sum_blocks(self._blocks(layer, ids[0] - 1, ids[-1]))
        self._database.query(
            "DELETE FROM words WHERE layer = ? AND id BETWEEN ? AND ?", [layer, ids[0], ids[-1]]
        )
        # It takes the place of its parts in the chain, and the stamp of the last.
        self._write(layer, older[-1][0][1], merged, ids)

    def _set_row(self, layer: str, row: LayerRow) -> None:
        self._database.query("DELETE FROM layers WHERE name = ?", [layer])
        self._database.insert(
            "layers", "name, spam, ham, stamp, fitted, checksum", [(layer, *row, _checksum_of(row))]
        )

    def _write(self, layer: str, stamp: str, words: Block, free_ids: Iterable[int]) -> None:
        for number, at in zip(free_ids, range(0, max(len(words[0]), 1), _BLOCK_WORDS), strict=False):
            keys, counts = (array[at : at + _BLOCK_WORDS] for array in words)
            blobs = keys.astype("<u8", copy=False).tobytes(), counts.astype("<i4", copy=False).tobytes()
            columns = "id, layer, stamp, size, keys, counts, checksum"
            self._database.insert(
                "words", columns, [(number, layer, stamp, len(keys), *blobs, checksum(*blobs))]
            )

    def _blocks(self, layer: str, after_id: int, last_id: int = 2**62) -> Iterator[Block]:
        sql = "SELECT keys, counts, checksum FROM words WHERE layer = ? AND id > ? AND id <= ? ORDER BY id"
        for keys, counts, expected in self._database.query(sql, [layer, after_id, last_id]):
            if not (type(keys) is type(counts) is bytes and checksum(keys, counts) == expected):
                raise self._damaged()
            yield np.frombuffer(keys, "<u8"), np.frombuffer(counts, "<i4").reshape(-1, COLUMNS)

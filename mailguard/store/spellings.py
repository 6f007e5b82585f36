"""The text of the site's tokens, for `words`. Scoring needs only their keys."""

from collections.abc import Iterator
from itertools import compress

import numpy as np

from mailguard.message.features.tokens import Keys
from mailguard.scoring.layer import Layer
from mailguard.scoring.table import HAM, SPAM
from mailguard.store.db.database import Database

MIN_LESSONS = 3
"""Rarer tokens tell nothing, and are where the passwords and account numbers are. They stay keys."""
_BLOCK_WORDS = 1 << 18


class Spellings:
    def __init__(self, database: Database) -> None:
        self._database = database

    def add(self, keys: Keys, texts: list[str]) -> None:
        last_id = self._database.query("SELECT coalesce(max(id), 0) FROM spellings")[0][0]
        for number, at in enumerate(range(0, len(keys), _BLOCK_WORDS), last_id + 1):
            some = slice(at, at + _BLOCK_WORDS)
            row = number, keys[some].astype("<u8").tobytes(), "\n".join(texts[some]).encode()
            self._database.insert("spellings", "id, keys, texts", [row])

    def blocks(self) -> Iterator[tuple[Keys, list[str]]]:
        for keys, texts in self._database.query("SELECT keys, texts FROM spellings ORDER BY id"):
            yield np.frombuffer(keys, "<u8"), texts.decode().split("\n")

    def prune(self, site: Layer) -> None:
        """Drop those that too few lessons now hold, and repeats."""
        blocks = list(self.blocks())
        if not blocks:
            return
        keys = np.concatenate([keys for keys, _ in blocks])
        kept = np.zeros(len(keys), bool)
        kept[np.unique(keys, return_index=True)[1]] = True
        kept &= is_common(site, keys)
        if len(blocks) > 1 or not kept.all():
            self._database.query("DELETE FROM spellings")
            self.add(keys[kept], list(compress((text for _, texts in blocks for text in texts), kept)))


def is_common(site: Layer, keys: Keys) -> np.ndarray[tuple[int], np.dtype[np.bool]]:
    counts = site.lookup(keys)
    return np.asarray(counts[:, SPAM] + counts[:, HAM] >= MIN_LESSONS)

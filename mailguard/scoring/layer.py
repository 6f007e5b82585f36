"""A body of lessons as the scorers see it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from mailguard.message.features.tokens import Keys
from mailguard.scoring.table import COLUMNS, SPAM, Block, Counts, Table, sum_blocks

# Stored lessons hold this key. A tokenizer that gives their passage another must have both looked up.
PRESUMED_KEY = 0x059730FC65FDA588


@dataclass(frozen=True, eq=False)
class Layer:
    """All of it is a sum over lessons, so layers add: a person's model is the site's plus their own."""

    spam: int = 0
    ham: int = 0
    tables: tuple[Table, ...] = ()
    """The largest first. A word's counts are the sum of its rows in all of them."""

    def __add__(self, other: "Layer") -> "Layer":
        return Layer(self.spam + other.spam, self.ham + other.ham, self.tables + other.tables)

    def lookup(self, keys: Keys) -> Counts:
        if not self.tables:
            return np.zeros((len(keys), COLUMNS), np.int32)
        counts = self.tables[0].lookup(keys)
        for table in self.tables[1:]:
            counts += table.lookup(keys)
        return counts

    def words(self) -> Block:
        return sum_blocks(table.block() for table in self.tables)

    @cached_property
    def presumed_spam(self) -> int:
        """How many of its spam lessons the daemon presumed from passing mail."""
        return int(self.lookup(np.array([PRESUMED_KEY], np.uint64))[0, SPAM]) if self.spam else 0

    @cached_property
    def totals(self) -> NDArray[np.int64]:
        return sum((table.totals for table in self.tables), np.zeros(COLUMNS, np.int64))

    @cached_property
    def size(self) -> int:
        """How many distinct words it knows, worked out without reading all of the largest table."""
        if not self.tables:
            return 0
        keys, changes = Layer(tables=self.tables[1:]).words()
        before = self.tables[0].lookup(keys)
        return len(self.tables[0]) + int((before + changes).any(axis=1).sum() - before.any(axis=1).sum())

"""Word counts in arrays, found by key without a Python object for each word."""

import os
from abc import ABC, abstractmethod
from collections.abc import Iterable
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from mailguard.message.features.tokens import Indexes, Keys

# A word's columns: the lessons that hold it, how often they use it, and the sum of their steps.
SPAM, HAM, SPAM_USES, HAM_USES, CORRECTION = range(5)
COLUMNS = 5

Counts = NDArray[np.int32]
Block = tuple[Keys, Counts]

_MAX_EVICTION_ROUNDS = 200
_UNKNOWN = np.array(0, np.intp)
_SHIFTS = [np.array(65 - bits, np.uint64) for bits in range(40)]


def sum_blocks(blocks: Iterable[Block]) -> Block:
    """One row for each key, in key order. A word whose columns all come to nothing is left out."""
    every = [(np.empty(0, np.uint64), np.empty((0, COLUMNS), np.int32)), *blocks]
    keys, counts = (np.concatenate(arrays) for arrays in zip(*every, strict=True))
    if not (keys[1:] > keys[:-1]).all():
        order = keys.argsort()
        keys, counts = keys.take(order), counts.take(order, axis=0)
        is_first = np.append(True, keys[1:] != keys[:-1])
        if not is_first.all():
            firsts = is_first.nonzero()[0]
            keys, counts = keys[firsts], np.add.reduceat(counts, firsts, dtype=np.int32)
    kept = np.bitwise_or.reduce(list(counts.T)) != 0
    return (keys, counts) if kept.all() else (keys[kept], counts[kept])


class Table(ABC):
    """Counts for each of some words."""

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def block(self) -> Block: ...

    @abstractmethod
    def lookup(self, keys: Keys) -> Counts:
        """A new array, with zeros for unknown words."""

    @cached_property
    def totals(self) -> NDArray[np.int64]:
        """Each column's sum, for a table that no longer changes."""
        return np.array([column.sum(dtype=np.int64) for column in self.block()[1].T])


class WordTable(Table):
    """A cuckoo hash table: a key's row is named by one of two slots, so a look-up has no loop.

    Row 0 is all zeros and stands for every unknown word. The multipliers that choose the slots are random,
    so that nobody can write words which crowd them.
    """

    def __init__(self, keys: Keys, counts: Counts, slots: NDArray[np.uint32], multipliers: Keys) -> None:
        self.keys, self.counts, self.slots, self.multipliers = keys, counts, slots, multipliers
        self.rows = len(keys)

    @classmethod
    def empty(cls) -> "WordTable":
        slots = np.zeros((2, 2), np.uint32)
        return cls(np.zeros(1, np.uint64), np.zeros((1, COLUMNS), np.int32), slots, np.ones(2, np.uint64))

    @classmethod
    def of(cls, block: Block) -> "WordTable":
        keys, counts = block
        # Common words go first, where they share cache lines and get their first choice of slot.
        order = (~(counts[:, SPAM] + counts[:, HAM]).clip(0, 255).astype(np.uint8)).argsort(kind="stable")
        table = cls.empty()
        table._append(keys.take(order), spare=1)
        counts.take(order, axis=0, out=table.counts[1:], mode="clip")
        return table

    def __len__(self) -> int:
        return self.rows - 1

    def block(self) -> Block:
        return self.keys[1 : self.rows], self.counts[1 : self.rows]

    def find(self, keys: Keys) -> Indexes:
        rows: Indexes = self.slots[0].take(self._slot(keys, 0)).astype(np.intp)
        missed = (self.keys.take(rows) != keys).nonzero()[0]
        keys = keys.take(missed)
        others = self.slots[1].take(self._slot(keys, 1)).astype(np.intp)
        others.put((self.keys.take(others) != keys).nonzero()[0], _UNKNOWN)
        rows.put(missed, others)
        return rows

    def lookup(self, keys: Keys) -> Counts:
        return self.counts.take(self.find(keys), axis=0)

    def intern(self, keys: Keys) -> Indexes:
        """Like `find`, but unknown keys get new rows of zeros."""
        rows = self.find(keys)
        unknown = (rows == 0).nonzero()[0]
        if len(unknown):
            new, order = np.unique(keys[unknown], return_inverse=True)
            rows[unknown] = self.rows + order
            self._append(new, spare=2)
        return rows

    def _slot(self, keys: Keys, side: int) -> NDArray[np.int64]:
        slots: Keys = keys * self.multipliers[side, ...]
        slots >>= _SHIFTS[self.slots.shape[1].bit_length()]
        return slots.view(np.int64)

    def _append(self, keys: Keys, spare: int) -> None:
        first, self.rows = self.rows, self.rows + len(keys)
        if self.rows > len(self.keys):
            grown_keys = np.zeros(self.rows * spare, np.uint64)
            grown_counts = np.zeros((self.rows * spare, COLUMNS), np.int32)
            grown_keys[:first], grown_counts[:first] = self.keys[:first], self.counts[:first]
            self.keys, self.counts = grown_keys, grown_counts
        self.keys[first : self.rows] = keys
        # Past half full, cuckoo tables fail. This keeps them under 40%.
        while self.rows * 5 > self.slots.size * 2 or not self._assign_slots(first):
            self.slots = np.zeros((2, 1 << (self.rows * spare * 5 // 4).bit_length()), np.uint32)
            self.multipliers = np.frombuffer(os.urandom(16), np.uint64) | np.uint64(1)
            first = 1

    def _assign_slots(self, first: int) -> bool:
        """Give the rows from `first` on a slot each. Rows that they push out go to their other slot."""
        waiting = np.arange(self.rows - 1, first - 1, -1, dtype=np.uint32)
        for turn in range(_MAX_EVICTION_ROUNDS):
            if not len(waiting):
                return True
            side = self.slots[turn % 2]
            slots = self._slot(self.keys.take(waiting), turn % 2)
            pushed_out = side.take(slots)
            side[slots] = waiting
            waiting = np.where(side.take(slots) == waiting, pushed_out, waiting)
            waiting = waiting[waiting != 0]
        return False

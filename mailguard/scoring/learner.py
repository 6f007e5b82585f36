"""The arithmetic of learning. The store and `evaluate` both learn through this."""

import heapq
import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from mailguard.message.features.tokens import Bags, Indexes, Keys
from mailguard.scoring import corrected
from mailguard.scoring.layer import Layer
from mailguard.scoring.table import (
    COLUMNS,
    CORRECTION,
    HAM,
    HAM_USES,
    SPAM,
    SPAM_USES,
    Block,
    Counts,
    WordTable,
    sum_blocks,
)

T = TypeVar("T")

SETTLED_AT_ONCE = 50
"""It divides the size of the chunks in which the store loads lessons, so that those make no difference."""

# A word's row as one item, which NumPy copies several times faster than five numbers.
_ROW = np.dtype((np.void, 4 * COLUMNS))


@dataclass(slots=True)
class Example:
    is_spam: bool
    keys: Keys
    uses: NDArray[np.uint8]
    step: int = 0


def examples_in(bags: Bags, is_spam: Sequence[bool]) -> list[Example]:
    uses = np.minimum(bags.uses, 255).astype(np.uint8)
    return [
        Example(spam, bags.keys[span], uses[span]) for spam, span in zip(is_spam, bags.spans(), strict=True)
    ]


def interleave(spam: Sequence[T], ham: Sequence[T]) -> list[T]:
    """Both classes spread evenly. Learning all of one and then the other makes the corrections far worse."""
    placed = (
        [((2 * at + 1) * len(other), item) for at, item in enumerate(items)]
        for items, other in ((spam, ham), (ham, spam))
    )
    return [item for _, item in heapq.merge(*placed, key=lambda pair: pair[0])]


class Learner:
    """Changes to a model, which is itself left alone."""

    def __init__(self, base: Layer | None = None) -> None:
        self._base = base or Layer()
        self._table = WordTable.empty()
        self.spam, self.ham = self._base.spam, self._base.ham

    def learn(self, examples: Sequence[Example], settle: bool = True) -> None:
        """Count the examples one after the other, and give each the step that it needs.

        With `settle`, each is then also made sure of its own verdict. Bulk learning leaves that to the end.
        """
        for example, rows in zip(examples, self._rows(examples), strict=True):
            counts = self._table.counts.take(rows, axis=0)
            margin = corrected.SPAM_MARGIN if example.is_spam else corrected.HAM_MARGIN
            example.step = self._step(example, counts, margin)
            self._count(example, counts, 1)
            if settle:
                self._settle(example, counts)
            self._put(rows, counts)

    def settle(self, examples: Sequence[Example]) -> None:
        """Add to the steps of examples, already learned, of which the model has since become unsure.

        One that needed no step was judged rightly before it was even counted, and is left alone.
        """
        examples = [example for example in examples if example.step]
        for at in range(0, len(examples), SETTLED_AT_ONCE):
            some = [example for example in examples[at : at + SETTLED_AT_ONCE] if len(example.keys)]
            # Few need it, and scoring them all together finds those quickly.
            unsure = list(compress(some, self._are_unsure(some))) if some else []
            self.uphold(unsure)

    def uphold(self, examples: Sequence[Example]) -> None:
        """Make the model sure of each of these in turn, which it has counted already."""
        for example, rows in zip(examples, self._rows(examples), strict=True):
            counts = self._table.counts.take(rows, axis=0)
            self._settle(example, counts)
            self._put(rows, counts)

    def count(self, examples: Sequence[Example], sign: int = 1) -> None:
        """Add examples with the steps that they have, or with a sign of -1 take them out again."""
        for example, rows in zip(examples, self._rows(examples), strict=True):
            counts = self._table.counts.take(rows, axis=0)
            self._count(example, counts, sign)
            self._put(rows, counts)

    def layer(self) -> Layer:
        """The model as it stands, less the base's words that no example had. Good until the next change."""
        table = self._table
        view = WordTable(table.keys[: table.rows], table.counts[: table.rows], table.slots, table.multipliers)
        return Layer(self.spam, self.ham, (view,))

    def changes(self) -> tuple[int, int, Block]:
        """What has been added to the base's spam lessons, ham lessons and words."""
        keys, counts = self._table.block()
        words = sum_blocks([(keys, counts - self._base.lookup(keys) if self._base.tables else counts)])
        return self.spam - self._base.spam, self.ham - self._base.ham, words

    def _are_unsure(self, examples: Sequence[Example]) -> list[bool]:
        keys = np.concatenate([example.keys for example in examples])
        bounds = np.cumsum([0, *[len(example.keys) for example in examples]])
        scores = corrected.score(self.layer(), Bags(keys, bounds[:0], bounds)).scores.tolist()
        doubt = 1 / (1 + math.exp(corrected.SETTLED_LOG_ODDS))
        return [abs(example.is_spam - score) > doubt for example, score in zip(examples, scores, strict=True)]

    def _rows(self, examples: Sequence[Example]) -> list[Indexes]:
        if not examples:
            return []
        table, first_new = self._table, self._table.rows
        rows = table.intern(np.concatenate([example.keys for example in examples]))
        if self._base.tables:
            table.counts[first_new : table.rows] = self._base.lookup(table.keys[first_new : table.rows])
        ends = np.cumsum([len(example.keys) for example in examples]).tolist()
        return [rows[start:end] for start, end in zip([0, *ends], ends, strict=False)]

    def _put(self, rows: Indexes, counts: Counts) -> None:
        self._table.counts.view(_ROW).put(rows, counts.view(_ROW))

    def _step(self, example: Example, counts: Counts, margin: float) -> int:
        step = corrected.step_to(margin, counts, self.spam, self.ham)
        return max(step, 0) if example.is_spam else min(step, 0)

    def _settle(self, example: Example, counts: Counts) -> None:
        step = self._step(example, counts, corrected.settled_margin(example.is_spam, self.spam, self.ham))
        example.step += step
        counts[:, CORRECTION] += step

    def _count(self, example: Example, counts: Counts, sign: int) -> None:
        lessons, uses = (SPAM, SPAM_USES) if example.is_spam else (HAM, HAM_USES)
        counts[:, lessons] += sign
        if sign > 0:
            counts[:, uses] += example.uses
        else:
            counts[:, uses] -= example.uses
        if example.step:
            counts[:, CORRECTION] += sign * example.step
        self.spam += sign * example.is_spam
        self.ham += sign * (not example.is_spam)

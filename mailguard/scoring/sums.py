"""What the views need to know of a message: a few numbers for each token, and their sums.

L, h and c are a token's log-odds, say and correction, as in `corrected.py`.
"""

from functools import cached_property

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from mailguard.message.features.tokens import Bags
from mailguard.scoring import corrected
from mailguard.scoring.layer import Layer
from mailguard.scoring.scores import Floats
from mailguard.scoring.table import CORRECTION, HAM, SPAM

# A token is particular unless more spam lessons hold it than both this share and this number.
COMMON_SHARE, COMMON_LESSONS = 0.02, 25
TRIED_LESSONS = 4
"""A token in this many lessons has odds that are no accident."""

SAY, ODDS, CORRECTIONS = range(3)
"""The rows h, h * L and h * c, which are all that a clear case needs."""


class Details(Struct, frozen=True):
    """Sums over the tokens of a message, or of its opening."""

    particular_say: float
    particular_corrections: float
    strength: float
    """L ** 4, of the tried tokens."""
    strong_odds: float
    """L ** 5, of the same."""
    in_spam: float
    """How many some spam lesson holds."""
    in_ham: float
    known: float
    echoes: float
    """How many are particular to a few spam lessons, and in no ham."""
    tokens: float

    @property
    def only_in_ham(self) -> float:
        return self.known - self.in_spam


_, PARTICULAR_CORRECTIONS, _, STRONG_ODDS, IN_SPAM, _, KNOWN, _, _ = range(len(Details.__struct_fields__))


class Tally:
    """Some messages as a layer knows them. Of n messages, bag i is the whole of one and n + i its opening."""

    def __init__(self, layer: Layer, bags: Bags) -> None:
        is_first = np.ones(bags.openings.shape, bool)
        np.not_equal(bags.openings[:, 1:], bags.openings[:, :-1], out=is_first[:, 1:])
        self.layer, self.messages = layer, len(bags)
        self.keys = np.concatenate((bags.keys, bags.openings[is_first]))
        self.bounds = np.concatenate((bags.bounds, is_first.sum(axis=1).cumsum() + len(bags.keys)))
        counts = layer.lookup(self.keys)
        self.spam, self.ham = counts[:, SPAM].astype(np.float32), counts[:, HAM].astype(np.float32)
        self._odds, say = corrected.odds_and_say(self.spam, self.ham, layer.spam, layer.ham)
        self.rows = rows = np.empty((3, len(say)), np.float32)
        rows[SAY], rows[CORRECTIONS] = say, counts[:, CORRECTION]
        rows[CORRECTIONS] *= say
        np.multiply(self._odds, say, out=rows[ODDS])
        self.sums = self._summed(rows)

    def span(self, bag: int) -> slice:
        return slice(self.bounds.item(bag), self.bounds.item(bag + 1))

    def details(self, bag: int) -> Details:
        return Details(*self._detail_sums[bag])

    @cached_property
    def is_particular(self) -> NDArray[np.bool]:
        return self.spam <= np.float32(max(COMMON_SHARE * self.layer.spam, COMMON_LESSONS))

    @cached_property
    def detail_rows(self) -> Floats:
        """One for each field of `Details`. They are made for all the bags at once, if any needs them."""
        rows = np.empty((len(Details.__struct_fields__), len(self.keys)), np.float32)
        say, corrections, strength, strong_odds, in_spam, in_ham, known, echoes, tokens = rows
        echoes[:] = self.is_particular
        np.multiply(self.rows[SAY], echoes, out=say)
        np.multiply(self.rows[CORRECTIONS], echoes, out=corrections)
        np.square(np.square(self._odds, out=strength), out=strength)
        strength *= (self.spam + self.ham >= TRIED_LESSONS).astype(np.float32)
        np.multiply(strength, self._odds, out=strong_odds)
        tokens.fill(1)
        np.minimum(self.spam, tokens, out=in_spam)
        np.minimum(self.ham, tokens, out=in_ham)
        np.maximum(in_spam, in_ham, out=known)
        echoes *= known - in_ham
        return rows

    @cached_property
    def _detail_sums(self) -> list[list[float]]:
        return self._summed(self.detail_rows)

    def _summed(self, rows: Floats) -> list[list[float]]:
        sums: list[list[float]] = np.add.reduceat(rows, self.bounds[:-1], axis=1).T.tolist()
        return sums

"""Measures of how well some scores separate spam from ham. Rates are in percent."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal
from itertools import pairwise

import numpy as np

from mailguard.scoring.scores import Floats

_Z_95 = 1.959964
CALIBRATION_EDGES = (0, 0.01, 0.1, 0.3, 0.5, 0.7, 0.9, 0.99, 1)


@dataclass(frozen=True)
class Band:
    """The messages with a score from `low` up to `high`."""

    low: float
    high: float
    spam: int
    ham: int
    mean_score: float | None


class Ranking:
    def __init__(self, is_spam: Sequence[bool], scores: Sequence[float]) -> None:
        labels, values = np.array(is_spam, bool), np.array(scores, np.float64)
        self.spam, self.ham = np.sort(values[labels]), np.sort(values[~labels])

    def error(self) -> float:
        """(1-ROCA)%: of all pairs of a spam and a ham, the share in the wrong order. Ties count half."""
        return 100 * float(_share_below(self.spam, self.ham).mean())

    def error_interval(self) -> tuple[float, float]:
        """The 95% interval of `error`, from DeLong's variance, on the logit scale."""
        by_ham, by_spam = _share_below(self.spam, self.ham), _share_below(self.ham, self.spam)
        error, fewest = float(by_ham.mean()), min(len(by_ham), len(by_spam))
        if fewest < 2:
            return 0.0, 100.0
        variance = by_ham.var(ddof=1) / len(by_ham) + by_spam.var(ddof=1) / len(by_spam)
        if not variance:
            # A flawless sample has no spread. It still only shows that so many pairs in a row came out right.
            doubt = 1 - 0.05 ** (1 / fewest)
            return 100 * max(error - doubt, 0), 100 * min(error + doubt, 1)
        odds = error / (1 - error)
        factor = math.exp(_Z_95 * math.sqrt(variance) / (error * (1 - error)))
        return 100 * odds / (odds + factor), 100 * odds / (odds + 1 / factor)

    def spam_missed(self, ham_loss: float) -> float:
        """At the lowest cutoff that marks no more than this share of the ham."""
        return 100 * float((self.spam <= self._highest_spared(ham_loss)).mean())

    def cutoff(self, ham_loss: float) -> float | None:
        """That cutoff, in as few digits as catch the same spam. None if too much ham scores 1."""
        spared = self._highest_spared(ham_loss)
        if spared >= 1:
            return None
        lowest_caught = float(self.spam[self.spam > spared].min(initial=1))
        for places in range(2, 17):
            rounded = float(Decimal(math.floor(Decimal(repr(spared)).scaleb(places)) + 1).scaleb(-places))
            if spared < rounded <= lowest_caught:
                return rounded
        return lowest_caught

    def rates_at(self, cutoff: float) -> tuple[float, float]:
        """The ham marked and the spam caught."""
        return 100 * float((self.ham >= cutoff).mean()), 100 * float((self.spam >= cutoff).mean())

    def roc(self) -> list[tuple[float, float]]:
        """The ham marked and the spam missed, at each corner of the curve."""
        cutoffs = np.append(np.inf, np.union1d(self.spam, self.ham)[::-1])
        marked = 100 * (len(self.ham) - self.ham.searchsorted(cutoffs)) / len(self.ham)
        missed = 100 * self.spam.searchsorted(cutoffs) / len(self.spam)
        straight = (marked[2:] == marked[:-2]) | (missed[2:] == missed[:-2])
        corners = np.concatenate(([True], ~straight, [True]))
        return list(zip(marked[corners].tolist(), missed[corners].tolist(), strict=True))

    def bands(self, edges: Sequence[float] = CALIBRATION_EDGES) -> list[Band]:
        spam, ham = (np.split(side, side.searchsorted(edges[1:-1])) for side in (self.spam, self.ham))
        return [
            Band(low, high, len(s), len(h), float(np.append(s, h).mean()) if len(s) + len(h) else None)
            for (low, high), s, h in zip(pairwise(edges), spam, ham, strict=True)
        ]

    def brier(self) -> float:
        """The mean squared distance of a score from the truth."""
        return float(np.square(np.append(1 - self.spam, self.ham)).mean())

    def _highest_spared(self, ham_loss: float) -> float:
        return float(self.ham[-1 - int(len(self.ham) * ham_loss / 100 + 1e-9)])


def _share_below(others: Floats, scores: Floats) -> Floats:
    """For each score, the share of the sorted `others` that is below it."""
    return (others.searchsorted(scores, "left") + others.searchsorted(scores, "right")) / (2 * len(others))

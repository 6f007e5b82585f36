"""What the views need to know of a message: a few numbers for each token, and their sums."""

from typing import NamedTuple

import numpy as np

from mailguard.features.tokens import Bags, Indexes
from mailguard.scoring import corrected
from mailguard.scoring.layer import Layer
from mailguard.scoring.scores import Floats
from mailguard.scoring.table import CORRECTION, HAM, SPAM


class Sums(NamedTuple):
    """Over some of a message's tokens. L, h and c are a token's log-odds, say and correction."""

    say: float
    """h"""
    odds: float
    """h * L"""
    corrections: float
    """h * c"""
    strength: float
    """L ** 4"""
    strong_odds: float
    """L ** 5"""
    known: float
    """1 if any lesson holds it."""
    in_spam: float
    in_ham: float
    tokens: float


SAY, ODDS, CORRECTIONS, STRENGTH, STRONG_ODDS, KNOWN, IN_SPAM, IN_HAM, TOKENS = range(len(Sums._fields))
_NOTHING = Sums._make([0.0] * len(Sums._fields))


class Tally:
    """The tokens of some messages as a layer knows them. `rows` has a row for each field of `Sums`."""

    def __init__(self, layer: Layer, bags: Bags) -> None:
        self.bags, self.counts = bags, layer.lookup(bags.keys)
        self.rows = rows = np.empty((len(Sums._fields), len(bags.keys)), np.float32)
        say, odds, corrections, strength, strong_odds, known, in_spam, in_ham, tokens = rows
        in_spam[:], in_ham[:] = self.counts[:, SPAM], self.counts[:, HAM]
        corrections[:] = self.counts[:, CORRECTION]
        plain_odds, say[:] = corrected.odds_and_say(in_spam, in_ham, layer.spam, layer.ham)
        np.multiply(plain_odds, say, out=odds)
        corrections *= say
        np.square(np.square(plain_odds, out=strength), out=strength)
        np.multiply(strength, plain_odds, out=strong_odds)
        tokens.fill(1)
        np.minimum(in_spam, tokens, out=in_spam)
        np.minimum(in_ham, tokens, out=in_ham)
        np.maximum(in_spam, in_ham, out=known)

    def of_messages(self) -> list[Sums]:
        return _sums(self.rows, self.bags.bounds[:-1])

    def of_openings(self) -> list[Sums]:
        chosen = self.bags.in_opening.nonzero()[0]
        bounds = chosen.searchsorted(self.bags.bounds)
        # `reduceat` needs something at the last bound, and gives a stray item for an empty stretch.
        sums = _sums(self.rows.take(np.append(chosen, 0), axis=1), bounds)
        sizes = (bounds[1:] - bounds[:-1]).tolist()
        return [one if size else _NOTHING for one, size in zip(sums, sizes, strict=False)]

    def of_rare_tokens(self, span: slice, most_spam: float) -> Sums:
        """For one message, over the tokens that no more than so many spam lessons hold."""
        return Sums._make(self.rows[:, span][:, self.counts[span, SPAM] <= most_spam].sum(axis=1).tolist())


def _sums(rows: Floats, starts: Indexes) -> list[Sums]:
    return list(map(Sums._make, np.add.reduceat(rows, starts, axis=1).T.tolist()))

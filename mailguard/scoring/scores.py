"""What every scorer returns."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mailguard.message.tokens import Bags
from mailguard.scoring.layer import Layer

Floats = NDArray[np.floating]

_EXACT_LOG_ODDS = 15.0


class Scores(NamedTuple):
    scores: Floats
    """From 0 to 1, one for each message."""
    weights: Floats
    """Each token's pull in log-odds, towards spam if positive. Zero for a token that was not used."""
    start: float = 0.0
    """The log-odds before any token. Except with `fisher`, this and the weights sum to the score's."""


Scorer = Callable[[Layer, Bags], Scores]


def probability(log_odds: Floats) -> Floats:
    """The logistic function, its tails stretched so that distinct odds never round to exactly 0 or 1."""
    size = np.abs(log_odds, dtype=np.float64)
    size = np.minimum(size, _EXACT_LOG_ODDS) + np.log1p(np.maximum(size - _EXACT_LOG_ODDS, 0))
    scores: Floats = 1 / (1 + np.exp(np.copysign(size, -log_odds)))
    return scores


def strongest(weights: Floats, bags: Bags, most: int) -> Floats:
    """The weights with all but each message's `most` largest made zero. Ties go by key."""
    kept = np.zeros_like(weights)
    for span in bags.spans():
        chosen = (-np.abs(weights[span])).argsort(kind="stable")[:most] + span.start
        kept[chosen] = weights[chosen]
    return kept

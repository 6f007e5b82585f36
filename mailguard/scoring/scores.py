"""What every scorer returns."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mailguard.message.features.tokens import Bags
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


def probability(log_odds: Floats, start: float = 0.0) -> Floats:
    # There is a number for each message, and for so few NumPy is the slower.
    return np.array([logistic(each + start) for each in log_odds.tolist()])


def logistic(log_odds: float) -> float:
    """With its tails stretched, so that distinct odds never round to exactly 0 or 1."""
    if (excess := abs(log_odds) - _EXACT_LOG_ODDS) > 0:
        log_odds = math.copysign(_EXACT_LOG_ODDS + math.log1p(excess), log_odds)
    return 1 / (1 + math.exp(-log_odds))


def log_odds_of(score: float) -> float:
    """The inverse of `logistic`."""
    log_odds = math.log(score / (1 - score))
    if (excess := abs(log_odds) - _EXACT_LOG_ODDS) > 0:
        return math.copysign(_EXACT_LOG_ODDS + math.expm1(excess), log_odds)
    return log_odds


def strongest(weights: Floats, bags: Bags, most: int) -> Floats:
    """The weights with all but each message's `most` largest made zero. Ties go by key."""
    kept = np.zeros_like(weights)
    for span in bags.spans():
        chosen = (-np.abs(weights[span])).argsort(kind="stable")[:most] + span.start
        kept[chosen] = weights[chosen]
    return kept

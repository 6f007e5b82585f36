"""Gary Robinson's smoothed word probabilities, combined by Fisher's inverse chi-square method."""

import math

import numpy as np

from mailguard.message.tokens import Bags
from mailguard.scoring.layer import Layer
from mailguard.scoring.scores import Floats, Scores, strongest
from mailguard.scoring.table import HAM, SPAM

STRENGTH, UNKNOWN = 0.45, 0.5
MIN_DEVIATION = 0.1
TELLING_WORDS = 150


def score(layer: Layer, bags: Bags) -> Scores:
    counts = layer.lookup(bags.keys)
    lessons = counts[:, SPAM] + counts[:, HAM]
    spam, ham = counts[:, SPAM] / max(layer.spam, 1), counts[:, HAM] / max(layer.ham, 1)
    smoothed = (STRENGTH * UNKNOWN + lessons * spam / np.maximum(spam + ham, 1e-300)) / (STRENGTH + lessons)
    odds = np.where(np.abs(smoothed - 0.5) >= MIN_DEVIATION, np.log(smoothed / (1 - smoothed)), 0)
    weights = strongest(odds, bags, TELLING_WORDS)
    return Scores(np.array([_combine(smoothed[span][weights[span] != 0]) for span in bags.spans()]), weights)


def _combine(probabilities: Floats) -> float:
    if not len(probabilities):
        return UNKNOWN
    hamminess = 1 - _chi_square_tail(-np.log(probabilities).sum(), len(probabilities))
    spamminess = 1 - _chi_square_tail(-np.log1p(-probabilities).sum(), len(probabilities))
    return (1 + spamminess - hamminess) / 2


def _chi_square_tail(half_statistic: float, half_freedom: int) -> float:
    """With even degrees of freedom the tail is a Poisson sum. Logs keep its first term from underflowing."""
    log_terms = np.append(0, (math.log(half_statistic) - np.log(np.arange(1, half_freedom))).cumsum())
    return min(float(np.exp(log_terms - half_statistic).sum()), 1.0)

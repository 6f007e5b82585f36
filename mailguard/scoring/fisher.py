"""Gary Robinson's smoothed word probabilities, combined by Fisher's inverse chi-square method."""

import math

import numpy as np

from mailguard.message.features.tokens import Bags
from mailguard.scoring.layer import Layer
from mailguard.scoring.scores import Floats, Scores, probability, strongest
from mailguard.scoring.table import HAM, SPAM

STRENGTH, UNKNOWN = 0.45, 0.5
MIN_DEVIATION = 0.1
TELLING_WORDS = 150

# Enough terms for a Poisson sum with a mean below TELLING_WORDS.
_LOG_FACTORIALS = np.append(0, np.log(np.arange(1, 2 * TELLING_WORDS)).cumsum())


def score(layer: Layer, bags: Bags) -> Scores:
    counts = layer.lookup(bags.keys)
    lessons = counts[:, SPAM] + counts[:, HAM]
    spam, ham = counts[:, SPAM] / max(layer.spam, 1), counts[:, HAM] / max(layer.ham, 1)
    smoothed = (STRENGTH * UNKNOWN + lessons * spam / np.maximum(spam + ham, 1e-300)) / (STRENGTH + lessons)
    odds = np.where(np.abs(smoothed - 0.5) >= MIN_DEVIATION, np.log(smoothed / (1 - smoothed)), 0)
    weights = strongest(odds, bags, TELLING_WORDS)
    log_odds = [_log_odds(smoothed[span][weights[span] != 0]) for span in bags.spans()]
    return Scores(probability(np.array(log_odds)), weights)


def _log_odds(probabilities: Floats) -> float:
    """Of Robinson's (1 + S - H) / 2, which worked out directly would round to 0 or 1 for most mail."""
    if not len(probabilities):
        return 0.0
    hammy, not_hammy = _chi_square_sides(-np.log(probabilities).sum(), len(probabilities))
    spammy, not_spammy = _chi_square_sides(-np.log1p(-probabilities).sum(), len(probabilities))
    return float(np.logaddexp(spammy, not_hammy) - np.logaddexp(hammy, not_spammy))


def _chi_square_sides(half_statistic: float, half_freedom: int) -> tuple[float, float]:
    """The logs of the chances below and above the statistic. With even freedom, both are Poisson sums."""
    log_terms = np.arange(len(_LOG_FACTORIALS)) * math.log(half_statistic) - _LOG_FACTORIALS - half_statistic
    above = _log_sum(log_terms[:half_freedom])
    below = (
        _log_sum(log_terms[half_freedom:]) if half_statistic < half_freedom else math.log1p(-math.exp(above))
    )
    return below, above


def _log_sum(logs: Floats) -> float:
    largest = float(logs.max())
    return largest + math.log(np.exp(logs - largest).sum())

"""Paul Graham's "A Plan for Spam", with the paper's constants."""

import math

import numpy as np

from mailguard.message.features.tokens import Bags
from mailguard.scoring.layer import Layer
from mailguard.scoring.scores import Scores, probability, strongest
from mailguard.scoring.table import HAM_USES, SPAM_USES

MIN_USES = 5
TELLING_WORDS = 15
UNKNOWN_LOG_ODDS = math.log(0.4 / 0.6)
MAX_LOG_ODDS = math.log(0.99 / 0.01)


def score(layer: Layer, bags: Bags) -> Scores:
    counts = layer.lookup(bags.keys)
    bad, good = counts[:, SPAM_USES], 2 * counts[:, HAM_USES]
    with np.errstate(divide="ignore", invalid="ignore"):
        odds = np.log(np.minimum(1, bad / max(layer.spam, 1)) / np.minimum(1, good / max(layer.ham, 1)))
    odds = np.where(good + bad >= MIN_USES, odds.clip(-MAX_LOG_ODDS, MAX_LOG_ODDS), UNKNOWN_LOG_ODDS)
    weights = strongest(odds, bags, TELLING_WORDS)
    # Graham's product of probabilities is a sum of log-odds.
    return Scores(probability(np.add.reduceat(weights, bags.bounds[:-1])), weights)

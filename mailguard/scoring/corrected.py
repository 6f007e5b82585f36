"""The default scorer's main view: Graham's odds for each word, plus a correction learned from mistakes.

A word has the log-odds L of its smoothed Graham probability, a correction c, and a say h that is greater for
a one-sided word and for a rare one. With H the sum of h over a message, the message's margin is

    sum of h * (c / H ** LENGTH_POWER + ODDS_SHARE * L / H)

so that every term belongs to one word. A lesson whose margin falls short adds one number, its step, to the
correction of each of its words (a passive-aggressive update). Steps are integers, so they subtract exactly.
"""

import math

import numpy as np

from mailguard.message.features.tokens import Bags
from mailguard.scoring.layer import Layer
from mailguard.scoring.scores import Floats, Scores, probability
from mailguard.scoring.table import CORRECTION, HAM, SPAM, Counts

STEP_UNIT = 2.0**-20
SMOOTHING = 0.3
ODDS_SHARE = 0.4
# A spammer can add any number of good words. These two limit what that gains.
HAM_SAY, LENGTH_POWER = 0.45, 0.7
SILENT_SAY = 15.0
"""Added to H, so that a message of a few words is judged with less confidence."""

# Ham is pushed further from the line than spam, because losing good mail is the worse error.
SPAM_MARGIN, HAM_MARGIN = 1.0, -1.5
# From margin to log-odds. The last term undoes the lean towards whichever class has more lessons.
SLOPE, INTERCEPT, IMBALANCE = 5.0, 0.9, 0.6
SCARCE_HAM = 0.5
"""Further caution past two spam lessons to each of ham, as much good mail is then unfamiliar."""
SETTLED_LOG_ODDS = 3.5
"""How sure the model must be of a lesson once it is learned: past the default cutoffs, with room to spare."""

# As arrays of the right type, these cost NumPy half as much in each operation as plain numbers.
_ONE, _MINUS_HAM_SAY = np.array(1, np.float32), np.array(-HAM_SAY, np.float32)


def evidence(counts: Counts, spam_lessons: int, ham_lessons: int) -> tuple[Floats, Floats]:
    """Each word's log-odds and its say."""
    spam, ham = counts[:, SPAM].astype(np.float32), counts[:, HAM].astype(np.float32)
    return odds_and_say(spam, ham, spam_lessons, ham_lessons)


def odds_and_say(spam: Floats, ham: Floats, spam_lessons: int, ham_lessons: int) -> tuple[Floats, Floats]:
    lessons = spam + ham
    # Graham's odds are the word's rate in spam over its rate in ham. Both are smoothed by part of an
    # imaginary lesson, split as the real ones are, so that a word's absence from a small class proves little.
    ratio = class_ratio(spam_lessons, ham_lessons)
    pseudocount = np.array(SMOOTHING * ratio / (1 + ratio), np.float32)
    odds = np.log((spam + pseudocount) / (ham * np.array(ratio, np.float32) + pseudocount))
    # (1 + one-sidedness) ** 1.5 / (1 + lessons) ** 0.25, by square roots, which are quicker than powers.
    say = np.maximum(odds, odds * _MINUS_HAM_SAY)
    say += _ONE
    lessons += _ONE
    say *= np.sqrt(say / np.sqrt(lessons))
    return odds, say


def starting_log_odds(spam_lessons: int, ham_lessons: int) -> float:
    ratio = class_ratio(spam_lessons, ham_lessons)
    return INTERCEPT - IMBALANCE * math.log(ratio) - SCARCE_HAM * math.log(max(ratio / 2, 1))


def class_ratio(spam_lessons: int, ham_lessons: int) -> float:
    return (spam_lessons + 10) / (ham_lessons + 10)


def scales(say: float) -> tuple[float, float]:
    """What turns h * c and h * L into log-odds, among words with this much say."""
    total = say + SILENT_SAY
    return SLOPE * STEP_UNIT / total**LENGTH_POWER, SLOPE * ODDS_SHARE / total


def log_odds(say: float, odds: float, corrections: float) -> float:
    """From the sums of h, h * L and h * c, and without the starting point."""
    for_corrections, for_odds = scales(say)
    return for_corrections * corrections + for_odds * odds


def score(layer: Layer, bags: Bags) -> Scores:
    counts = layer.lookup(bags.keys)
    odds, say = evidence(counts, layer.spam, layer.ham)
    starts, sizes = bags.bounds[:-1], bags.bounds[1:] - bags.bounds[:-1]
    scaled = np.array(list(map(scales, np.add.reduceat(say, starts).tolist())), np.float32)
    weights = counts[:, CORRECTION].astype(np.float32)
    weights *= scaled[:, 0].repeat(sizes)
    weights += odds * scaled[:, 1].repeat(sizes)
    weights *= say
    start = starting_log_odds(layer.spam, layer.ham)
    return Scores(probability(np.add.reduceat(weights, starts), start), weights, start)


def step_to(margin: float, counts: Counts, spam_lessons: int, ham_lessons: int) -> int:
    """The step that would bring a message with these words to exactly this margin."""
    odds, say = evidence(counts, spam_lessons, ham_lessons)
    own_say = float(np.add.reduce(say))
    total_say = own_say + SILENT_SAY
    length = math.pow(total_say, LENGTH_POWER)
    from_odds = float(np.add.reduce(odds * say)) * ODDS_SHARE / total_say
    from_corrections = float(np.add.reduce(counts[:, CORRECTION].astype(np.float32) * say)) * STEP_UNIT
    shortfall = (margin - from_odds) * length - from_corrections
    return round(shortfall / max(own_say, 1) / STEP_UNIT)


def settled_margin(is_spam: bool, spam_lessons: int, ham_lessons: int) -> float:
    log_odds = SETTLED_LOG_ODDS if is_spam else -SETTLED_LOG_ODDS
    return (log_odds - starting_log_odds(spam_lessons, ham_lessons)) / SLOPE

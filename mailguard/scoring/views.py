"""The default scorer's opinion: four views of one message, added in log-odds.

The whole message is weighed as `corrected.py` says, and that settles clear ham. For other mail, three parts
are heard again: the opening, which a reader sees first; the strongest of the well tried tokens, apart from
the many weak ones; and the particular tokens, apart from what all spam shares. All read the same counts, so
they add nothing to the store, and each is a sum over tokens.
"""

import math
from functools import cached_property, partial

import numpy as np
from msgspec import Struct

from mailguard.message.features.tokens import Bags
from mailguard.scoring import corrected, familiarity
from mailguard.scoring.layer import Layer
from mailguard.scoring.opinion import Opinion, Term
from mailguard.scoring.scores import Floats, logistic
from mailguard.scoring.sums import (
    CORRECTIONS,
    IN_SPAM,
    KNOWN,
    ODDS,
    PARTICULAR_CORRECTIONS,
    SAY,
    STRONG_ODDS,
    Details,
    Tally,
)

CLEAR_HAM = -6.0

WHOLE, OPENING, STRONGEST, PARTICULAR = 0.61, 0.12, 0.31, 0.67
OWN_WORDS = -7.7
"""For the share of the opening that only ham has used: the site's names and its trade."""
LEAST_OPENING = -1.2
"""A spammer can put any good words in front."""
# Added to the divisors, so that a few tokens, or only weak ones, say little.
SILENT_TOKENS, SILENT_STRENGTH = 5, 200.0
INTERCEPT, SCARCE_SPAM, SCARCE_HAM = 1.35, 0.87, 0.62

REPEAT_SHARE = 0.97
"""With this share of its tokens in one class, a message is all but a lesson. Its step has settled the whole
view, so the others may not weaken that one, and a correction always mends the message that it was made on."""

PLAIN_SPAM = math.log(9)
PADDED_TOKENS = 300
# Good mail, too, can begin like spam, and more often to a young model.
HANDICAP, YOUNG_HANDICAP = 2.6, 4.4
# Padding shows as words that only ham has used, after an opening without them.
PADDING, MOST_PADDING, OWN_OPENING = 21.0, 0.15, -64.0
PAST_PLAIN = 0.3
"""An opening alone makes mail only just spam, so that it is not refused for so little."""


class Factors(Struct, frozen=True):
    """What turns the rows of a `Tally` into one message's log-odds."""

    whole: float = 0.0
    opening: float = 0.0
    own_words: float = 0.0
    strongest: float = 0.0
    particular: float = 0.0


_WHOLE_ALONE, _OPENING_ALONE = Factors(whole=1.0), Factors(opening=1.0)


def opinions(layer: Layer, bags: Bags) -> list[Opinion]:
    tally = Tally(layer, bags)
    start, closer = corrected.starting_log_odds(layer.spam, layer.ham), _CloserLook(tally)
    log_odds = [corrected.log_odds(*sums) for sums in tally.sums]
    return [
        Opinion(layer, logistic(start + whole), start, partial(_weights, tally, number, _WHOLE_ALONE))
        if start + whole < CLEAR_HAM and opening <= 0
        else closer.opinion(number, start, whole, opening)
        for number, (whole, opening) in enumerate(zip(log_odds, log_odds[len(bags) :], strict=False))
    ]


class _CloserLook:
    def __init__(self, tally: Tally) -> None:
        self._tally, layer = tally, tally.layer
        self._maturity, self._scarcity = familiarity.maturity(layer), familiarity.scarcity(layer)
        # It undoes the lean towards whichever class has far more lessons.
        few_spam = math.log(max(1 / corrected.class_ratio(layer.spam, layer.ham), 1))
        self._start = INTERCEPT + SCARCE_SPAM * few_spam - SCARCE_HAM * self._scarcity

    @cached_property
    def _in_new_forms(self) -> set[int]:
        return familiarity.in_new_forms(self._tally)

    def opinion(self, number: int, own_start: float, of_whole: float, of_opening: float) -> Opinion:
        """`own_start` is that of the whole view, where it stands alone."""
        tally, start = self._tally, self._start
        whole, opening = tally.details(number), tally.details(tally.messages + number)
        factors, log_odds = self._blend(whole, opening, of_whole, of_opening)
        alone, doubt = own_start + of_whole, 0.0
        is_repeat = (whole.in_spam if alone > 0 else whole.in_ham) >= REPEAT_SHARE * whole.tokens
        if is_repeat:
            if (alone > log_odds) == (alone > 0):
                factors, start, log_odds = _WHOLE_ALONE, own_start, alone
        else:
            novelty, no_echo = familiarity.doubts(whole, opening, self._maturity, self._scarcity)
            doubt = novelty + no_echo
            if number in self._in_new_forms:
                doubt = max(doubt, log_odds - self._apart_from_form(number) + familiarity.FORM_DOUBT)
            elif log_odds < PLAIN_SPAM and of_opening > 0 and whole.tokens > PADDED_TOKENS:
                excess = start + of_opening + self._padding(whole, opening) - novelty - PLAIN_SPAM
                if excess > 0:
                    return self._by_opening(number, of_opening, excess)
        weights = partial(_weights, tally, number, factors)
        return Opinion(tally.layer, logistic(log_odds), start, weights, doubt, "score", (), is_repeat)

    def _blend(
        self, whole: Details, opening: Details, of_whole: float, of_opening: float
    ) -> tuple[Factors, float]:
        own_words = OWN_WORDS * self._maturity / (opening.tokens + SILENT_TOKENS)
        strongest = STRONGEST / (whole.strength + SILENT_STRENGTH)
        particular = PARTICULAR * self._maturity * corrected.scales(whole.particular_say)[0]
        from_opening = OPENING * of_opening + own_words * opening.only_in_ham
        kept = LEAST_OPENING / min(from_opening, LEAST_OPENING)
        return Factors(WHOLE, OPENING * kept, own_words * kept, strongest, particular), (
            self._start
            + WHOLE * of_whole
            + from_opening * kept
            + strongest * whole.strong_odds
            + particular * whole.particular_corrections
        )

    def _apart_from_form(self, number: int) -> float:
        """The log-odds without the tokens that much spam has, as those may have come with the form."""
        tally = self._tally
        span = tally.span(number)
        sums = tally.rows[:, span].sum(axis=1, where=tally.is_particular[span])
        return self._start + corrected.log_odds(*sums.tolist())

    def _padding(self, whole: Details, opening: Details) -> float:
        """What to add to the opening's log-odds, to judge by it alone."""
        return (
            PADDING * min(whole.only_in_ham / whole.tokens, MOST_PADDING)
            + OWN_OPENING * opening.only_in_ham / (opening.tokens + SILENT_TOKENS)
            - HANDICAP
            - YOUNG_HANDICAP * (1 - self._maturity)
        )

    def _by_opening(self, number: int, of_opening: float, excess: float) -> Opinion:
        log_odds = PLAIN_SPAM + PAST_PLAIN * math.log1p(excess)
        caution = Term("judged by its opening alone", log_odds - self._start - of_opening)
        weights = partial(_weights, self._tally, number, _OPENING_ALONE)
        return Opinion(self._tally.layer, logistic(log_odds), self._start, weights, 0, "opening", (caution,))


def _weights(tally: Tally, number: int, factors: Factors) -> Floats:
    """A message's log-odds, token by token."""

    def pulls(bag: int, factor: float) -> tuple[slice, Floats]:
        span, (for_corrections, for_odds) = tally.span(bag), corrected.scales(tally.sums[bag][SAY])
        corrections, odds = tally.rows[CORRECTIONS, span], tally.rows[ODDS, span]
        return span, corrections * (factor * for_corrections) + odds * (factor * for_odds)

    whole, weights = pulls(number, factors.whole)
    if factors is not _WHOLE_ALONE:
        opening, its_weights = pulls(tally.messages + number, factors.opening)
        rows = tally.detail_rows
        its_weights += (rows[KNOWN, opening] - rows[IN_SPAM, opening]) * factors.own_words
        np.add.at(weights, tally.keys[whole].searchsorted(tally.keys[opening]), its_weights)
        weights += rows[STRONG_ODDS, whole] * factors.strongest
        weights += rows[PARTICULAR_CORRECTIONS, whole] * factors.particular
    return weights

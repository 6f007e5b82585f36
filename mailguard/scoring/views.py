"""The default scorer's opinion: three views of one message, added in log-odds.

The whole message is weighed as `corrected.py` says. Its opening is weighed again, as that is what a reader
sees first and what padding does not reach. Its strongest tokens are heard apart from the many weak ones.
All three read the same counts, so they add nothing to the store, and each is a sum over tokens.
"""

import math
from functools import partial
from typing import NamedTuple

from mailguard.features.tokens import Bags
from mailguard.scoring import corrected, familiarity
from mailguard.scoring.layer import Layer
from mailguard.scoring.opinion import Opinion
from mailguard.scoring.scores import Floats, logistic
from mailguard.scoring.sums import CORRECTIONS, IN_SPAM, KNOWN, ODDS, STRONG_ODDS, Sums, Tally


class Blend(NamedTuple):
    """How much each view counts."""

    whole: float = 0.0
    opening: float = 0.0
    own_words: float = 0.0
    """For the share of the opening that only ham has used: the site's names and its trade."""
    strongest: float = 0.0


ALL_VIEWS = Blend(whole=0.74, opening=0.14, own_words=-6.5, strongest=0.21)
WHOLE_ALONE, OPENING_ALONE = Blend(whole=1.0), Blend(opening=1.0)
# Added to the divisors, so that a few tokens, or only weak ones, say little.
SILENT_TOKENS, SILENT_STRENGTH = 5, 200.0
INTERCEPT, SCARCE_SPAM, SCARCE_HAM = 1.25, 0.6, 0.9

REPEAT_SHARE = 0.97
"""With this share of its tokens in one class, a message is all but a lesson. Its step has settled the whole
view, so that one decides, and a correction always mends the message that it was made on."""

# A message may be padded if it is this long, and ham has used less than this share of its opening.
PADDED_TOKENS, PADDED_HAM_SHARE = 250, 0.9
OPENING_HANDICAP = 4.2
"""Taken from an opening that is judged alone. Good mail, too, can begin like spam."""
PLAIN_SPAM = math.log(9)


def opinions(layer: Layer, bags: Bags) -> list[Opinion]:
    tally = Tally(layer, bags)
    usual_start, repeat_start = starting_log_odds(layer), corrected.starting_log_odds(layer.spam, layer.ham)
    in_new_forms = familiarity.in_new_forms(layer, tally)
    found: list[Opinion] = []
    for span, whole, opening in zip(bags.spans(), tally.of_messages(), tally.of_openings(), strict=True):
        of_whole, of_opening = _log_odds(whole), _log_odds(opening)
        held = whole.in_spam if repeat_start + of_whole > 0 else whole.in_ham
        if is_repeat := held >= REPEAT_SHARE * whole.tokens:
            blend, start, log_odds = WHOLE_ALONE, repeat_start, repeat_start + of_whole
        else:
            blend, start = ALL_VIEWS, usual_start
            log_odds = (
                start
                + blend.whole * of_whole
                + blend.opening * of_opening
                + blend.own_words * (opening.known - opening.in_spam) / (opening.tokens + SILENT_TOKENS)
                + blend.strongest * whole.strong_odds / (whole.strength + SILENT_STRENGTH)
            )
        rule, doubt = "score", 0.0
        alone = usual_start - OPENING_HANDICAP + of_opening
        if log_odds < PLAIN_SPAM < alone and _may_be_padded(whole, opening):
            rule, blend, start, log_odds = "opening", OPENING_ALONE, usual_start - OPENING_HANDICAP, alone
        if log_odds > -6 and not is_repeat:
            doubt = familiarity.doubt(layer, whole, opening)
            if len(found) in in_new_forms:
                proven = usual_start + _log_odds(familiarity.apart_from_form(layer, tally, span))
                doubt = max(doubt, log_odds - proven + familiarity.FORM_DOUBT)
        weights = partial(_weights, tally, span, blend, whole, opening)
        found.append(Opinion(layer, logistic(log_odds), start, weights, doubt, rule, (), is_repeat))
    return found


def starting_log_odds(layer: Layer) -> float:
    """It undoes the lean towards whichever class has far more lessons."""
    few_spam = math.log(max(1 / corrected.class_ratio(layer.spam, layer.ham), 1))
    return INTERCEPT + SCARCE_SPAM * few_spam - SCARCE_HAM * familiarity.scarcity(layer)


def _may_be_padded(whole: Sums, opening: Sums) -> bool:
    return whole.tokens > PADDED_TOKENS and opening.in_ham < PADDED_HAM_SHARE * opening.tokens


def _log_odds(sums: Sums) -> float:
    for_corrections, for_odds = corrected.scales(sums.say)
    return for_corrections * sums.corrections + for_odds * sums.odds


def _weights(tally: Tally, span: slice, blend: Blend, whole: Sums, opening: Sums) -> Floats:
    """The sum in `opinions`, token by token."""
    rows = tally.rows[:, span]

    def pulls(view: Sums, share: float) -> Floats:
        for_corrections, for_odds = corrected.scales(view.say)
        terms: Floats = rows[CORRECTIONS] * (share * for_corrections) + rows[ODDS] * (share * for_odds)
        return terms

    weights = pulls(whole, blend.whole)
    if blend is not WHOLE_ALONE:
        own_words = (rows[KNOWN] - rows[IN_SPAM]) * (blend.own_words / (opening.tokens + SILENT_TOKENS))
        weights += (pulls(opening, blend.opening) + own_words) * tally.bags.in_opening[span]
        weights += rows[STRONG_ODDS] * (blend.strongest / (whole.strength + SILENT_STRENGTH))
    return weights

"""How far a message is unlike the lessons, as the log-odds that its score may owe to that alone.

Spam is more varied than one site's good mail, so whatever is new looks like spam: another language, a first
invoice, a first newsletter. Real spam repeats itself, down to its pairs of words, and that tells them apart.
"""

import math

import numpy as np

from mailguard.features.tokens import place_keys
from mailguard.scoring.corrected import class_ratio
from mailguard.scoring.layer import Layer
from mailguard.scoring.sums import Sums, Tally
from mailguard.scoring.table import HAM

# The share of known tokens that a well taught site expects, and the lessons at which it expects half that.
USUAL_SHARE, HALFWAY_LESSONS = 0.85, 230
OPENING_PART = 0.25
"""The opening's part in that share. Headers and footers are much alike in any mail."""
NOVELTY_DOUBT = 11.0
# A short message has little else to go by.
USUAL_TOKENS, LEAST_TOKENS, BREVITY_POWER = 400, 50, 0.4
SCARCITY_DOUBT = 6.5

FORMS = place_keys([b"html", b"list-unsubscribe"])
"""The marks of bulk mail. Each brings dozens of tokens with it, which all say the same thing."""
# A form is new until this many ham lessons have it, or this share of them.
FORM_LESSONS, FORM_SHARE = 3, 0.01
# A token may have come with the form if more spam lessons hold it than both this share and this number.
COMMON_SHARE, COMMON_LESSONS = 0.02, 25
FORM_DOUBT = 2.6


def scarcity(layer: Layer) -> float:
    """It is zero up to two spam lessons for each of ham. Past that, much good mail has not been seen."""
    return math.log(max(class_ratio(layer.spam, layer.ham) / 2, 1))


def doubt(layer: Layer, whole: Sums, opening: Sums) -> float:
    lessons = min(layer.spam, layer.ham)
    expected = USUAL_SHARE * lessons / (lessons + HALFWAY_LESSONS)
    known = whole.known / whole.tokens
    familiarity = known + OPENING_PART * ((opening.known + 1) / (opening.tokens + 1) - known)
    brevity = math.pow(USUAL_TOKENS / (whole.tokens + LEAST_TOKENS), BREVITY_POWER)
    from_novelty = NOVELTY_DOUBT * max(expected - familiarity, 0) * brevity
    return from_novelty + SCARCITY_DOUBT * scarcity(layer) * (1 - known)


def in_new_forms(layer: Layer, tally: Tally) -> set[int]:
    """The numbers of the messages that have a form which the lessons know only from spam, or not at all."""
    keys, numbers = tally.bags.keys, set()
    for form in FORMS:
        found = (keys == form).nonzero()[0]
        if len(found) and tally.counts[found[0], HAM] < min(FORM_LESSONS, FORM_SHARE * layer.ham):
            numbers.update(np.searchsorted(tally.bags.bounds[1:], found, "right").tolist())
    return numbers


def apart_from_form(layer: Layer, tally: Tally, span: slice) -> Sums:
    return tally.of_rare_tokens(span, max(COMMON_SHARE * layer.spam, COMMON_LESSONS))

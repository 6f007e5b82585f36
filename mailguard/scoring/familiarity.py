"""How far a message is unlike the lessons, as the log-odds that its score may owe to that alone.

Spam is more varied than one site's good mail, so whatever is new looks like spam: another language, a first
invoice, a first newsletter. Real spam repeats itself, down to its pairs of words, and that tells them apart.
"""

import math

from mailguard.message.features.tokens import place_keys
from mailguard.scoring.corrected import class_ratio
from mailguard.scoring.layer import Layer
from mailguard.scoring.sums import Details, Tally

HALFWAY_LESSONS = 170
# The shares of known tokens, and of echoes of particular spam, that a well taught site expects in spam.
USUAL_KNOWN, USUAL_ECHOES = 0.75, 0.15
NOVELTY_DOUBT, ECHO_DOUBT, SCARCITY_DOUBT = 10.0, 15.0, 7.0
OPENING_PART = 0.17
"""The opening's part in the known share. Headers and footers are much alike in any mail."""
# A short message has little else to go by.
USUAL_TOKENS, LEAST_TOKENS = 400, 50

FORMS = place_keys([b"html", b"list-unsubscribe"])
"""The marks of bulk mail. Each brings dozens of tokens with it, which all say the same thing."""
# A form is new until this many ham lessons have it, or this share of them.
FORM_LESSONS, FORM_SHARE = 3, 0.01
FORM_DOUBT = 3.2


def maturity(layer: Layer) -> float:
    """From 0 to 1. To a young model nearly everything is new or rare, which then means nothing."""
    lessons = min(layer.spam, layer.ham)
    return lessons / (lessons + HALFWAY_LESSONS)


def scarcity(layer: Layer) -> float:
    """It is zero up to two spam lessons for each of ham. Past that, much good mail has not been seen."""
    return math.log(max(class_ratio(layer.spam, layer.ham) / 2, 1))


def doubts(whole: Details, opening: Details, maturity: float, scarcity: float) -> tuple[float, float]:
    """For the tokens that no lesson has, and for a lack of those that real spam would repeat."""
    known = whole.known / whole.tokens
    familiarity = known + OPENING_PART * ((opening.known + 1) / (opening.tokens + 1) - known)
    brevity = math.sqrt(USUAL_TOKENS / (whole.tokens + LEAST_TOKENS))
    novelty = NOVELTY_DOUBT * max(USUAL_KNOWN * maturity - familiarity, 0) * brevity
    no_echo = ECHO_DOUBT * max(USUAL_ECHOES * maturity - whole.echoes / whole.tokens, 0) * brevity
    return novelty + SCARCITY_DOUBT * scarcity * (1 - known), no_echo


def in_new_forms(tally: Tally) -> set[int]:
    """The messages that have a form which the lessons know only from spam, or not at all."""
    numbers = set()
    for form in FORMS:
        found = (tally.keys == form).nonzero()[0]
        if len(found) and tally.ham[found[0]] < min(FORM_LESSONS, FORM_SHARE * tally.layer.ham):
            numbers.update(tally.bounds[1:].searchsorted(found, "right").tolist())
    return numbers

"""Mail that means what the samples mean, in words that they never use."""

from tests.support.mail import message

LIKE_SPAM = message("Jackpot gambling sweepstakes: collect free money rewards, bargain coupons.", "Jackpot")
LIKE_HAM = message("Committee conference tomorrow: planning timetable, project memo, summary.", "Committee")
LESSONS = 26


def asking(model, **settings):
    return {"semantic": {"model": str(model), **settings}}


def meaning(result):
    """What the second opinion said, if it was asked for."""
    return next((found for found in result.checks if found.check == "meaning"), None)

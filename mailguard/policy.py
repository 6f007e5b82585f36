"""From a score to a verdict and an action. No I/O."""

import math

from mailguard.config.filter import FilterSettings
from mailguard.mail import Action, Judgement, Verdict
from mailguard.message.marking import SPAM_POINTS

FAULT = Judgement("unsure", 0.5, rule="scoring-error")
_GTUBE_POINTS = 1000.0


def verdict_of(score: float, settings: FilterSettings) -> Verdict:
    # Mail that is bad enough to refuse is spam, wherever the cutoff for tagging lies.
    if score >= spam_cutoff(settings):
        return "spam"
    return "ham" if score < settings.ham_below else "unsure"


def spam_cutoff(settings: FilterSettings) -> float:
    return min(settings.spam_above, settings.reject_above or 1)


def is_trained(spam_lessons: int, ham_lessons: int, settings: FilterSettings) -> bool:
    return min(spam_lessons, ham_lessons) >= settings.min_lessons


def judge(score: float, trained: bool, has_gtube: bool, category: str, settings: FilterSettings) -> Judgement:
    if has_gtube:
        return Judgement("spam", 1.0, _action(1.0, settings), "gtube", _GTUBE_POINTS)
    if not trained:
        return Judgement("untrained", score, rule="untrained", category=category)
    verdict = verdict_of(score, settings)
    points = _points(score, spam_cutoff(settings))
    return Judgement(
        verdict, score, _action(score, settings), "score", points, "" if verdict == "spam" else category
    )


def _action(score: float, settings: FilterSettings) -> Action:
    return "reject" if settings.reject_above is not None and score >= settings.reject_above else "deliver"


def _points(score: float, cutoff: float) -> float:
    """One point for each unit of log-odds from the cutoff, rounded down so that nothing rounds up to spam."""
    points = math.floor(10 * (SPAM_POINTS + _log_odds(score) - _log_odds(cutoff))) / 10
    return max(points, SPAM_POINTS) if score >= cutoff else min(points, SPAM_POINTS - 0.1)


def _log_odds(score: float) -> float:
    return math.log(max(score, 1e-12) / max(1 - score, 1e-12))

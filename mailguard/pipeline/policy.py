"""From a score to a verdict and an action. No I/O."""

import math
from collections.abc import Iterable

from msgspec import structs

from mailguard.config import Config
from mailguard.config.cutoffs import policy_for
from mailguard.config.filter import FilterSettings
from mailguard.message.marking import SPAM_POINTS
from mailguard.verdict import Action, Judgement, Verdict

FAULT = Judgement("unsure", 0.5, rule="scoring-error")
REPLY_LOG_ODDS = -3.0
"""How far a reply to our own mail leans to ham."""

_GTUBE_POINTS, _LIST_POINTS = 1000.0, 100.0
_ACTIONS: tuple[Action, ...] = ("deliver", "quarantine", "reject")
_VERDICTS: tuple[Verdict, ...] = ("ham", "untrained", "unsure", "spam")


def settings_for(person: str, config: Config) -> FilterSettings:
    settings, at_most = policy_for(person, config)
    if at_most == "deliver":
        return structs.replace(settings, reject_above=None, quarantine_above=None)
    if at_most == "quarantine":
        held = min(filter(None, (settings.quarantine_above, settings.reject_above)), default=None)
        return structs.replace(settings, reject_above=None, quarantine_above=held)
    return settings


def spam_cutoff(settings: FilterSettings) -> float:
    """Mail that is bad enough to hold or refuse is spam, wherever the cutoff for tagging lies."""
    return min(settings.spam_above, settings.quarantine_above or 1, settings.reject_above or 1)


def verdict_of(score: float, settings: FilterSettings) -> Verdict:
    if score >= spam_cutoff(settings):
        return "spam"
    return "ham" if score < settings.ham_below else "unsure"


def is_trained(spam_lessons: int, ham_lessons: int, settings: FilterSettings) -> bool:
    return min(spam_lessons, ham_lessons) >= settings.min_lessons


def judge(
    score: float,
    trained: bool,
    has_gtube: bool,
    category: str,
    settings: FilterSettings,
    listed: str = "",
    is_reply: bool = False,
) -> Judgement:
    """`listed` is the rule from the allow and deny lists, if one applies."""
    if has_gtube:
        judgement = Judgement("spam", 1.0, _action(1.0, settings), "gtube", _GTUBE_POINTS)
    elif listed.startswith("deny"):
        judgement = Judgement("spam", 1.0, _action(1.0, settings), listed, _LIST_POINTS)
    elif listed:
        judgement = Judgement("ham", 0.0, "deliver", listed, -_LIST_POINTS, category)
    elif not trained:
        judgement = Judgement("untrained", score, "deliver", "untrained", 0.0, category)
    else:
        if is_reply:
            score = 1 / (1 + math.exp(-_log_odds(score) - REPLY_LOG_ODDS))
        verdict, rule = verdict_of(score, settings), "reply" if is_reply else "score"
        points, category = _points(score, spam_cutoff(settings)), "" if verdict == "spam" else category
        judgement = Judgement(verdict, score, _action(score, settings), rule, points, category)
    return judgement._replace(action="deliver") if is_reply else judgement


def mildest(judgements: Iterable[Judgement]) -> Judgement:
    """For one copy to all: nobody's wanted mail is flagged or refused for another's taste."""
    return min(
        judgements, key=lambda one: (_ACTIONS.index(one.action), _VERDICTS.index(one.verdict), one.score)
    )


def _action(score: float, settings: FilterSettings) -> Action:
    if settings.reject_above and score >= settings.reject_above:
        return "reject"
    return "quarantine" if settings.quarantine_above and score >= settings.quarantine_above else "deliver"


def _points(score: float, cutoff: float) -> float:
    """One point for each unit of log-odds from the cutoff, rounded down so that nothing rounds up to spam."""
    points = math.floor(10 * (SPAM_POINTS + _log_odds(score) - _log_odds(cutoff))) / 10
    return points if (points >= SPAM_POINTS) == (score >= cutoff) else SPAM_POINTS - 0.1 * (score < cutoff)


def _log_odds(score: float) -> float:
    return math.log((score + 1e-15) / (1 - score + 1e-15))

"""A score against the cutoffs: its verdict, its points and its action. `decide.py` says when they count."""

import math
from typing import Literal

from msgspec import Struct

from mailguard.config.cutoffs import Policy
from mailguard.config.filter import FilterSettings
from mailguard.core.verdict import FAULT, Action, Decision, RuleCode, Verdict
from mailguard.message.headers.marking import SPAM_POINTS
from mailguard.scoring.opinion import Opinion


class Limit(Struct, frozen=True):
    """A cap on a score from presumed lessons. Such a score never has mail held or refused."""

    at_most: Literal["mark", "unsure"]
    rule: RuleCode
    """Named in place of a score that passes `spam_above`."""


_ONLY_MARKS = Limit("mark", RuleCode.STARTER)


class WordScore(Struct, frozen=True):
    """What one recipient's model makes of a message."""

    score: float
    lessons: int
    """How many lessons that model has of its rarer class."""
    category: str = ""
    rule: str = RuleCode.SCORE
    limit: Limit | None = None

    @classmethod
    def of(cls, opinion: Opinion, category: str = "") -> "WordScore":
        layer = opinion.layer
        limit = _ONLY_MARKS if opinion.rule == RuleCode.STARTER else None
        return cls(opinion.score, min(layer.spam, layer.ham), category, opinion.rule, limit)


UNSCORED = WordScore(FAULT.score, 0, rule=FAULT.rule)


def verdict_of(score: float, settings: FilterSettings) -> Verdict:
    if score >= settings.spam_above:
        return "spam"
    return "ham" if score < settings.ham_below else "unsure"


def by_score(score: float, rule: str, category: str, settings: FilterSettings) -> Decision:
    verdict, points = verdict_of(score, settings), _points(score, settings.spam_above)
    return Decision(verdict, score, "deliver", rule, points, "" if verdict == "spam" else category)


def actions_by_cutoffs(score: float, policy: Policy, may_reject: bool) -> list[Action]:
    """For spam: the actions that the cutoffs ask for and the recipient allows, the harshest first."""
    settings, at_most = policy.settings, policy.at_most
    rejects = score >= (settings.reject_above or math.inf)
    holds = score >= (settings.quarantine_above or math.inf) or (rejects and at_most == "quarantine")
    actions: list[Action] = []
    if rejects and at_most == "reject" and may_reject:
        actions.append("reject")
    if holds and at_most != "deliver":
        actions.append("quarantine")
    return [*actions, "deliver"]


def _points(score: float, cutoff: float) -> float:
    """One point for each unit of log-odds from the cutoff, rounded down so that nothing rounds up to spam."""
    points = math.floor(10 * (SPAM_POINTS + _log_odds(score) - _log_odds(cutoff))) / 10
    return points if (points >= SPAM_POINTS) == (score >= cutoff) else SPAM_POINTS - 0.1 * (score < cutoff)


def leaned(score: float, log_odds: float) -> float:
    return 1 / (1 + math.exp(-_log_odds(score) - log_odds))


def _log_odds(score: float) -> float:
    return math.log((score + 1e-15) / (1 - score + 1e-15))

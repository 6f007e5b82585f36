"""The one place where a message's fate is decided. No I/O."""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from mailguard.config.cutoffs import Policy
from mailguard.config.filter import FilterSettings
from mailguard.envelope import Envelope
from mailguard.message.marking import SPAM_POINTS
from mailguard.verdict import RELEASED, Action, CheckResult, Decision, Effect, Verdict

REPLY_LOG_ODDS = -3.0
"""How far a reply to our own mail leans to ham."""

_GTUBE_POINTS, _CERTAIN_POINTS = 1000.0, 100.0
_ACTIONS: tuple[Action, ...] = ("deliver", "quarantine", "reject")
_VERDICTS: tuple[Verdict, ...] = ("ham", "untrained", "unsure", "spam")


class WordScore(NamedTuple):
    """What one recipient's model makes of a message."""

    score: float
    lessons: int
    """How many that model has of its rarer class."""
    category: str = ""


def decide(results: Sequence[CheckResult], words: WordScore, policy: Policy, envelope: Envelope) -> Decision:
    """For one recipient. Where several results ask for the same effect, the first names the rule."""
    return in_mode(_decide(results, words, policy, envelope), policy.settings)


def in_mode(decision: Decision, settings: FilterSettings) -> Decision:
    """An observer keeps its verdict, and gives up all that anybody could act on."""
    if not settings.observes:
        return decision
    return decision._replace(action="deliver", points=0.0, category="", would=decision.action)


def _decide(results: Sequence[CheckResult], words: WordScore, policy: Policy, envelope: Envelope) -> Decision:
    rules: dict[Effect, str] = {result.effect: result.rule for result in reversed(results)} if results else {}
    if "release" in rules:
        return RELEASED
    if rule := rules.get("deny"):
        decision = Decision(
            "spam", 1.0, "deliver", rule, _GTUBE_POINTS if rule == "gtube" else _CERTAIN_POINTS
        )
    elif rule := rules.get("allow"):
        decision = Decision("ham", 0.0, "deliver", rule, -_CERTAIN_POINTS, words.category)
    elif rule := rules.get("suspect"):
        decision = Decision("spam", 1.0, "deliver", rule, _CERTAIN_POINTS)
    elif words.lessons < policy.settings.min_lessons:
        decision = Decision("untrained", words.score, "deliver", "untrained", 0.0, words.category)
    elif rule := rules.get("reply"):
        decision = _by_score(_leaned(words.score, REPLY_LOG_ODDS), rule, words.category, policy.settings)
    else:
        decision = _by_score(words.score, "score", words.category, policy.settings)
    # Somebody is waiting for a reply, so it always reaches them.
    if decision.verdict != "spam" or "reply" in rules:
        return decision
    action = _action(decision.score, policy, envelope.can_reject and "keep" not in rules, envelope.can_hold)
    return decision if action == "deliver" else decision._replace(action=action)


def mildest(decisions: Iterable[Decision]) -> Decision:
    """For one copy to all: nobody's wanted mail is flagged or refused for another's taste."""
    return min(
        decisions,
        key=lambda one: (_ACTIONS.index(one.would or one.action), _VERDICTS.index(one.verdict), one.score),
    )


def verdict_of(score: float, settings: FilterSettings) -> Verdict:
    if score >= settings.spam_above:
        return "spam"
    return "ham" if score < settings.ham_below else "unsure"


def _by_score(score: float, rule: str, category: str, settings: FilterSettings) -> Decision:
    verdict, points = verdict_of(score, settings), _points(score, settings.spam_above)
    return Decision(verdict, score, "deliver", rule, points, "" if verdict == "spam" else category)


def _action(score: float, policy: Policy, can_reject: bool, can_hold: bool) -> Action:
    """For spam: the harshest that the cutoffs ask for, the recipient allows and the front end can do."""
    settings, at_most = policy
    if at_most == "deliver":
        return "deliver"
    rejects = score >= (settings.reject_above or math.inf)
    holds = score >= (settings.quarantine_above or math.inf) or (rejects and at_most == "quarantine")
    if rejects and at_most == "reject" and can_reject:
        return "reject"
    return "quarantine" if holds and can_hold else "deliver"


def _points(score: float, cutoff: float) -> float:
    """One point for each unit of log-odds from the cutoff, rounded down so that nothing rounds up to spam."""
    points = math.floor(10 * (SPAM_POINTS + _log_odds(score) - _log_odds(cutoff))) / 10
    return points if (points >= SPAM_POINTS) == (score >= cutoff) else SPAM_POINTS - 0.1 * (score < cutoff)


def _leaned(score: float, log_odds: float) -> float:
    return 1 / (1 + math.exp(-_log_odds(score) - log_odds))


def _log_odds(score: float) -> float:
    return math.log((score + 1e-15) / (1 - score + 1e-15))

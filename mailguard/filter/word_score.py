"""A score against the cutoffs: its verdict, its points and its action. `decide.py` says when they count."""

import math
from typing import Literal

from msgspec import Struct, structs

from mailguard.config.cutoffs import Policy
from mailguard.config.filter import FilterSettings
from mailguard.core.verdict import FAULT, Action, Decision, RuleCode, Verdict
from mailguard.message.headers.marking import SPAM_POINTS
from mailguard.scoring.opinion import Opinion

_LEAST_UNDER, _MOST_UNDER = 0.05, 0.1


class Limit(Struct, frozen=True):
    """A cap on a score from presumed lessons. Such a score never has mail held or refused."""

    at_most: Literal["mark", "unsure"]
    rule: RuleCode
    """Named in place of a score that passes `spam_above`."""


class WordScore(Struct, frozen=True):
    """What one recipient's model makes of a message."""

    score: float
    lessons: int
    """How many lessons that model has of its rarer class."""
    category: str = ""
    doubt: float = 0.0
    """The log-odds by which unfamiliar mail must clear a cutoff."""
    rule: str = RuleCode.SCORE
    limit: Limit | None = None

    @classmethod
    def of(cls, opinion: Opinion, category: str = "") -> "WordScore":
        layer = opinion.layer
        return cls(opinion.score, min(layer.spam, layer.ham), category, opinion.doubt, opinion.rule)

    @property
    def proven(self) -> float:
        """The highest cutoff that it clears."""
        return leaned(self.score, -self.doubt) if self.doubt else self.score

    def leaned_to_ham(self, log_odds: float, rule: str) -> "WordScore":
        """The lean uses up as much of the doubt, or the two together would excuse plain spam."""
        doubt = max(self.doubt + log_odds, 0.0)
        return structs.replace(self, score=leaned(self.score, log_odds), doubt=doubt, rule=rule)


UNSCORED = WordScore(FAULT.score, 0, rule=FAULT.rule)


def with_doubt(words: WordScore, settings: FilterSettings) -> WordScore:
    """Unfamiliar mail stays just under the first cutoff that it passes only by what is in doubt."""
    proven, cleared = words.proven, 0.0
    for cutoff in filter(None, (settings.spam_above, settings.quarantine_above, settings.reject_above)):
        if proven < cutoff <= words.score:
            # The further past the cutoff, the closer under it, so that such mail keeps its order.
            under = _LEAST_UNDER + _MOST_UNDER / (1 + _log_odds(words.score) - _log_odds(cutoff))
            return structs.replace(
                words, score=max(leaned(cutoff, -under), cleared), rule=RuleCode.UNFAMILIAR
            )
        cleared = cutoff
    return words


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

"""The one place where a message's fate is decided. No I/O."""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple, get_args

from mailguard.config.cutoffs import Policy
from mailguard.config.filter import FilterSettings
from mailguard.envelope import Envelope
from mailguard.message.marking import SPAM_POINTS
from mailguard.scoring.opinion import Opinion
from mailguard.verdict import (
    FAULT,
    GREYLIST,
    RELEASED,
    Action,
    CheckResult,
    Decision,
    Effect,
    Harshest,
    Verdict,
)

REPLY_LOG_ODDS = -3.0
"""How far a reply to our own mail leans to ham."""
DOMAIN_LOG_ODDS = 1.0
"""How far a domain's record leans. It is little, as a shared domain may not have shown itself yet."""
UNFAMILIAR = "unfamiliar"
UNFILTERED = "unfiltered"

_LEAST_UNDER, _MOST_UNDER = 0.05, 0.1
_GTUBE_POINTS, _CERTAIN_POINTS = 1000.0, 100.0
_PRESUMING: tuple[Effect, ...] = ("spare", "tag-only")
_FURTHEST_TO_HAM = -100.0
_ACTIONS = get_args(Action)
_VERDICTS: tuple[Verdict, ...] = ("ham", "untrained", "unsure", "spam")
_RULINGS: dict[Effect, Action] = {
    "rule-ham": "deliver",
    "rule-spam": "deliver",
    "rule-quarantine": "quarantine",
    "rule-reject": "reject",
}
_IMPOSED: tuple[Effect, ...] = ("virus", "defer", "deny", *_RULINGS)
_PROTECTIONS = ("own-domain", "protected-name")
_LEANED = ("score", UNFAMILIAR, "untrained", "self-taught", "reply", "good-domain", "bad-domain")
"""The codes of decisions that rest on a score, and so can be leaned."""


class WordScore(NamedTuple):
    """What one recipient's model makes of a message."""

    score: float
    lessons: int
    """How many that model has of its rarer class."""
    category: str = ""
    doubt: float = 0.0
    """The log-odds by which unfamiliar mail must clear a cutoff."""
    rule: str = "score"

    @classmethod
    def of(cls, opinion: Opinion, category: str = "") -> "WordScore":
        layer = opinion.layer
        return cls(opinion.score, min(layer.spam, layer.ham), category, opinion.doubt, opinion.rule)

    @property
    def proven(self) -> float:
        """The highest cutoff that it clears."""
        return _leaned(self.score, -self.doubt) if self.doubt else self.score


def results_for(person: str, results: Sequence[CheckResult]) -> list[CheckResult]:
    """Those that bear on one recipient."""
    personal = {result.check for result in results if result.person == person}
    return [result for result in results if result.person == (person if result.check in personal else "")]


def decide(results: Sequence[CheckResult], words: WordScore, policy: Policy, envelope: Envelope) -> Decision:
    """For one recipient."""
    decision = _decide(results, words, policy, envelope)
    if results:
        decision = _greylisted(overruled(decision, results, policy, envelope), results, policy)
    if policy.is_unfiltered and decision.verdict != "ham" and not _is_imposed(decision, results):
        decision = Decision("ham", 0.0, "deliver", UNFILTERED, 0.0, decision.category)
    return _in_mode(decision, policy.settings, envelope)


def _is_imposed(decision: Decision, results: Sequence[CheckResult]) -> bool:
    """Whether it rests on something that a recipient cannot turn off."""
    if any(one.effect in _IMPOSED for one in results):
        return True
    is_protected = any(one.effect == "suspect" and one.rule in _PROTECTIONS for one in results)
    return decision.verdict == "spam" and (is_protected or sum(one.lean for one in results) > 0)


def _in_mode(decision: Decision, settings: FilterSettings, envelope: Envelope) -> Decision:
    """An observer keeps its verdict, and gives up all that anybody could act on."""
    if envelope.leaves:
        decision = decision._replace(leaves=True)
    if not settings.observes:
        return decision
    return decision._replace(action="deliver", points=0.0, category="", would=decision.action)


def _decide(results: Sequence[CheckResult], words: WordScore, policy: Policy, envelope: Envelope) -> Decision:
    rules, settings = _rules(results) if results else {}, policy.settings
    if words.doubt and words.score >= settings.spam_above and words.lessons >= settings.min_lessons:
        words = with_doubt(words, settings)
    if not rules:
        decision = _by_words(rules, words, settings)
    elif barred := _barred(rules, envelope):
        return barred
    elif "release" in rules:
        return RELEASED._replace(rule=rules["release"])
    else:
        decision = (
            _certain(rules, words)
            or _by_record(rules, words, settings)
            or _by_presumed_words(rules, words, settings)
            or _by_words(rules, words, settings)
        )
    # Somebody is waiting for a reply, so it always reaches them.
    if decision.verdict != "spam" or "reply" in rules or decision.rule == rules.get("tag-only"):
        return decision
    # A sender's record makes mail only just spam, and never has it refused.
    is_by_record = decision.rule in (rules.get("bad"), rules.get("lean-spam"))
    can_reject = envelope.can_reject and "keep" not in rules and not is_by_record
    action = _action(decision.score, policy, can_reject, envelope.can_hold)
    return decision if action == "deliver" else decision._replace(action=action)


def _certain(rules: dict[Effect, str], words: WordScore) -> Decision | None:
    """The verdict of a list or a hard check, to which the words make no difference."""
    if rule := rules.get("deny"):
        return Decision("spam", 1.0, "deliver", rule, _GTUBE_POINTS if rule == "gtube" else _CERTAIN_POINTS)
    if rule := rules.get("allow"):
        return Decision("ham", 0.0, "deliver", rule, -_CERTAIN_POINTS, words.category)
    if rule := rules.get("suspect"):
        return Decision("spam", 1.0, "deliver", rule, _CERTAIN_POINTS)
    return None


def _by_record(rules: dict[Effect, str], words: WordScore, settings: FilterSettings) -> Decision | None:
    """The verdict of what people have taught about the sender."""
    if rule := rules.get("good"):
        return _by_score(0.0, rule, words.category, settings)
    is_spam_anyway = words.lessons >= settings.min_lessons and words.score >= settings.spam_above
    if (rule := rules.get("bad")) and not (is_spam_anyway and rules.keys().isdisjoint(_PRESUMING)):
        return _by_score(settings.spam_above, rule, "", settings)
    return None


def _by_presumed_words(
    rules: dict[Effect, str], words: WordScore, settings: FilterSettings
) -> Decision | None:
    """Strangers may have chosen those words. Points go no higher either, as a client may reject by them."""
    if rules.keys().isdisjoint(_PRESUMING):
        return None
    if (decision := _by_words(rules, words, settings)).verdict != "spam":
        return decision
    if rule := rules.get("spare"):
        return Decision("unsure", settings.spam_above * 0.99, "deliver", rule, SPAM_POINTS - 0.1)
    return decision._replace(rule=rules["tag-only"], points=SPAM_POINTS)


def _by_words(rules: dict[Effect, str], words: WordScore, settings: FilterSettings) -> Decision:
    """The verdict of the words, as leaned by weaker evidence."""
    if words.lessons < settings.min_lessons:
        return Decision("untrained", words.score, "deliver", "untrained", 0.0, words.category)
    if "bad" not in rules and (rule := rules.get("reply") or rules.get("lean-ham")):
        lean = REPLY_LOG_ODDS if "reply" in rules else -DOMAIN_LOG_ODDS
        return _by_score(_leaned(words.score, lean), rule, words.category, settings)
    if (rule := rules.get("lean-spam")) and verdict_of(words.score, settings) == "unsure":
        score = min(_leaned(words.score, DOMAIN_LOG_ODDS), settings.spam_above)
        return _by_score(score, rule, words.category, settings)
    return _by_score(words.score, words.rule, words.category, settings)


def score_for_rules(results: Sequence[CheckResult], words: WordScore, policy: Policy) -> float | None:
    """None where the words are not to be acted on."""
    if words.lessons < policy.settings.min_lessons or any(one.effect in _PRESUMING for one in results):
        return None
    return with_doubt(words, policy.settings).score if words.doubt else words.score


def overruled(
    decision: Decision, results: Sequence[CheckResult], policy: Policy, envelope: Envelope
) -> Decision:
    """What the administrator's rules make of a decision. The first with an action counts; leans add up."""
    ruling = next((one for one in results if one.effect in _RULINGS or one.lean), None)
    if not ruling:
        return decision
    rules = _rules(results)
    if "virus" in rules or "defer" in rules or "release" in rules:
        return decision
    ruling = next((one for one in results if one.effect in _RULINGS), ruling)
    if ruling.lean:
        return _leaned_by_rules(decision, results, policy, envelope)
    if ruling.effect == "rule-ham":
        ham = Decision("ham", 0.0, "deliver", ruling.rule, -_CERTAIN_POINTS, decision.category)
        return decision if "deny" in rules else ham
    if ruling.effect != "rule-spam":
        action = _within_reach(_RULINGS[ruling.effect], policy.at_most, envelope)
    elif decision.action == "reject":
        return decision
    else:
        # Whoever meant the rule to refuse mail would have said so.
        action = "deliver" if "reply" in rules else _action(1.0, policy, False, envelope.can_hold)
    return Decision("spam", 1.0, action, ruling.rule, _CERTAIN_POINTS)


def _leaned_by_rules(
    decision: Decision, results: Sequence[CheckResult], policy: Policy, envelope: Envelope
) -> Decision:
    """Untrained, the score starts level. If the fate changes, the rule that leans furthest is named."""
    total, rules = sum(one.lean for one in results), _rules(results)
    if not total or decision.rule not in _LEANED:
        return decision
    is_untrained = decision.verdict == "untrained"
    score = _leaned(0.5 if is_untrained else decision.score, max(total, _FURTHEST_TO_HAM))
    leaned = _by_score(score, decision.rule, decision.category, policy.settings)
    if is_untrained and leaned.verdict == "unsure":
        return decision
    if not rules.keys().isdisjoint(_PRESUMING):
        leaned = leaned._replace(points=min(leaned.points, SPAM_POINTS))
    elif leaned.verdict == "spam" and "reply" not in rules:
        can_reject = envelope.can_reject and "keep" not in rules
        leaned = leaned._replace(action=_action(score, policy, can_reject, envelope.can_hold))
    if (leaned.verdict, leaned.action) == (decision.verdict, decision.action):
        return leaned
    return leaned._replace(rule=max(results, key=lambda one: one.lean * total).rule)


def _within_reach(wanted: Action, at_most: Harshest, envelope: Envelope) -> Action:
    """What cannot be refused is held, and what cannot be held is delivered as spam."""
    if wanted == at_most == "reject" and envelope.can_reject:
        return "reject"
    return "quarantine" if at_most != "deliver" and envelope.can_hold else "deliver"


def _greylisted(decision: Decision, results: Sequence[CheckResult], policy: Policy) -> Decision:
    """A stranger's doubtful mail waits, unless somebody is waiting for it."""
    if decision.verdict not in ("unsure", "untrained") or decision.action != "deliver":
        return decision
    effects = {result.effect for result in results}
    is_doubtful = "greylist" in effects or ("greylist-unsure" in effects and decision.verdict == "unsure")
    if not is_doubtful or "reply" in effects or policy.at_most == "deliver":
        return decision
    return decision._replace(action="defer", rule=GREYLIST)


def decide_unscored(results: Sequence[CheckResult], policy: Policy, envelope: Envelope) -> Decision:
    """After a fault in scoring, which must not let a virus through, nor what a rule bars."""
    decision = _barred(_rules(results), envelope) or FAULT
    return _in_mode(overruled(decision, results, policy, envelope), policy.settings, envelope)


def _barred(rules: dict[Effect, str], envelope: Envelope) -> Decision | None:
    """What no list, score or recipient's setting can overrule."""
    if rule := rules.get("virus"):
        # Whether or not the mail server says so, these come from a queue, and a bounce would carry the virus.
        is_queued = envelope.via == "lmtp" or (envelope.via == "smtp" and envelope.queue_id)
        can_reject = envelope.can_reject and not is_queued
        can_hold = envelope.can_hold or envelope.can_replace
        action: Action = "reject" if can_reject else "quarantine" if can_hold else "defer"
        return Decision("spam", 1.0, action, rule, _GTUBE_POINTS)
    return Decision("unsure", 0.5, "defer", rule) if (rule := rules.get("defer")) else None


def with_doubt(words: WordScore, settings: FilterSettings) -> WordScore:
    """Unfamiliar mail stays just under the first cutoff that it passes only by what is in doubt."""
    proven, cleared = words.proven, 0.0
    for cutoff in filter(None, (settings.spam_above, settings.quarantine_above, settings.reject_above)):
        if proven < cutoff <= words.score:
            # The further past the cutoff, the closer under it, so that such mail keeps its order.
            under = _LEAST_UNDER + _MOST_UNDER / (1 + _log_odds(words.score) - _log_odds(cutoff))
            return words._replace(score=max(_leaned(cutoff, -under), cleared), rule=UNFAMILIAR)
        cleared = cutoff
    return words


def _rules(results: Sequence[CheckResult]) -> dict[Effect, str]:
    """Where several results ask for the same effect, the first names the rule."""
    pardoned = {("suspect", result.rule) for result in results if result.effect == "pardon"}
    return {one.effect: one.rule for one in reversed(results) if (one.effect, one.rule) not in pardoned}


def mildest(decisions: Iterable[Decision]) -> Decision:
    """For one copy to all: nobody's wanted mail is flagged or refused for another's taste."""
    return min(decisions, key=_harshness)


def _harshness(decision: Decision) -> tuple[int, bool, int, bool, float]:
    # The greylist's short wait is milder than a spam flag, and harsher than any other delivery.
    waits = decision.rule == GREYLIST
    action = "deliver" if waits else decision.would or decision.action
    # A copy that is held for all must show that a rule held it for some, or they could release it.
    hides_rule = action == "quarantine" and not decision.is_by_rule
    return _ACTIONS.index(action), hides_rule, _VERDICTS.index(decision.verdict), waits, decision.score


def apart(
    own: dict[str, Decision], shared: Decision, policy_of: Callable[[str], Policy], envelope: Envelope
) -> dict[str, Decision]:
    """The recipients' fates, as far as the front end can keep them apart. Empty if all get `shared`."""
    if envelope.answers_each:
        return own
    # The proxy pays for a second transaction only so that adding a recipient is no way round a rule.
    if envelope.can_drop_recipients or (
        envelope.via == "smtp" and any(one.is_by_rule and one.action != shared.action for one in own.values())
    ):
        return {
            to: its if its == shared else beside_one_copy(its, shared, policy_of(to))
            for to, its in own.items()
        }
    return {}


def beside_one_copy(own: Decision, shared: Decision, policy: Policy) -> Decision:
    """For a recipient who can be taken off a message, but who cannot refuse it while the others take it."""
    if shared.action not in ("deliver", "quarantine"):
        return shared
    if own.action == "reject":
        instead = (
            "quarantine" if own.is_by_rule else _action(own.score, policy, can_reject=False, can_hold=True)
        )
        own = own._replace(action=instead)
    return own if own.action == "quarantine" else shared


def verdict_of(score: float, settings: FilterSettings) -> Verdict:
    if score >= settings.spam_above:
        return "spam"
    return "ham" if score < settings.ham_below else "unsure"


def _by_score(score: float, rule: str, category: str, settings: FilterSettings) -> Decision:
    verdict, points = verdict_of(score, settings), _points(score, settings.spam_above)
    return Decision(verdict, score, "deliver", rule, points, "" if verdict == "spam" else category)


def _action(score: float, policy: Policy, can_reject: bool, can_hold: bool) -> Action:
    """For spam: the harshest that the cutoffs ask for, the recipient allows and the front end can do."""
    settings, at_most = policy.settings, policy.at_most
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

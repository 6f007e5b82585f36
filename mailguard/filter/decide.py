"""The one place where a message's fate is decided. No I/O.

`decide()` gives the order. Below are the evidence and the administrator's rules.
"""

from collections.abc import Sequence

from mailguard.config.cutoffs import Policy
from mailguard.config.filter import FilterSettings
from mailguard.core.envelope import Envelope
from mailguard.core.verdict import (
    FAULT,
    GREYLIST,
    RELEASED,
    Action,
    CheckResult,
    Decision,
    Effect,
    Harshest,
)
from mailguard.filter.word_score import (
    UNFAMILIAR,
    WordScore,
    action_for,
    by_score,
    leaned,
    verdict_of,
    with_doubt,
)
from mailguard.message.headers.marking import SPAM_POINTS

Effects = dict[Effect, str]
"""What the results ask for, each with the code that names it if it decides."""

TRUST_LOG_ODDS = -5.7
"""How far a sender's good record leans to ham: it divides the odds by 300, so 0.9997 is still spam."""
PLAIN_HAM = 0.01
"""Words that score less than this outweigh a sender's bad record."""
REPLY_LOG_ODDS = -3.0
"""How far a reply to the recipient's own mail leans to ham."""
DOMAIN_LOG_ODDS = 1.0
"""How far a domain's record leans. It is little, as a shared domain may not have shown itself yet."""
UNFILTERED = "unfiltered"

_GTUBE_POINTS, _CERTAIN_POINTS = 1000.0, 100.0
_FURTHEST_TO_HAM = -100.0
_PRESUMING: tuple[Effect, ...] = ("spare", "tag-only")
_FINAL: tuple[Effect, ...] = ("virus", "defer", "too-large", "release")
_RULINGS: tuple[Effect, ...] = ("rule-ham", "rule-spam", "rule-quarantine", "rule-reject")
_IMPOSED: tuple[Effect, ...] = ("deny", *_RULINGS)
_PROTECTIONS = ("own-domain", "protected-name")
_LISTINGS = ("listed-client", "listed-domain")
_LEANS_TO_HAM: dict[Effect, float] = {
    "good": TRUST_LOG_ODDS,
    "reply": REPLY_LOG_ODDS,
    "lean-ham": -DOMAIN_LOG_ODDS,
}
"""The strongest first. Only one counts, since a stolen account has them all."""
_LEANED = (
    *("score", UNFAMILIAR, "untrained", "self-taught"),
    *("good-sender", "correspondent", "reply", "good-domain", "bad-domain"),
)
"""The codes of decisions that rest on a score, and so can be leaned."""
_UNKNOWN = WordScore(FAULT.score, 0, rule=FAULT.rule)


def decide(
    results: Sequence[CheckResult], words: WordScore | None, policy: Policy, envelope: Envelope
) -> Decision:
    """For one recipient. `words` is None after a fault in scoring, and all other evidence still counts."""
    effects = _effects(results) if results else {}
    if effects and (final := _final(effects, envelope)):
        return _in_mode(final, policy.settings, envelope)
    decision = _by_evidence(results, effects, words or _UNKNOWN, policy, envelope)
    if effects:
        decision = overruled(decision, results, policy, envelope)
        decision = _greylisted(decision, effects, policy)
    if policy.is_unfiltered:
        decision = _unfiltered(decision, results)
    return _in_mode(decision, policy.settings, envelope)


def results_for(person: str, results: Sequence[CheckResult]) -> list[CheckResult]:
    """Those that bear on one recipient."""
    personal = {result.check for result in results if result.person == person}
    return [result for result in results if result.person == (person if result.check in personal else "")]


def _effects(results: Sequence[CheckResult]) -> Effects:
    """Where several results ask for the same effect, the first names it."""
    pardoned = {("suspect", result.rule) for result in results if result.effect == "pardon"}
    return {one.effect: one.rule for one in reversed(results) if (one.effect, one.rule) not in pardoned}


def _final(effects: Effects, envelope: Envelope) -> Decision | None:
    """What no rule, list, score or recipient's setting can overrule."""
    if rule := effects.get("virus"):
        return Decision("spam", 1.0, _stopping(envelope), rule, _GTUBE_POINTS)
    if rule := effects.get("defer"):
        return Decision("unsure", 0.5, "defer", rule)
    if rule := effects.get("too-large"):
        return Decision("unsure", 0.5, _for_too_large(envelope), rule)
    return RELEASED._replace(rule=effects["release"]) if "release" in effects else None


def _stopping(envelope: Envelope) -> Action:
    """For mail that must not be delivered, whatever its recipient allows."""
    # A bounce could carry a virus.
    if envelope.can_reject and not envelope.is_queued:
        return "reject"
    return "quarantine" if envelope.can_hold or envelope.can_replace else "defer"


def _for_too_large(envelope: Envelope) -> Action:
    # The callers of spamd and the pipe would say that it was spam, or deliver it.
    if envelope.via not in ("smtp", "lmtp", "milter"):
        return "defer"
    # No digest tells of held outgoing mail, whereas the queue tells its sender in the end.
    action = _stopping(envelope)
    return "defer" if action == "quarantine" and envelope.leaves else action


def _by_evidence(
    results: Sequence[CheckResult], effects: Effects, words: WordScore, policy: Policy, envelope: Envelope
) -> Decision:
    """The strongest evidence gives the verdict, and the cutoffs then give the action."""
    settings = policy.settings
    if not effects:
        decision = _by_words(effects, words, settings)
    else:
        decision = (
            _certain(effects, words)
            or _by_bad_record(effects, words, settings)
            or _by_presumed_words(effects, words, settings)
            or _by_words(effects, words, settings)
        )
    # Somebody is waiting for a reply, so it always reaches them.
    if decision.verdict != "spam" or "reply" in effects or decision.rule == effects.get("tag-only"):
        return decision
    can_reject = envelope.can_reject and "keep" not in effects
    if decision.rule in (effects.get("good"), effects.get("bad"), effects.get("lean-spam")):
        # Mail whose score rests on its sender's record is never refused.
        can_reject = False
    elif decision.rule == effects.get("suspect") and not _is_borne_out(results, effects, words, settings):
        # Forwarding makes honest mail look forged. The points stay low, as a client may reject by them.
        decision, can_reject = decision._replace(points=SPAM_POINTS), False
    action = action_for(decision.score, policy, can_reject, envelope.can_hold)
    return decision if action == "deliver" else decision._replace(action=action)


def _is_borne_out(
    results: Sequence[CheckResult], effects: Effects, words: WordScore, settings: FilterSettings
) -> bool:
    """Whether there is more against a suspect than a sign of forgery: a listing, or its words."""
    is_listed = any(_effects([r for r in results if r.rule == rule]).get("suspect") for rule in _LISTINGS)
    return is_listed or _words_are_spam(effects, words, settings)


def _words_are_spam(effects: Effects, words: WordScore, settings: FilterSettings) -> bool:
    is_taught = words.lessons >= settings.min_lessons and effects.keys().isdisjoint(_PRESUMING)
    return is_taught and words.proven >= settings.spam_above


def _certain(effects: Effects, words: WordScore) -> Decision | None:
    """The verdict of a list or a hard check, to which the words make no difference."""
    if rule := effects.get("deny"):
        return Decision("spam", 1.0, "deliver", rule, _GTUBE_POINTS if rule == "gtube" else _CERTAIN_POINTS)
    if rule := effects.get("allow"):
        return Decision("ham", 0.0, "deliver", rule, -_CERTAIN_POINTS, words.category)
    if rule := effects.get("suspect"):
        return Decision("spam", 1.0, "deliver", rule, _CERTAIN_POINTS)
    return None


def _by_bad_record(effects: Effects, words: WordScore, settings: FilterSettings) -> Decision | None:
    """Mail from a sender who was taught as spam is just spam, unless its words are plain either way."""
    if not (rule := effects.get("bad")) or _words_are_spam(effects, words, settings):
        return None
    if words.lessons >= settings.min_lessons and words.score < PLAIN_HAM:
        return None
    return by_score(settings.spam_above, rule, "", settings)


def _by_presumed_words(effects: Effects, words: WordScore, settings: FilterSettings) -> Decision | None:
    """Strangers may have chosen those words. Points go no higher either, as a client may reject by them."""
    if effects.keys().isdisjoint(_PRESUMING):
        return None
    if (decision := _by_words(effects, words, settings)).verdict != "spam":
        return decision
    if rule := effects.get("spare"):
        return Decision("unsure", settings.spam_above * 0.99, "deliver", rule, SPAM_POINTS - 0.1)
    return decision._replace(rule=effects["tag-only"], points=SPAM_POINTS)


def _by_words(effects: Effects, words: WordScore, settings: FilterSettings) -> Decision:
    """The verdict of the words, as leaned by weaker evidence."""
    if words.lessons < settings.min_lessons:
        if rule := effects.get("good"):
            return by_score(leaned(0.5, TRUST_LOG_ODDS), rule, words.category, settings)
        if words is _UNKNOWN:
            return FAULT
        return Decision("untrained", words.score, "deliver", "untrained", 0.0, words.category)
    if effects and "bad" not in effects and (effect := next(filter(effects.get, _LEANS_TO_HAM), None)):
        words = words.leaned_to_ham(_LEANS_TO_HAM[effect], effects[effect])
    if words.doubt and words.score >= settings.spam_above:
        words = with_doubt(words, settings)
    leans_to_spam = "reply" not in effects and "good" not in effects
    if leans_to_spam and (rule := effects.get("lean-spam")) and verdict_of(words.score, settings) == "unsure":
        score = min(leaned(words.score, DOMAIN_LOG_ODDS), settings.spam_above)
        return by_score(score, rule, words.category, settings)
    return by_score(words.score, words.rule, words.category, settings)


def score_for_rules(results: Sequence[CheckResult], words: WordScore | None, policy: Policy) -> float | None:
    """None where the words are not to be acted on."""
    if not words or words.lessons < policy.settings.min_lessons:
        return None
    if any(result.effect in _PRESUMING for result in results):
        return None
    return with_doubt(words, policy.settings).score if words.doubt else words.score


def overruled(
    decision: Decision, results: Sequence[CheckResult], policy: Policy, envelope: Envelope
) -> Decision:
    """What the administrator's rules make of a decision. The first with an action counts; leans add up."""
    matches = [one for one in results if one.effect in _RULINGS or one.lean]
    if not matches or not (effects := _effects(results)).keys().isdisjoint(_FINAL):
        return decision
    if ruling := next((one for one in matches if one.effect in _RULINGS), None):
        return _by_ruling(decision, ruling, effects, policy, envelope)
    return _by_leans(decision, matches, effects, policy, envelope)


def _by_ruling(
    decision: Decision, ruling: CheckResult, effects: Effects, policy: Policy, envelope: Envelope
) -> Decision:
    match ruling.effect:
        case "rule-ham" if "deny" in effects:
            return decision
        case "rule-ham":
            return Decision("ham", 0.0, "deliver", ruling.rule, -_CERTAIN_POINTS, decision.category)
        case "rule-spam" if decision.action == "reject":
            return decision
        case "rule-spam":
            # Whoever meant the rule to refuse mail would have said so.
            action = "deliver" if "reply" in effects else action_for(1.0, policy, False, envelope.can_hold)
        case "rule-quarantine":
            action = _within_reach("quarantine", policy.at_most, envelope)
        case _:
            action = _within_reach("reject", policy.at_most, envelope)
    return Decision("spam", 1.0, action, ruling.rule, _CERTAIN_POINTS)


def _by_leans(
    decision: Decision, leans: Sequence[CheckResult], effects: Effects, policy: Policy, envelope: Envelope
) -> Decision:
    """Untrained, the score starts level. If the fate changes, the rule that leans furthest is named."""
    total = sum(one.lean for one in leans)
    if not total or decision.rule not in _LEANED:
        return decision
    is_untrained = decision.verdict == "untrained"
    score = leaned(0.5 if is_untrained else decision.score, max(total, _FURTHEST_TO_HAM))
    moved = by_score(score, decision.rule, decision.category, policy.settings)
    if is_untrained and moved.verdict == "unsure":
        return decision
    if not effects.keys().isdisjoint(_PRESUMING):
        moved = moved._replace(points=min(moved.points, SPAM_POINTS))
    elif moved.verdict == "spam" and "reply" not in effects:
        can_reject = envelope.can_reject and effects.keys().isdisjoint(("keep", "good"))
        moved = moved._replace(action=action_for(score, policy, can_reject, envelope.can_hold))
    if (moved.verdict, moved.action) == (decision.verdict, decision.action):
        return moved
    return moved._replace(rule=max(leans, key=lambda one: one.lean * total).rule)


def _within_reach(wanted: Action, at_most: Harshest, envelope: Envelope) -> Action:
    """What cannot be refused is held, and what cannot be held is delivered as spam."""
    if wanted == at_most == "reject" and envelope.can_reject:
        return "reject"
    return "quarantine" if at_most != "deliver" and envelope.can_hold else "deliver"


def _greylisted(decision: Decision, effects: Effects, policy: Policy) -> Decision:
    """A stranger's doubtful mail waits, unless somebody is waiting for it."""
    if decision.verdict not in ("unsure", "untrained") or decision.action != "deliver":
        return decision
    is_doubtful = "greylist" in effects or ("greylist-unsure" in effects and decision.verdict == "unsure")
    if not is_doubtful or "reply" in effects or policy.at_most == "deliver":
        return decision
    return decision._replace(action="defer", rule=GREYLIST)


def _unfiltered(decision: Decision, results: Sequence[CheckResult]) -> Decision:
    """Ham, unless it rests on something that a recipient cannot turn off."""
    if decision.verdict == "ham" or any(one.effect in _IMPOSED for one in results):
        return decision
    is_protected = any(one.effect == "suspect" and one.rule in _PROTECTIONS for one in results)
    if decision.verdict == "spam" and (is_protected or sum(one.lean for one in results) > 0):
        return decision
    return Decision("ham", 0.0, "deliver", UNFILTERED, 0.0, decision.category)


def _in_mode(decision: Decision, settings: FilterSettings, envelope: Envelope) -> Decision:
    """An observer keeps its verdict, and gives up all that anybody could act on."""
    if envelope.leaves:
        decision = decision._replace(leaves=True)
    if not settings.observes:
        return decision
    return decision._replace(action="deliver", points=0.0, category="", would=decision.action)

"""The one place where a message's fate is decided. No I/O.

The table of rules in docs/reference/protocols.md says the same in words, and a test compares the two.
"""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from msgspec import Struct

from mailguard.config.cutoffs import Policy
from mailguard.config.filter import FilterSettings
from mailguard.core.envelope import Envelope
from mailguard.core.signs import show_deception
from mailguard.core.verdict import FAULT, RELEASED, Action, CheckResult, Decision, Effect, RuleCode
from mailguard.filter.word_score import (
    UNSCORED,
    WordScore,
    actions_by_cutoffs,
    by_score,
    leaned,
    verdict_of,
)
from mailguard.message.headers.marking import SPAM_POINTS

Handling = Literal["deliver", "defer", "stop", "cutoffs", "cutoffs-but-not-reject", "quarantine", "reject"]
"""How the action follows from a verdict. `_wanted` spells each out."""

TRUST_LOG_ODDS = -5.7
"""How far a sender's good record leans to ham: it divides the odds by 300, so 0.9997 is still spam."""
PLAIN_HAM = 0.01
"""Words that score less than this outweigh a sender's bad record."""
REPLY_LOG_ODDS = -3.0
"""How far a reply to the recipient's own mail leans to ham."""
DOMAIN_LOG_ODDS = 1.0
"""How far a domain's record leans. It is little, as a shared domain may not have shown itself yet."""

_GTUBE_POINTS, _CERTAIN_POINTS = 1000.0, 100.0
_FURTHEST_TO_HAM = -100.0
_TRUSTED = RuleCode.GOOD_SENDER, RuleCode.CORRESPONDENT
_LEANS_TO_HAM = {
    **dict.fromkeys(_TRUSTED, TRUST_LOG_ODDS),
    RuleCode.REPLY: REPLY_LOG_ODDS,
    RuleCode.GOOD_DOMAIN: -DOMAIN_LOG_ODDS,
}
"""The strongest first. Only one counts, since a stolen account has them all."""
_NEVER_REFUSED = *_TRUSTED, RuleCode.BAD_SENDER, RuleCode.BAD_DOMAIN, RuleCode.DECEPTION
_PROTECTIONS = RuleCode.OWN_DOMAIN, RuleCode.PROTECTED_NAME
_OUTRIGHT: tuple[Effect, ...] = "bounce", "deny", "allow", "suspect"
_LISTINGS = RuleCode.LISTED_CLIENT, RuleCode.LISTED_DOMAIN
_NOT_LEANED_BY_RULES = (
    RuleCode.CAMPAIGN,
    RuleCode.SUBSCRIPTION_BOMB,
    RuleCode.BAD_SENDER,
    RuleCode.SCORING_ERROR,
)


class _Case(Struct):
    """All that bears on one message for one recipient."""

    results: Sequence[CheckResult]
    words: WordScore
    policy: Policy
    settings: FilterSettings
    envelope: Envelope
    asked: dict[Effect, list[str]]
    """For each effect that the results ask for, their rules in order."""
    signs: tuple[str, ...] = ()
    """The signs of deception that count, with the protections of the site's names and domains first."""

    def first(self, effect: Effect) -> str:
        return self.asked.get(effect, ("",))[0]

    def has(self, effect: Effect, *reasons: RuleCode) -> bool:
        return effect in self.asked and any(rule in reasons for rule in self.asked[effect])

    @property
    def is_reply(self) -> bool:
        """Whether the message answers the recipient's own mail, so that they are waiting for it."""
        return self.has("lean", RuleCode.REPLY)

    @property
    def is_deceptive(self) -> bool:
        return bool(self.signs) and (self.signs[0] in _PROTECTIONS or show_deception(self.signs))

    @property
    def is_trained(self) -> bool:
        return self.words.lessons >= self.settings.min_lessons

    @property
    def words_are_spam(self) -> bool:
        """Whether the words are surely enough spam to bear out other evidence."""
        return self.is_trained and not self.words.limit and self.words.score >= self.settings.spam_above


class _Judgement(NamedTuple):
    decision: Decision
    """Complete but for its action."""
    handling: Handling = "deliver"


def decide(
    results: Sequence[CheckResult], words: WordScore | None, policy: Policy, envelope: Envelope
) -> Decision:
    """For one recipient. `words` is None after a fault in scoring, and all other evidence still counts."""
    case = _Case(results, words or UNSCORED, policy, policy.settings, envelope, _asked(results))
    if case.asked:
        case.signs = _signs(case)
    judgement = _verdict(case)
    wanted = _wanted(judgement, case)
    action = _within_reach(wanted, judgement, envelope)

    verdict, score, _, rule, points, category, *_ = judgement.decision
    if policy.settings.observes:
        # An observer keeps its verdict, and gives up all that anybody could act on.
        return Decision(verdict, score, "deliver", rule, would=action, leaves=envelope.leaves)
    signs = case.signs if case.signs and _names_signs(judgement.decision, case) else ()
    return Decision(verdict, score, action, rule, points, category, "", envelope.leaves, signs)


def score_for_rules(words: WordScore | None, policy: Policy) -> float | None:
    """None where the words are not to be acted on."""
    if not words or words.limit or words.lessons < policy.settings.min_lessons:
        return None
    return words.score


def _asked(results: Sequence[CheckResult]) -> dict[Effect, list[str]]:
    asked: dict[Effect, list[str]] = {}
    for result in results:
        if result.effect:
            asked.setdefault(result.effect, []).append(result.rule)
    if "exempt" in asked and "suspect" in asked:
        asked["suspect"] = [rule for rule in asked["suspect"] if rule not in asked["exempt"]] or [""]
    return asked


def _signs(case: _Case) -> tuple[str, ...]:
    """Only the site's allow list excuses them. Outgoing mail and real bounces only quote them."""
    is_allowed = any(result.effect == "allow" and not result.person for result in case.results)
    if is_allowed or case.envelope.leaves or "bounce" in case.asked:
        return ()
    protections = [rule for rule in case.asked.get("suspect", ()) if rule in _PROTECTIONS]
    found = [result.outcome for result in case.results if result.effect == "sign"]
    return tuple(dict.fromkeys(protections + found))


def _names_signs(decision: Decision, case: _Case) -> bool:
    """A release delivers deceptive mail, and still warns its reader."""
    if case.is_deceptive:
        return decision.verdict == "spam" or decision.rule == RuleCode.RELEASED
    return decision.verdict == "spam" and case.words.score >= case.settings.spam_above


# Step 1: the verdict.


def _verdict(case: _Case) -> _Judgement:
    if not case.asked:
        judgement = _by_words(case)
    elif final := _final(case):
        return final
    else:
        outright = _by_lists(case) or _by_suspicion(case) or _by_signs(case)
        judgement = outright or _marked(_by_bad_record(case) or _by_words(case), case)
        if "rule" in case.asked:
            judgement = _by_own_rules(judgement, case)
        judgement = _greylisted(judgement, case)
    return _unfiltered(judgement, case) if case.policy.is_unfiltered else judgement


def _final(case: _Case) -> _Judgement | None:
    """What no rule, list, score or recipient's setting can overrule."""
    if case.has("stop", RuleCode.VIRUS):
        return _Judgement(Decision("spam", 1.0, rule=RuleCode.VIRUS, points=_GTUBE_POINTS), "stop")
    if rule := case.first("defer"):
        return _Judgement(Decision("unsure", 0.5, rule=rule), "defer")
    if rule := case.first("stop"):
        return _Judgement(Decision("unsure", 0.5, rule=rule), "stop")
    if rule := case.first("release"):
        return _Judgement(RELEASED._replace(rule=rule))
    return None


def _by_lists(case: _Case) -> _Judgement | None:
    if rule := case.first("bounce"):
        return _Judgement(_sure_ham(rule, case.words.category))
    if rule := case.first("deny"):
        return _scored(_sure_spam(rule, _GTUBE_POINTS if rule == RuleCode.GTUBE else _CERTAIN_POINTS), case)
    if rule := case.first("allow"):
        return _by_signs(case) or _Judgement(_sure_ham(rule, case.words.category))
    return None


def _by_suspicion(case: _Case) -> _Judgement | None:
    if not (rule := case.first("suspect")):
        return None
    if case.is_reply or case.has("suspect", *_LISTINGS) or case.words_are_spam:
        return _scored(_sure_spam(rule), case)
    # Forwarding makes honest mail look forged. The points stay low, as a client may reject by them.
    return _scored(_sure_spam(rule, SPAM_POINTS), case, may_reject=False)


def _by_signs(case: _Case) -> _Judgement | None:
    """Deception is refused only if its words are spam too, and nothing speaks for its sender."""
    if not case.is_deceptive:
        return None
    rule = case.signs[0] if case.signs[0] in _PROTECTIONS else RuleCode.DECEPTION
    is_wanted = "allow" in case.asked or case.has("lean", RuleCode.REPLY, *_TRUSTED)
    ignores_words = case.policy.is_unfiltered and rule == RuleCode.DECEPTION
    if case.words_are_spam and not is_wanted and not ignores_words:
        return _scored(_sure_spam(rule), case)
    return _scored(_sure_spam(rule, SPAM_POINTS), case, may_reject=False)


def _marked(so_far: _Judgement, case: _Case) -> _Judgement:
    """A mark spares known senders, and changes nothing for mail that is held or refused anyway."""
    rules = [*case.asked.get("mark", ()), *case.asked.get("condemn", ())]
    if not rules or case.has("lean", *_LEANS_TO_HAM):
        return so_far
    rule = RuleCode.SUBSCRIPTION_BOMB if RuleCode.SUBSCRIPTION_BOMB in rules else rules[0]
    verdict, action = _fate(so_far, case)
    if rule == case.first("condemn"):
        condemned = _scored(_sure_spam(rule, SPAM_POINTS), case, may_reject=False)
        is_harsher = verdict != "spam" or (action, _fate(condemned, case)[1]) == ("deliver", "quarantine")
        return condemned if is_harsher else so_far
    if verdict != "spam":
        return _Judgement(by_score(case.settings.spam_above, rule, "", case.settings))
    if rule == RuleCode.CAMPAIGN:
        return so_far
    return _Judgement(so_far.decision._replace(rule=rule)) if action == "deliver" else so_far


def _by_bad_record(case: _Case) -> _Judgement | None:
    """Mail from a sender who was taught as spam is just spam, unless its words are plain either way."""
    if not case.has("lean", RuleCode.BAD_SENDER) or case.words_are_spam:
        return None
    if case.is_trained and case.words.score < PLAIN_HAM:
        return None
    settings = case.settings
    return _scored(by_score(settings.spam_above, RuleCode.BAD_SENDER, "", settings), case, may_reject=False)


def _by_words(case: _Case) -> _Judgement:
    is_marked_by_starter = (
        case.words.rule == RuleCode.STARTER and case.words.score >= case.settings.spam_above
    )
    decision = _leaned_words(case) if case.is_trained or is_marked_by_starter else _untrained(case)
    limit = case.words.limit
    if decision.verdict != "spam":
        # The default scorer itself keeps what presumed lessons take for spam under the cutoff.
        is_limited = decision.verdict == "unsure" and decision.rule == RuleCode.SCORE and decision.score > 0.5
        if limit and limit.at_most == "unsure" and is_limited:
            decision = decision._replace(rule=limit.rule)
        return _Judgement(decision)
    if not limit:
        return _scored(decision, case, may_reject=decision.rule not in _NEVER_REFUSED)
    # The points go no higher either, as a client may reject by them.
    if limit.at_most == "mark":
        return _Judgement(decision._replace(rule=limit.rule, points=SPAM_POINTS))
    just_under = case.settings.spam_above * 0.99
    return _Judgement(Decision("unsure", just_under, rule=limit.rule, points=SPAM_POINTS - 0.1))


def _untrained(case: _Case) -> Decision:
    words = case.words
    if rule := next((reason for reason in _TRUSTED if case.has("lean", reason)), None):
        return by_score(leaned(0.5, TRUST_LOG_ODDS), rule, words.category, case.settings)
    if words.rule == RuleCode.SCORING_ERROR:
        return FAULT
    return Decision("untrained", words.score, rule=RuleCode.UNTRAINED, category=words.category)


def _leaned_words(case: _Case) -> Decision:
    """The verdict of the words, as leaned by the sender's record or a reply."""
    words, settings, leans = case.words, case.settings, case.asked.get("lean", ())
    to_ham = next((reason for reason in _LEANS_TO_HAM if reason in leans), None) if leans else None
    if to_ham and case.signs and words.score >= settings.spam_above:
        # Even a weak sign says that this account may be stolen, so its good name does not save spam.
        return by_score(words.score, RuleCode.DECEPTION, words.category, settings)
    if to_ham and RuleCode.BAD_SENDER not in leans:
        return by_score(leaned(words.score, _LEANS_TO_HAM[to_ham]), to_ham, words.category, settings)
    if (
        leans
        and not to_ham
        and RuleCode.BAD_DOMAIN in leans
        and verdict_of(words.score, settings) == "unsure"
    ):
        score = min(leaned(words.score, DOMAIN_LOG_ODDS), settings.spam_above)
        return by_score(score, RuleCode.BAD_DOMAIN, words.category, settings)
    return by_score(words.score, words.rule, words.category, settings)


def _by_own_rules(so_far: _Judgement, case: _Case) -> _Judgement:
    """What the administrator's rules make of it. The first with an action counts; leans add up."""
    if not (ruling := next((result for result in case.results if result.action), None)):
        return _by_own_leans(so_far, case)
    if ruling.action == "ham":
        is_settled = "deny" in case.asked or "bounce" in case.asked
        return so_far if is_settled else _Judgement(_sure_ham(ruling.rule, so_far.decision.category))
    if ruling.action in ("quarantine", "reject"):
        return _Judgement(_sure_spam(ruling.rule), ruling.action)
    # Whoever meant the rule to refuse mail would have said so, but it saves none that is refused anyway.
    is_refused = _fate(so_far, case)[1] == "reject"
    return so_far if is_refused else _scored(_sure_spam(ruling.rule), case, may_reject=False)


def _by_own_leans(so_far: _Judgement, case: _Case) -> _Judgement:
    """Untrained, the score starts level. If the fate changes, the rule that leans furthest is named."""
    before, total = so_far.decision, sum(result.lean for result in case.results)
    is_outright = any(map(case.first, _OUTRIGHT)) or case.is_deceptive
    if not total or is_outright or before.rule in _NOT_LEANED_BY_RULES:
        return so_far
    is_untrained = before.verdict == "untrained"
    score = leaned(0.5 if is_untrained else before.score, max(total, _FURTHEST_TO_HAM))
    moved = by_score(score, before.rule, before.category, case.settings)
    if is_untrained and moved.verdict == "unsure":
        return so_far
    if case.words.limit:
        after = _Judgement(moved._replace(points=min(moved.points, SPAM_POINTS)))
    else:
        after = _scored(moved, case, may_reject=not case.has("lean", *_TRUSTED))
    if _fate(after, case) == _fate(so_far, case):
        return after
    furthest = max(case.results, key=lambda result: result.lean * total)
    return _Judgement(after.decision._replace(rule=furthest.rule), after.handling)


def _greylisted(so_far: _Judgement, case: _Case) -> _Judgement:
    """A stranger's doubtful mail waits, unless somebody is waiting for it."""
    verdict = so_far.decision.verdict
    waits = (verdict in ("unsure", "untrained") and "greylist" in case.asked) or (
        verdict == "unsure" and "greylist-unsure" in case.asked
    )
    if not waits or case.is_reply or case.policy.at_most == "deliver":
        return so_far
    return _Judgement(so_far.decision._replace(rule=RuleCode.GREYLIST), "defer")


def _unfiltered(so_far: _Judgement, case: _Case) -> _Judgement:
    """Ham, unless it rests on something that a recipient cannot turn off."""
    verdict, results = so_far.decision.verdict, case.results
    if verdict == "ham" or "deny" in case.asked or any(result.action for result in results):
        return so_far
    if by_signs := _by_signs(case):
        return by_signs
    if verdict == "spam" and sum(result.lean for result in results) > 0:
        return so_far
    return _Judgement(Decision("ham", 0.0, rule=RuleCode.UNFILTERED, category=so_far.decision.category))


def _sure_spam(rule: str, points: float = _CERTAIN_POINTS) -> Decision:
    return Decision("spam", 1.0, rule=rule, points=points)


def _sure_ham(rule: str, category: str) -> Decision:
    return Decision("ham", 0.0, rule=rule, points=-_CERTAIN_POINTS, category=category)


def _scored(decision: Decision, case: _Case, may_reject: bool = True) -> _Judgement:
    """Spam goes by the cutoffs, except that a reply always arrives and a list's mail is never refused."""
    if decision.verdict != "spam" or case.is_reply:
        return _Judgement(decision)
    may_reject = may_reject and "no-reject" not in case.asked
    return _Judgement(decision, "cutoffs" if may_reject else "cutoffs-but-not-reject")


def _fate(judgement: _Judgement, case: _Case) -> tuple[str, Action]:
    """The verdict and the action, to tell whether an administrator's rule changed anything."""
    return judgement.decision.verdict, _within_reach(_wanted(judgement, case), judgement, case.envelope)


# Step 2: the action that the recipient's settings want.


def _wanted(judgement: _Judgement, case: _Case) -> Sequence[Action]:
    """The action wanted, and then those to fall back on if the front end cannot do it."""
    (decision, handling), at_most = judgement, case.policy.at_most
    match handling:
        case "deliver" | "defer":
            return (handling,)
        case "cutoffs" | "cutoffs-but-not-reject":
            return actions_by_cutoffs(decision.score, case.policy, may_reject=handling == "cutoffs")
        case "reject" if at_most == "reject":
            return "reject", "quarantine"
        case "reject" | "quarantine":
            return ("deliver",) if at_most == "deliver" else ("quarantine",)
        case "stop" if decision.rule == RuleCode.TOO_LARGE and case.envelope.leaves:
            # No digest tells of held outgoing mail, whereas the queue tells its sender in the end.
            return "reject", "defer"
        case "stop":
            return "reject", "quarantine", "defer"


# Step 3: what the front end can do.


def _within_reach(wanted: Sequence[Action], judgement: _Judgement, envelope: Envelope) -> Action:
    """The first action that the front end can do. With none, the message is delivered with its marks."""
    can_reject, can_hold = envelope.can_reject, envelope.can_hold
    is_spam = judgement.decision.verdict == "spam"
    if judgement.handling == "stop":
        # Outside a transaction, the caller would say that unscanned mail was spam, or deliver it.
        can_stop = is_spam or envelope.in_transaction
        # A bounce could carry a virus.
        can_reject = can_stop and can_reject and not envelope.is_queued
        can_hold = can_stop and (can_hold or envelope.can_replace)
    for action in wanted:
        match action:
            case "reject" if not can_reject:
                continue
            case "quarantine" if not can_hold:
                continue
            case "defer" if is_spam and not envelope.can_defer_spam:
                continue
        return action
    return "deliver"

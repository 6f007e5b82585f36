"""How the recipients of one message share its copies. No I/O."""

from collections.abc import Callable, Collection, Iterable, Sequence
from typing import NamedTuple, get_args

from mailguard.config.cutoffs import Policy
from mailguard.core.envelope import Envelope
from mailguard.core.verdict import Action, Decision, RuleCode, Verdict
from mailguard.filter.word_score import actions_by_cutoffs, by_score

_ACTIONS = get_args(Action)
_VERDICTS: tuple[Verdict, ...] = ("ham", "untrained", "unsure", "spam")


class Copy(NamedTuple):
    decision: Decision
    """What its headers say."""
    places: list[int]
    """The positions of its recipients among all the message's."""


def mildest(decisions: Iterable[Decision]) -> Decision:
    return min(decisions, key=_harshness)


def for_one_copy(own: Collection[Decision], impersonal: Iterable[Decision]) -> Decision:
    """The decision for a shared copy. `impersonal` has the decisions without users' choices or lessons.

    The administrator's mildest settings count, and users only as far as all of them differ from those.
    """
    shared, least, most = mildest(impersonal), mildest(own), max(own, key=_harshness)
    if _harshness(shared)[:-1] < _harshness(least)[:-1]:
        return least
    return most if _harshness(shared)[:-1] > _harshness(most)[:-1] else shared


def for_several_tenants(
    shared: Decision, lightest: Decision, impersonal: Collection[Decision], site: Policy
) -> Decision:
    """`for_one_copy`'s decision, where it must stop no tenant's good mail, and tell of no tenant."""
    if lightest.action != "deliver":
        return lightest
    if shared not in impersonal or shared.is_by_rule:
        score = {"ham": 0.0, "spam": site.settings.spam_above}.get(shared.verdict, 0.5)
        points = by_score(score, RuleCode.SCORE, "", site.settings).points
        shared = Decision(shared.verdict, score, points=points, would=shared.would, leaves=shared.leaves)
    return as_delivered(shared)


def _harshness(decision: Decision) -> tuple[int, bool, int, bool, float]:
    # The greylist's short wait is milder than a spam flag, and harsher than any other delivery.
    waits = decision.rule == RuleCode.GREYLIST
    action = "deliver" if waits else decision.would or decision.action
    # A copy that is held for all must show that a rule held it for some, or they could release it.
    hides_rule = action == "quarantine" and not decision.is_by_rule
    return _ACTIONS.index(action), hides_rule, _VERDICTS.index(decision.verdict), waits, decision.score


def separate_decisions(
    own: dict[str, Decision], lightest: Decision, policy_of: Callable[[str], Policy], envelope: Envelope
) -> dict[str, Decision]:
    """Each recipient's decision, given the mildest. Empty if the front end cannot treat them separately."""
    if envelope.answers_each:
        return own
    if envelope.can_drop_recipients:
        return {to: _under_one_answer(decision, lightest, policy_of(to)) for to, decision in own.items()}
    return {}


def _under_one_answer(own: Decision, lightest: Decision, policy: Policy) -> Decision:
    """A recipient can have a copy of their own, but cannot refuse or defer what the others take."""
    if lightest.action not in ("deliver", "quarantine"):
        # A tenant's fate must not show another tenant's rule.
        return own._replace(action=lightest.action) if own.tenant else lightest
    if own.action == "reject":
        if own.is_by_rule or lightest.action == "quarantine":
            return own._replace(action="quarantine")
        return own._replace(action=actions_by_cutoffs(own.score, policy, may_reject=False)[0])
    return as_delivered(own) if own.action == "defer" else own


def as_delivered(decision: Decision) -> Decision:
    if decision.rule == RuleCode.GREYLIST and not decision.would:
        decision = decision._replace(
            rule=RuleCode.UNTRAINED if decision.verdict == "untrained" else RuleCode.SCORE
        )
    return decision._replace(action="deliver")


def copies_to_deliver(decisions: Sequence[Decision], shared: Decision | None) -> list[Copy]:
    """A copy for each verdict that a reader would see, mildest first. `shared` is from `for_one_copy`.

    Tenants share a copy only if its headers are the same for each.
    """
    groups: dict[tuple[str, str], list[int]] = {}
    for place, decision in enumerate(decisions):
        if decision.action == "deliver":
            is_unmarked = decision.would or decision.leaves
            groups.setdefault(("", "") if is_unmarked else (decision.tenant, decision.verdict), []).append(
                place
            )
    copies: dict[Decision, list[int]] = {}
    for places in groups.values():
        theirs = {decisions[place] for place in places}
        marks = mildest(theirs)
        # The headers must not show one recipient's own rule or score to the others.
        are_several = len({decision.tenant for decision in theirs}) > 1
        if len(theirs) > 1 and shared and (shared.verdict == marks.verdict or are_several):
            marks = as_delivered(shared)._replace(leaves=marks.leaves)
        copies.setdefault(marks._replace(tenant=""), []).extend(places)
    return [Copy(marks, sorted(copies[marks])) for marks in sorted(copies, key=_harshness)]

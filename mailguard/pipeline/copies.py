"""How the recipients of one message share its copies. No I/O."""

from collections.abc import Callable, Iterable
from typing import get_args

from mailguard.config.cutoffs import Policy
from mailguard.envelope import Envelope
from mailguard.pipeline.word_score import action_for
from mailguard.verdict import GREYLIST, Action, Decision, Verdict

_ACTIONS = get_args(Action)
_VERDICTS: tuple[Verdict, ...] = ("ham", "untrained", "unsure", "spam")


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
            "quarantine" if own.is_by_rule else action_for(own.score, policy, can_reject=False, can_hold=True)
        )
        own = own._replace(action=instead)
    return own if own.action == "quarantine" else shared

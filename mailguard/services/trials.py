"""Try a message, or some rules. Nothing is recorded, learned or delivered."""

from collections.abc import Mapping, Sequence

from mailguard.config.rules import Rule
from mailguard.core.envelope import Envelope
from mailguard.filter.checks.check import Mail
from mailguard.filter.engine import Engine, FilterResult
from mailguard.filter.rule_trial import Trial, try_on_history
from mailguard.message.parsed import ParsedMessage
from mailguard.services.actor import Actor, Needs, person_for


@Needs("read")
def try_message(
    actor: Actor, engine: Engine, raw: bytes, user: str = ""
) -> tuple[ParsedMessage, FilterResult]:
    person = person_for(actor, user)
    mail = Mail(Envelope(recipients=(person,) if person else ()), raw)
    engine.parse(mail)
    return mail.message, next(engine.judge_all([mail]))


@Needs("see")
def try_rules(
    actor: Actor,
    rules: Sequence[Rule],
    since: float = 0,
    most: int | None = None,
    cutoffs: Mapping[str, float] | None = None,
) -> Trial:
    """On the newest `most` entries of the history."""
    return try_on_history(actor.config, rules, since, most, cutoffs)

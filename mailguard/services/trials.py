"""Try a message, or some rules. Nothing is recorded, learned or delivered."""

from collections.abc import Mapping, Sequence

from mailguard.config import Config
from mailguard.config.cutoffs import policy_for
from mailguard.config.filter import FilterSettings
from mailguard.config.rules import Rule
from mailguard.config.tenants import TENANT_PREFIX
from mailguard.core.envelope import Envelope
from mailguard.filter.checks.check import Mail
from mailguard.filter.engine import Engine, FilterResult
from mailguard.filter.rule_trial import BadCutoffsError as BadCutoffsError
from mailguard.filter.rule_trial import Change as Change
from mailguard.filter.rule_trial import Trial as Trial
from mailguard.filter.rule_trial import try_on_history
from mailguard.message.parsed import ParsedMessage
from mailguard.records.history.disclosure import results_for_tenant
from mailguard.services.actor import Actor, Needs, person_for, reaches


@Needs("read", tenants=True)
def try_message(
    actor: Actor, engine: Engine, raw: bytes, user: str = ""
) -> tuple[ParsedMessage, FilterResult]:
    person = person_for(actor, user)
    if person.startswith(TENANT_PREFIX):
        person = anybody_in(actor.config, person.removeprefix(TENANT_PREFIX))
    mail = Mail(Envelope(recipients=(person,) if person else ()), raw)
    engine.parse(mail)
    message, result = mail.message, next(engine.judge_all([mail]))
    if actor.tenant:
        result.checks = results_for_tenant(list(result.checks), actor.config.tenancy, actor.tenant)
    return message, result


def anybody_in(config: Config, tenant: str) -> str:
    """An address of the tenant's that is nobody's, so that no person's own lessons count."""
    addresses = [f"@{domain.name}" for domain in config.tenants[tenant].domains]
    return next((address for address in addresses if config.tenancy.of(address) == tenant), "")


@Needs("see", tenants=True)
def rules_in_force(actor: Actor) -> Sequence[Rule]:
    """A tenant sees only its own, as the site's may name other tenants."""
    return actor.config.tenants[actor.tenant].rules if actor.tenant else actor.config.rules


@Needs("see", tenants=True)
def cutoffs_in_force(actor: Actor, recipients: Sequence[str] = ()) -> FilterSettings:
    """A sole recipient's, or else those of the actor's tenant or the site."""
    config = actor.config
    if len(recipients) == 1 and reaches(actor, recipients[0]):
        return policy_for(config.people.person(recipients[0]), config).settings
    return policy_for(anybody_in(config, actor.tenant), config).settings if actor.tenant else config.filter


@Needs("read", tenants=True)
def try_rules(
    actor: Actor,
    rules: Sequence[Rule],
    since: float = 0,
    most: int | None = None,
    cutoffs: Mapping[str, float | None] | None = None,
) -> Trial:
    """On the newest `most` entries of the history. A rule can ask what a message's text holds."""
    return try_on_history(actor.config, rules, since, most, cutoffs, actor.tenant)

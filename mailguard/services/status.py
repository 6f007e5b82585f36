"""How the site stands: what it has learned, and which logins may not send."""

from collections.abc import Iterable

from mailguard.services.actor import Actor, for_administrators
from mailguard.store import inspection
from mailguard.store.throttle import accounts


@for_administrators
def summarise(actor: Actor) -> inspection.Summary:
    return inspection.summarise(actor.config)


@for_administrators
def most_telling(actor: Actor, most: int) -> dict[str, list[inspection.Word]]:
    return inspection.most_telling(actor.config, most)


@for_administrators
def look_up(actor: Actor, words: Iterable[str]) -> list[inspection.Word]:
    return inspection.look_up(actor.config, words)


@for_administrators
def stopped_accounts(actor: Actor) -> list[accounts.Account]:
    return accounts.stopped_accounts(actor.config)


@for_administrators
def resume(actor: Actor, login: str) -> str:
    """Lift a suspension or a limit. Returns the account's name."""
    return accounts.resume(actor.config, login)

"""See what the site, or a tenant, has learned."""

from collections.abc import Iterable

from mailguard.services.actor import Actor, Needs
from mailguard.store import inspection
from mailguard.store.inspection import Summary as Summary


@Needs("see", tenants=True)
def summarise(actor: Actor) -> Summary:
    return inspection.summarise(actor.config, actor.tenant)


@Needs("read", tenants=True)
def most_telling(actor: Actor, most: int) -> dict[str, list[inspection.Word]]:
    return inspection.most_telling(actor.config, most, actor.tenant)


@Needs("read", tenants=True)
def look_up(actor: Actor, words: Iterable[str]) -> list[inspection.Word]:
    return inspection.look_up(actor.config, words, actor.tenant)

"""See what the site has learned."""

from collections.abc import Iterable

from mailguard.services.actor import Actor, for_administrators
from mailguard.store import inspection
from mailguard.store.inspection import Summary as Summary


@for_administrators
def summarise(actor: Actor) -> Summary:
    return inspection.summarise(actor.config)


@for_administrators
def most_telling(actor: Actor, most: int) -> dict[str, list[inspection.Word]]:
    return inspection.most_telling(actor.config, most)


@for_administrators
def look_up(actor: Actor, words: Iterable[str]) -> list[inspection.Word]:
    return inspection.look_up(actor.config, words)

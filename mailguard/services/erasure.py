"""Erase all that is kept about one person."""

import contextlib

from mailguard.core.addresses import readable, without_detail
from mailguard.learning.training.trainer import open_trainer
from mailguard.records.history import retention
from mailguard.records.quarantine.manager import Quarantine
from mailguard.services.actor import Actor, BadUserError, Needs, person_for
from mailguard.services.links import erase_mailings
from mailguard.store.db.database import NoStoreError
from mailguard.store.throttle import floods
from mailguard.store.throttle.table import open_throttle


@Needs("configure")
def erase_person(actor: Actor, user: str) -> tuple[int, int, int]:
    """Returns how many lessons, held messages and entries of the history had a trace of them."""
    config, person = actor.config, person_for(actor, user)
    if not person:
        raise BadUserError("Name the person to erase.")
    # Through a catch-all, or with `-` as a delimiter, a mistyped name leads to somebody else.
    if all(config.people.aliases.get(name, name) != person for name in (user, without_detail(user))):
        raise BadUserError(
            f"Mail for {readable(user)} counts as {readable(person)}'s. To erase all that is kept about "
            f"{readable(person)}, give that address."
        )
    with open_trainer(config) as trainer:
        lessons = trainer.forget_person(person)
    erase_mailings(config, person)
    with contextlib.suppress(NoStoreError), open_throttle(config, create=False) as table, table.writing():
        floods.erase_person(table, person)
    return lessons, Quarantine(config).erase_recipient(person), retention.erase_person(config, person)

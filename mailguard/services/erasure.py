"""Erase all that is kept about one person, or one tenant."""

import contextlib
from typing import NamedTuple

from mailguard.config.tenants import TENANT_PREFIX, owner_of
from mailguard.core.addresses import readable, without_detail
from mailguard.learning.following.poll import erase_bookmarks
from mailguard.learning.training.trainer import open_trainer
from mailguard.records.audit import log as audit_log
from mailguard.records.dmarc.database import erase_reports
from mailguard.records.history import retention
from mailguard.records.quarantine.envelope import HeldEnvelope
from mailguard.records.quarantine.manager import Quarantine
from mailguard.records.quarantine.sender_notices import erase_untold
from mailguard.services import audit, operators
from mailguard.services.actor import Actor, BadUserError, Needs, person_for
from mailguard.services.links import erase_mailings
from mailguard.store.db.database import NoStoreError
from mailguard.store.dkim_keys.table import erase_keys
from mailguard.store.operators import open_roster
from mailguard.store.throttle import floods
from mailguard.store.throttle.table import open_throttle


@Needs("configure")
def erase_person(actor: Actor, user: str) -> tuple[int, int, int]:
    """Returns how many lessons, held messages and entries of the history had a trace of them."""
    config, person = actor.config, person_for(actor, user)
    if not person or person.startswith(TENANT_PREFIX):
        raise BadUserError("Name the person to erase.")
    # Through a catch-all, or with `-` as a delimiter, a mistyped name leads to somebody else.
    if all(config.people.aliases.get(name, name) != person for name in (user, without_detail(user))):
        raise BadUserError(
            f"Mail for {readable(user)} counts as {readable(person)}'s. To erase all that is kept about "
            f"{readable(person)}, give that address."
        )
    with open_trainer(config) as trainer:
        lessons = trainer.forget_person(person)
    erase_mailings(config, lambda name: person in (name, config.people.person(name)))
    with contextlib.suppress(NoStoreError), open_throttle(config, create=False) as table, table.writing():
        floods.erase_person(table, person)
    held = Quarantine(config).erase(lambda _, address: config.people.person(address) == person)
    entries = retention.erase_person(config, person)
    pseudonym = audit_log.erase_person(config, person)
    audit.record(actor, "erase-user", pseudonym, [owner_of(config.tenancy.of_person(person))])
    return lessons, held, entries


class ErasedTenant(NamedTuple):
    lessons: int
    entries: int
    held: int
    operators: int
    keys: int


@Needs("configure")
def erase_tenant(actor: Actor, tenant: str) -> ErasedTenant:
    """It must still be in the config, which says what is its. After a failure, it can be run again."""
    config, tenancy = actor.config, actor.config.tenancy
    tenancy.settings_of(tenant)

    def is_theirs(name: str) -> bool:
        return tenancy.of_owner(name) == tenant

    def is_their_domain(domain: str) -> bool:
        return tenancy.of_domain(domain) == tenant

    def is_their_copy(held: HeldEnvelope, recipient: str) -> bool:
        whose = tenancy.of(recipient)
        return (tenancy.of(held.sender.text) if held.leaves and not whose else whose) == tenant

    # The operators go first, so that none adds to what is being erased.
    removed = operators.remove_all_of(actor, tenant)
    with contextlib.suppress(NoStoreError), open_roster(config) as roster:
        roster.database.reclaim_space()
    erase_untold(config, is_theirs)
    held = Quarantine(config).erase(is_their_copy)
    with open_trainer(config) as trainer:
        lessons = trainer.forget_tenant(tenant)
    erase_bookmarks(config, tenant)
    erase_mailings(config, is_theirs)
    entries, recipients = retention.erase_tenant(config, tenant)
    with contextlib.suppress(NoStoreError), open_throttle(config, create=False) as table:
        with table.writing():
            for person in set(map(config.people.person, recipients)):
                floods.erase_person(table, person)
        table.erase(is_theirs)
    erase_reports(config, is_their_domain)
    keys = erase_keys(config, is_their_domain)
    audit_log.erase_tenant(config, tenant)
    audit.record(actor, "erase-tenant", tenant)
    return ErasedTenant(lessons, entries, held, removed, keys)

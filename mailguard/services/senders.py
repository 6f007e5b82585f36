"""Allow and block senders, for the site or for one person. Every host applies a change within seconds."""

import contextlib
import re
from email.utils import getaddresses
from typing import Literal

from mailguard.config import Config
from mailguard.config.people import Party
from mailguard.config.sender_lists import SenderLists, parse_sender
from mailguard.config.tenants import owner_of
from mailguard.core.addresses import canonical_address, canonical_domain, is_within, readable, without_detail
from mailguard.core.errors import MailguardError
from mailguard.core.free_mail import is_free_mail
from mailguard.core.safetext import printable
from mailguard.learning.training.trainer import open_trainer
from mailguard.services.actor import Actor, BadUserError, Needs, User, person_for, reaches
from mailguard.services.audit import record
from mailguard.store.db.database import NoStoreError
from mailguard.store.list_entries import ListAction, ListEntries, ListEntry
from mailguard.store.store import open_store

MOST_FOR_A_PERSON = 1000
Doubt = Literal["wide-network", "top-level", "own-domain", "free-mail", "login"]
"""The first four name very many senders. With `login`, the person may be meant as a domain."""
_NARROW_PREFIXES = {4: 16, 6: 32}
_UNQUOTED_ADDRESS = re.compile(r'"[^"]*"|([^\s"<>(),;:@]+@[^\s"<>(),;:@?]+)')


class BadEntryError(MailguardError):
    """It cannot be added, or is not there to be removed."""


class NoEntryError(BadEntryError):
    """It is not there to be removed."""


@Needs("see", tenants=True, users=True)
def listed_entries(actor: Actor, user: str = "") -> list[ListEntry]:
    """One person's, or for an operator who names nobody, all of the site's or their tenant's."""
    person = _person(actor, user)
    with contextlib.suppress(NoStoreError), open_store(actor.config) as store:
        entries = ListEntries(store.database)
        if user or isinstance(actor, User):
            return _owned(entries, actor.config, person)
        return [entry for entry in entries.all() if reaches(actor, entry.person)]
    return []


@Needs("configure", tenants=True, users=True)
def add_entry(actor: Actor, action: ListAction, sender: str, user: str = "") -> ListEntry:
    """It takes the place of any that this person has for that sender."""
    config, name, person = actor.config, _name(sender), _person(actor, user)
    if len({address.lower() for address in _UNQUOTED_ADDRESS.findall(sender)} - {""}) > 1:
        raise BadEntryError(f"{printable(sender, 100)}: that is more than one address; add each by itself")
    if user and canonical_domain(user.strip()) in _own_domains(actor):
        raise BadEntryError(f"{printable(user, 100)} is a domain; name one person, or nobody for all")
    can_prove = config.checks.authenticates or config.people.authentication_servers
    if action == "allow" and Party(name).names and not can_prove:
        raise BadEntryError(
            "senders can be forged, so this needs checks.authentication or people.authentication_servers"
        )
    with open_trainer(config) as trainer, trainer.changing():
        owned = _owned(entries := ListEntries(trainer.store.database), config, person)
        if person and action == "allow" and _site_lists(entries, config).denies(name):
            raise BadEntryError(f"{readable(name)} is blocked for the whole site")
        tenant = config.tenancy.of_person(person)
        if tenant and action == "allow" and _tenants_lists(entries, tenant).denies(name):
            raise BadEntryError(f"{readable(name)} is blocked for all of {tenant}")
        replaced = [entry for entry in owned if entry.sender == name]
        if person and len(owned) - len(replaced) >= MOST_FOR_A_PERSON:
            raise BadEntryError(f"one person can have {MOST_FOR_A_PERSON:,} entries; remove some first")
        entries.remove(replaced)
        added = entries.add(person, name, action)
    record(actor, action, name, [person])
    return added


@Needs("configure", tenants=True, users=True)
def add_author(actor: Actor, action: ListAction, authors: list[str], recipient: str = "") -> ListEntry:
    """List the author of a held message, for the recipient for whom it was released or deleted."""
    author = sole_author(authors)
    if recipient and "@" not in recipient.strip()[1:]:
        raise BadEntryError("a sender is allowed for one person or for the whole site, not for a domain")
    return add_entry(actor, action, author, recipient)


@Needs("configure", tenants=True, users=True)
def doubt_about(actor: Actor, sender: str, user: str = "") -> Doubt | None:
    """Why an entry may be a slip, which a page should ask about. Raises BadEntryError if it names nobody."""
    party = Party(name := _name(sender))
    if party.network and party.network.prefixlen < _NARROW_PREFIXES[party.network.version]:
        return "wide-network"
    if party.names and "@" not in name:
        if name.startswith("."):
            return "top-level"
        if any(is_within(domain, name) for domain in _own_domains(actor)):
            return "own-domain"
        if is_free_mail(name):
            return "free-mail"
    return "login" if "." in user and "@" not in user else None


def _own_domains(actor: Actor) -> set[str]:
    """A tenant, or its user, must not learn of another's."""
    config = actor.config
    tenant = config.tenancy.of(actor.address) if isinstance(actor, User) else actor.tenant
    tenants = [domain for own in config.tenants.values() for domain in own.domains]
    names = {domain.name for domain in (*config.server.local_domains, *config.protect.domains, *tenants)}
    return {name for name in names if tenant in ("", config.tenancy.of_domain(name))}


def sole_author(authors: list[str]) -> str:
    """A sender chooses its From, which must not be able to name a whole domain or a network."""
    with contextlib.suppress(ValueError):
        [author] = map(canonical_address, authors)
        if "@" in author and "<" not in author and parse_sender(author) == without_detail(author):
            return author
    raise BadEntryError("its From header does not name one address")


def author_in(header: str) -> str:
    """The address in a From header that could be listed, or else nothing."""
    with contextlib.suppress(BadEntryError):
        return sole_author([address for _, address in getaddresses([header])])
    return ""


@Needs("configure", tenants=True, users=True)
def remove_entry(actor: Actor, sender: str, user: str = "") -> ListEntry:
    """An entry can always be named as it is listed, even one that could not be added today."""
    config, listed = actor.config, listed_entries(actor)
    name = sender if any(entry.sender == sender for entry in listed) else _name(sender)
    is_owner = any(entry.person == user for entry in listed)
    person = config.people.person(user) if is_owner else _person(actor, user)
    with open_trainer(config) as trainer, trainer.changing():
        owned = _owned(entries := ListEntries(trainer.store.database), config, person)
        entries.remove(found := [entry for entry in owned if entry.sender == name])
    if found:
        record(actor, "unlist", name, [person], was=found[0].action)
        return found[0]
    in_config = not person and name in [
        party.spelling for party in (*config.people.allow, *config.people.deny)
    ]
    where = "it is in the config file, so remove it there" if in_config else "there is no such entry"
    raise NoEntryError(f"{name} for {readable(person) or 'the whole site'}: {where}")


def _site_lists(entries: ListEntries, config: Config) -> SenderLists:
    return SenderLists.of(entries.as_text().get("", ""), config.people.allow, config.people.deny)


def _tenants_lists(entries: ListEntries, tenant: str) -> SenderLists:
    return SenderLists.of(entries.as_text().get(owner_of(tenant), ""), (), ())


def _owned(entries: ListEntries, config: Config, person: str) -> list[ListEntry]:
    """An address may have become an alias since its entry was made."""
    everything = entries.all()
    owners = {name for name in {entry.person for entry in everything} if config.people.person(name) == person}
    return [entry for entry in everything if entry.person in owners]


def _name(sender: str) -> str:
    try:
        return parse_sender(sender)
    except ValueError as error:
        raise BadEntryError(f"{printable(sender, 100)}: {error}") from None


def _person(actor: Actor, user: str) -> str:
    try:
        return person_for(actor, user)
    except BadUserError as error:
        raise BadEntryError(str(error)) from None

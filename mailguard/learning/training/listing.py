"""Allows and blocks senders, for the site or for one person. Every host applies a change within seconds."""

import contextlib

from mailguard.config import Config
from mailguard.config.people import Party
from mailguard.config.sender_lists import SenderLists, parse_sender
from mailguard.core.addresses import parse_user, readable
from mailguard.core.errors import MailguardError
from mailguard.core.safetext import printable
from mailguard.learning.training.trainer import open_trainer
from mailguard.store.db.database import NoStoreError
from mailguard.store.list_entries import ListAction, ListEntries, ListEntry
from mailguard.store.store import open_store

MOST_FOR_A_PERSON = 1000


class BadEntryError(MailguardError):
    """It cannot be added, or is not there to be removed."""


def listed_entries(config: Config, user: str | None = None) -> list[ListEntry]:
    """One person's, the site's own if `user` is empty, or everybody's if it is None."""
    with contextlib.suppress(NoStoreError), open_store(config) as store:
        entries = ListEntries(store.database)
        return entries.all() if user is None else _owned(entries, config, _person(config, user))
    return []


def add_entry(config: Config, action: ListAction, sender: str, user: str = "") -> ListEntry:
    """It takes the place of any that this person has for that sender."""
    name, person = _name(sender), _person(config, user)
    can_prove = config.checks.authenticates or config.people.authentication_servers
    if action == "allow" and Party(name).names and not can_prove:
        raise BadEntryError(
            "senders can be forged, so this needs checks.authentication or people.authentication_servers"
        )
    with open_trainer(config) as trainer, trainer.changing():
        owned = _owned(entries := ListEntries(trainer.store.database), config, person)
        if person and action == "allow" and _site_lists(entries, config).denies(name):
            raise BadEntryError(f"{readable(name)} is blocked for the whole site")
        replaced = [entry for entry in owned if entry.sender == name]
        if person and len(owned) - len(replaced) >= MOST_FOR_A_PERSON:
            raise BadEntryError(f"one person can have {MOST_FOR_A_PERSON:,} entries; remove some first")
        entries.remove(replaced)
        return entries.add(person, name, action)


def remove_entry(config: Config, sender: str, user: str = "") -> ListEntry:
    """An entry can always be named as it is listed, even one that could not be added today."""
    listed = listed_entries(config)
    name = sender if any(entry.sender == sender for entry in listed) else _name(sender)
    is_owner = any(entry.person == user for entry in listed)
    person = config.people.person(user) if is_owner else _person(config, user)
    with open_trainer(config) as trainer, trainer.changing():
        owned = _owned(entries := ListEntries(trainer.store.database), config, person)
        entries.remove(found := [entry for entry in owned if entry.sender == name])
    if found:
        return found[0]
    in_config = not person and name in [
        party.spelling for party in (*config.people.allow, *config.people.deny)
    ]
    where = "it is in the config file, so remove it there" if in_config else "there is no such entry"
    raise BadEntryError(f"{name} for {readable(person) or 'the whole site'}: {where}")


def _site_lists(entries: ListEntries, config: Config) -> SenderLists:
    return SenderLists.of(entries.as_text().get("", ""), config.people.allow, config.people.deny)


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


def _person(config: Config, user: str) -> str:
    try:
        return config.people.person(parse_user(user)) if user else ""
    except ValueError as error:
        raise BadEntryError(f"{printable(user, 100)}: {error}") from None

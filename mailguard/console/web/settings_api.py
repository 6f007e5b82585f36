"""The API's operations on senders, outgoing logins and users' choices."""

from datetime import UTC, datetime
from typing import get_args

import msgspec
from flask import request

from mailguard.config.cutoffs import Filtering
from mailguard.console.web.api import api
from mailguard.console.web.context import actor, choice_from, flag_from
from mailguard.console.web.openapi import FLAG, Parameter
from mailguard.services import choices, links, outbound, senders
from mailguard.services.actor import person_for
from mailguard.store.list_entries import ListAction, ListEntry
from mailguard.store.preferences import Preference

_SENDER = Parameter("sender", "An address, a domain or a network.", is_required=True)
_LISTS: tuple[ListAction, ...] = get_args(ListAction)
_FILTERINGS: tuple[Filtering, ...] = get_args(Filtering)


class Sender(msgspec.Struct):
    sender: str
    action: ListAction
    user: str
    """Whose entry it is: a person, `tenant:NAME`, or empty for the site."""
    added: datetime

    @classmethod
    def of(cls, entry: ListEntry) -> "Sender":
        return cls(entry.sender, entry.action, entry.person, datetime.fromtimestamp(entry.added_at, UTC))


class Resumed(msgspec.Struct):
    login: str


class Choices(msgspec.Struct):
    user: str
    filtering: Filtering
    digest: bool
    language: str
    """Empty, like the zone, unless they chose one."""
    time_zone: str

    @classmethod
    def of(cls, person: str, preference: Preference) -> "Choices":
        return cls(person, *preference)


class PageLink(msgspec.Struct):
    url: str


class Revoked(msgspec.Struct):
    had_links: bool


@api.operation("GET /senders", Parameter("q", "Text that must be in the sender or the user."), "user")
def list_senders() -> list[Sender]:
    """The senders who are allowed or blocked, other than by the config file."""
    text, user = request.args.get("q", "").strip().lower(), request.args.get("user", "")
    entries = senders.listed_entries(actor(), user)
    return [Sender.of(entry) for entry in entries if text in f"{entry.sender} {entry.person}"]


@api.operation("POST /senders", _SENDER, Parameter("action", "Which list.", {"enum": _LISTS}, True), "user")
def add_sender() -> Sender:
    """Allow or block a sender. Without `user`, it is for the caller's tenant, or else for the site."""
    sender, user = request.args.get("sender", ""), request.args.get("user", "")
    return Sender.of(senders.add_entry(actor(), choice_from("action", _LISTS), sender, user))


@api.operation("DELETE /senders", _SENDER, "user")
def remove_sender() -> Sender:
    """Remove an entry."""
    sender, user = request.args.get("sender", ""), request.args.get("user", "")
    return Sender.of(senders.remove_entry(actor(), sender, user))


@api.operation("GET /outbound")
def stopped_logins() -> list[outbound.Account]:
    """The logins that are limited or suspended."""
    return outbound.stopped_accounts(actor())


@api.operation("POST /outbound/resume", Parameter("login", "As it is listed.", is_required=True))
def resume_login() -> Resumed:
    """Let a login send again."""
    return Resumed(outbound.resume(actor(), request.args.get("login", "")))


@api.operation("GET /users")
def list_choices() -> list[Choices]:
    """The people who have chosen their filtering, digest, language or time zone."""
    return [Choices.of(*chosen) for chosen in sorted(choices.all_preferences(actor()).items())]


@api.operation("GET /users/{id}")
def choices_of(address: str) -> Choices:
    """One person's choices. A user's id is any of their addresses."""
    preference = choices.preference_of(actor(), address)
    return Choices.of(person_for(actor(), address), preference)


@api.operation(
    "PATCH /users/{id}",
    Parameter("filtering", "How strictly their mail is filtered.", {"enum": _FILTERINGS}),
    Parameter("digest", "Whether they get the digest.", FLAG),
    Parameter("language", "Such as `de`. Empty leaves it to their browser and the settings."),
    Parameter("time_zone", "Such as `Europe/Berlin`. Empty leaves it to the settings."),
)
def choose(address: str) -> Choices:
    """Choose for a person what they could choose on their page. What is left out stays as it was."""
    filtering = choice_from("filtering", _FILTERINGS) if "filtering" in request.args else None
    digest = flag_from("digest") if request.args.get("digest") else None
    language, time_zone = request.args.get("language"), request.args.get("time_zone")
    choices.choose(actor(), address, filtering, digest, language, time_zone)
    return Choices.of(person_for(actor(), address), choices.preference_of(actor(), address))


@api.operation("POST /users/{id}/link")
def link_to_page(address: str) -> PageLink:
    """A link to a person's own page, to give to them alone."""
    return PageLink(links.link_for(actor(), address))


@api.operation("DELETE /users/{id}/link")
def revoke_links(address: str) -> Revoked:
    """End every link that a person has been given."""
    return Revoked(bool(links.revoke_links(actor(), address)))

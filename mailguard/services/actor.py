"""Who asks for a service, and on whose behalf they may act."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Concatenate, Literal, ParamSpec, TypeVar

from mailguard.config import Config
from mailguard.core.addresses import parse_user
from mailguard.core.errors import MailguardError
from mailguard.core.safetext import printable

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")


class NotAllowedError(MailguardError):
    """Only an administrator may do that."""


class BadUserError(MailguardError):
    """That does not name one person."""


@dataclass(frozen=True)
class Administrator:
    config: Config
    via: Literal["command", "console", "api", "housekeeper"]
    """Stored with each lesson, as its teacher."""


@dataclass(frozen=True)
class User:
    """One person, on their own page."""

    config: Config
    address: str
    via = "own-page"

    def __post_init__(self) -> None:
        # As a recipient, an empty address would stand for everybody, and a bare name for a domain.
        if "@" not in self.address.strip()[1:]:
            raise BadUserError("a user is named by a mail address")

    @property
    def person(self) -> str:
        return self.config.people.person(self.address)


Actor = Administrator | User
Service = Callable[Concatenate[Actor, _Arguments], _Result]


def for_administrators(service: Service[_Arguments, _Result]) -> Service[_Arguments, _Result]:
    @functools.wraps(service)
    def guarded(actor: Actor, /, *arguments: _Arguments.args, **named: _Arguments.kwargs) -> _Result:
        if not isinstance(actor, Administrator):
            raise NotAllowedError("only an administrator can do that")
        return service(actor, *arguments, **named)

    return guarded


def person_for(actor: Actor, user: str = "") -> str:
    """Whose lessons, entries or choices are meant. Without `user`: the actor's own, or else the site's."""
    try:
        person = actor.config.people.person(parse_user(user)) if user else ""
    except ValueError as error:
        raise BadUserError(f"{printable(user, 100)}: {error}") from None
    if isinstance(actor, Administrator):
        return person
    if user and person != actor.person:
        raise NotAllowedError("only an administrator can act for somebody else")
    return actor.person


def recipient_for(actor: Actor, recipient: str = "") -> str:
    """Whose held mail is meant. An administrator may also name an `@domain`, or nobody to mean everybody."""
    if isinstance(actor, Administrator):
        return recipient
    if recipient and actor.config.people.person(recipient) != actor.person:
        raise NotAllowedError("only an administrator can act for somebody else")
    return actor.address

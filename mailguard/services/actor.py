"""Who asks for a service, and on whose behalf they may act."""

import contextlib
import functools
import logging
import os
import pwd
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Concatenate, Literal, ParamSpec, TypeVar

from mailguard.config import Config
from mailguard.config.tenants import TENANT_PREFIX, owner_of
from mailguard.core.addresses import parse_user
from mailguard.core.errors import MailguardError
from mailguard.core.safetext import printable
from mailguard.store.db.database import NoStoreError, StoreError

log = logging.getLogger(__name__)

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")

Role = Literal["admin", "helpdesk", "viewer"]
Right = Literal["see", "read", "correct", "configure"]
"""To see lists and figures; to read a message's text; to release, delete and teach; to change settings."""
RIGHTS: dict[Role, tuple[Right, ...]] = {
    "admin": ("see", "read", "correct", "configure"),
    "helpdesk": ("see", "read", "correct"),
    "viewer": ("see",),
}
_DEEDS: dict[Right, str] = {
    "see": "see that",
    "read": "read a message's text",
    "correct": "release, delete or correct mail",
    "configure": "change settings",
}


class NotAllowedError(MailguardError):
    """The actor may not do that."""


class _HiddenError(StoreError):
    """Its cause has been logged."""


class BadUserError(MailguardError):
    """That does not name one person."""


@dataclass(frozen=True)
class Operator:
    """Somebody who looks after the site, or after one tenant's part of it."""

    config: Config
    via: Literal["command", "console", "api", "spamd", "housekeeper"]
    """Stored with each lesson, as its teacher."""
    name: str
    """A named operator's address, a command's Unix user, `secret` or `mailguard`."""
    role: Role
    tenant: str = ""
    """Empty for the whole site."""

    def may(self, right: Right) -> bool:
        return right in RIGHTS[self.role]


@dataclass(frozen=True)
class User:
    """One person, on their own page."""

    config: Config
    address: str
    via = "own-page"
    tenant = ""
    """A user is kept to their own mail, which is less than any tenant's."""

    def __post_init__(self) -> None:
        # As a recipient, an empty address would stand for everybody, and a bare name for a domain.
        if "@" not in self.address.strip()[1:]:
            raise BadUserError("a user is named by a mail address")

    @property
    def name(self) -> str:
        return self.address

    @property
    def person(self) -> str:
        return self.config.people.person(self.address)


Actor = Operator | User
Service = Callable[Concatenate[Actor, _Arguments], _Result]


def at_the_shell(config: Config) -> Operator:
    """Whoever can run a command can read the state directory, and so is an admin."""
    try:
        name = os.environ.get("SUDO_USER") or pwd.getpwuid(os.getuid()).pw_name
    except KeyError:  # A container's user may have no name.
        name = f"uid {os.getuid()}"
    return Operator(config, "command", name, "admin")


def housekeeper(config: Config) -> Operator:
    return Operator(config, "housekeeper", "mailguard", "admin")


@contextlib.contextmanager
def hiding_storage() -> Iterator[None]:
    """From whoever is not the site's own. Such errors name its hosts and files, so they go to the log."""
    try:
        yield
    except NoStoreError:
        raise NoStoreError("nothing of that kind is kept yet") from None
    except (StoreError, OSError) as error:
        raise _hidden(error) from None


def cause_for(tenant: str, error: Exception) -> Exception:
    """As `hiding_storage`, for an error that is told instead of raised."""
    return _hidden(error) if tenant and isinstance(error, StoreError | OSError) else error


def _hidden(error: Exception) -> StoreError:
    if not isinstance(error, _HiddenError):
        log.error("the storage failed: %s", error)
    return _HiddenError("the site's storage has a fault, whose cause is in its log")


@dataclass(frozen=True)
class Needs:
    """Decorates a service. It refuses a tenant's operator and a user, unless it says that it keeps
    them to their own part. The service's `needs` attribute is this declaration."""

    right: Right
    tenants: bool = False
    users: bool = False

    def check(self, actor: Actor) -> None:
        if isinstance(actor, User):
            if not self.users:
                raise NotAllowedError("only an administrator can do that")
        elif not actor.may(self.right):
            raise NotAllowedError(f"the role {actor.role} cannot {_DEEDS[self.right]}")
        elif actor.tenant and not self.tenants:
            raise NotAllowedError("only an operator of the whole site can do that")

    def __call__(self, service: Service[_Arguments, _Result]) -> Service[_Arguments, _Result]:
        @functools.wraps(service)
        def guarded(actor: Actor, /, *arguments: _Arguments.args, **named: _Arguments.kwargs) -> _Result:
            self.check(actor)
            with hiding_storage() if actor.tenant else contextlib.nullcontext():
                return service(actor, *arguments, **named)

        vars(guarded)["needs"] = self
        return guarded


def person_for(actor: Actor, user: str = "") -> str:
    """Whose lessons, entries or choices are meant. Without `user`: the actor's, tenant's or site's own."""
    if isinstance(actor, Operator) and user.startswith(TENANT_PREFIX):
        if _within_reach(actor, user).removeprefix(TENANT_PREFIX) not in actor.config.tenants:
            raise BadUserError(f"{printable(user, 100)}: there is no such tenant")
        return user
    try:
        person = actor.config.people.person(parse_user(user)) if user else ""
    except ValueError as error:
        raise BadUserError(f"{printable(user, 100)}: {error}") from None
    if isinstance(actor, Operator):
        return _within_reach(actor, person or owner_of(actor.tenant))
    if user and person != actor.person:
        raise NotAllowedError("only an administrator can act for somebody else")
    return actor.person


def reaches(actor: Actor, owner: str) -> bool:
    """Whether a recipient, a login or the owner of a lesson or an entry is in the actor's tenant, if any."""
    return not actor.tenant or actor.config.tenancy.of_owner(owner) == actor.tenant


def _within_reach(actor: Operator, owner: str) -> str:
    if not reaches(actor, owner):
        raise NotAllowedError(f"that is nobody in {actor.tenant}")
    return owner


def recipient_for(actor: Actor, recipient: str = "") -> str:
    """Whose held mail is meant. An administrator may also name an `@domain`, or nobody to mean everybody."""
    if isinstance(actor, Operator):
        return recipient
    if recipient and actor.config.people.person(recipient) != actor.person:
        raise NotAllowedError("only an administrator can act for somebody else")
    return actor.address

"""The accounts that a source names, and whom each teaches."""

import functools
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass

from mailguard.config import Config
from mailguard.config.sources import PLACEHOLDER, Source
from mailguard.config.tenants import owner_of
from mailguard.core.addresses import parse_user
from mailguard.core.errors import MailguardError
from mailguard.core.safetext import printable
from mailguard.learning.mailboxes.account import Account, Roles
from mailguard.learning.mailboxes.folders import Skipped
from mailguard.learning.mailboxes.maildirs import MaildirAccount, find_maildirs
from mailguard.learning.mailboxes.reader import Reader, ignore
from mailguard.store.lessons import layer_of

Opener = Callable[[], AbstractContextManager[Account]]
Failed = Callable[[str, Exception], None]


@dataclass(frozen=True)
class FollowedAccount:
    name: str
    layer: str
    open: Opener
    owner: str


def accounts_of(
    config: Config, source: Source, skipped: Skipped, failed: Failed
) -> Iterator[FollowedAccount]:
    for name, owner, opener in _found(config, source, skipped, failed):
        try:
            layer = layer_taught(config, source, owner)
        except MailguardError as error:
            failed(name, error)
        else:
            yield FollowedAccount(name, layer, opener, owner)


def layer_taught(config: Config, source: Source, owner: str) -> str:
    if source.teaches == "site" or not owner:
        # A tenant's mailbox reaches no further than its tenant.
        return layer_of(owner_of(config.tenancy.of(owner)))
    try:
        person = config.people.person(parse_user(owner))
    except ValueError as error:
        raise MailguardError(f"{owner} names nobody: {error}; set this source's user") from None
    if "@" not in person:
        # No recipient would ever match it.
        raise MailguardError(f"{person} is not an address; set this source's user, or add an alias")
    return layer_of(person)


def described(name: str, error: Exception) -> str:
    reason = getattr(error, "strerror", None) or str(error)
    return printable(f"{name}: {reason.removeprefix(f'{name}: ')}")


def _found(
    config: Config, source: Source, skipped: Skipped, failed: Failed
) -> Iterator[tuple[str, str, Opener]]:
    roles, max_bytes = Roles(config.following), config.limits.message_bytes
    if source.imap:
        from mailguard.learning.mailboxes.imap import open_imap

        opener = functools.partial(open_imap, source, roles, skipped, max_bytes)
        yield f"{source.login} at {source.imap}", source.user or source.login, opener
    elif source.maildir:
        obstacles: list[tuple[str, Exception]] = []
        found = find_maildirs(source.maildir, lambda *obstacle: obstacles.append(obstacle))
        if not found and not obstacles:
            failed(str(source.maildir), MailguardError("no directory matches"))
        for obstacle in obstacles:
            failed(*obstacle)
        reader = Reader(skipped, ignore, max_bytes)
        for path, names in found:
            yield path, _owner(source, names), functools.partial(MaildirAccount, path, roles, reader)


def _owner(source: Source, names: dict[str, str]) -> str:
    template = source.user or ("{user}@{domain}" if "domain" in names else "{user}")
    owner = PLACEHOLDER.sub(lambda match: names.get(match[1], ""), template)
    # Some servers name the user's directory by the whole address, within the domain's.
    return names["user"] if not source.user and "@" in names.get("user", "") else printable(owner)

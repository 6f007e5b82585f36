"""One entry of the audit log. It has codes, ids and addresses, and never a secret or any text of mail."""

import secrets
import time
from collections import defaultdict
from collections.abc import Iterable, Mapping
from datetime import UTC, datetime
from typing import Literal, NamedTuple

import msgspec

from mailguard.config import Config
from mailguard.config.tenants import TENANT_PREFIX
from mailguard.core.addresses import readable
from mailguard.core.safetext import printable

AuditAction = Literal[
    "read",
    "release",
    "delete",
    "discard",
    "undo-discard",
    "learn",
    "forget",
    "recall",
    "undo-recall",
    "allow",
    "block",
    "unlist",
    "choose",
    "resume",
    "link",
    "revoke-links",
    "sign-in",
    "sign-out",
    "add-operator",
    "change-operator",
    "remove-operator",
    "add-token",
    "revoke-token",
    "new-secret",
    "show-secret",
    "add-key",
    "export",
    "import",
    "backup",
    "restore",
    "copy-store",
    "erase-user",
    "erase-tenant",
]
Detail = str | int | bool
USER = "user"
"""The role of somebody who is no operator."""
TENANT_ROLE = "tenant-"
"""Stands before the role of a tenant's operator."""
_LONGEST_NAME = 320


class Who(NamedTuple):
    name: str
    role: str
    via: str
    tenant: str = ""


class AuditEntry(msgspec.Struct, frozen=True):
    """One thing that somebody did. What concerns two tenants has an entry for each."""

    id: str
    time: datetime
    actor: str
    """An operator's or user's address, a command's Unix user, `secret`, or `mailguard` itself."""
    role: str
    via: str
    """The way in, such as `console`, `api`, `own-page` or `command`."""
    action: str
    message: str
    """The id of a message, or of a campaign's first copy."""
    target: str
    """What else it was done to: a sender, login, operator, domain or tenant."""
    users: list[str]
    """Whose mail, lessons or list it was."""
    tenant: str
    details: dict[str, Detail]

    @property
    def particulars(self) -> str:
        whose = f"for {', '.join(map(readable, self.users))}" if self.users else ""
        details = [f"{name}={value}" for name, value in self.details.items()]
        return " ".join(filter(None, [readable(self.target), whose, *details]))


def entries_for(
    config: Config,
    who: Who,
    action: AuditAction,
    message: str,
    target: str,
    owners: Iterable[str],
    details: Mapping[str, Detail],
) -> list[AuditEntry]:
    """One for each tenant among the `owners`: addresses, logins, or what `owner_of` gives."""
    by_tenant: dict[str, set[str]] = defaultdict(set)
    for owner in filter(None, owners):
        users = by_tenant[config.tenancy.of_owner(owner)]
        if not owner.startswith(TENANT_PREFIX):
            users.add(_storable(config.people.person(owner)))
    if who.tenant or not by_tenant:
        by_tenant = {who.tenant: by_tenant[who.tenant]}
    microseconds = time.time_ns() // 1000
    return [
        AuditEntry(
            f"{microseconds:014x}{secrets.token_hex(5)}",
            datetime.fromtimestamp(microseconds // 1_000_000, UTC),
            _storable(who.name),
            who.role,
            who.via,
            action,
            _storable(message),
            _storable(target),
            sorted(users),
            tenant,
            {name: _storable(value) if isinstance(value, str) else value for name, value in details.items()},
        )
        for tenant, users in by_tenant.items()
    ]


def _storable(text: str) -> str:
    return printable(text, _LONGEST_NAME)

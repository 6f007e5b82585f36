"""Write to the audit log, and search it. No service changes or removes an entry."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import get_args

from mailguard.records.audit import log
from mailguard.records.audit.entry import TENANT_ROLE, USER, AuditAction, Detail, Who, entries_for
from mailguard.records.audit.entry import AuditEntry as AuditEntry
from mailguard.records.audit.log import AuditQuery as AuditQuery
from mailguard.records.history.database import BadQueryError
from mailguard.services.actor import Actor, Needs, NotAllowedError, Operator, User

ACTIONS: tuple[str, ...] = get_args(AuditAction)


def record(
    actor: Actor,
    action: AuditAction,
    target: str = "",
    owners: Iterable[str] = (),
    message: str = "",
    **details: Detail,
) -> None:
    """Call it after a change, and before text is shown. Only for a `read` can it fail.

    `owners` say whose mail, lessons or list it was: addresses, logins, or a tenant as `owner_of` names it.
    Erasure does not look into the `details`, so they take codes and numbers, and no address.
    """
    log.write(actor.config, entries_for(actor.config, _who(actor), action, message, target, owners, details))


def record_each(
    actor: Actor, action: AuditAction, owners_by_message: Mapping[str, Iterable[str]], **details: Detail
) -> None:
    """As `record`, for many messages in one transaction."""
    config, who = actor.config, _who(actor)
    entries = [
        entry
        for message, owners in owners_by_message.items()
        for entry in entries_for(config, who, action, message, "", owners, details)
    ]
    log.write(config, entries)


@Needs("configure", tenants=True)
def search(actor: Actor, query: AuditQuery) -> list[AuditEntry]:
    """Newest first. A tenant's admin sees what was done to that tenant's part, by anybody."""
    if query.action and query.action not in ACTIONS:
        raise BadQueryError(f"action must be one of {', '.join(ACTIONS)}")
    if isinstance(actor, Operator) and actor.tenant:
        if query.tenant not in ("", actor.tenant):
            raise NotAllowedError("only an operator of the whole site can see another tenant's part")
        query = replace(query, tenant=actor.tenant)
    return log.search(actor.config, query)


def _who(actor: Actor) -> Who:
    if isinstance(actor, User):
        return Who(actor.person, USER, actor.via, actor.config.tenancy.of_person(actor.person))
    return Who(actor.name, TENANT_ROLE * bool(actor.tenant) + actor.role, actor.via, actor.tenant)

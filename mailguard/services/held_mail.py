"""Find, read and delete held mail. With a `recipient`, only their part of a message is seen or touched."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from mailguard.core.errors import MailguardError
from mailguard.core.verdict import CheckResult
from mailguard.filter.grounds import unpack_grounds
from mailguard.filter.recipients import results_for
from mailguard.message.parsed import as_far_as_readable
from mailguard.records.audit import log as audit_log
from mailguard.records.history.database import NotFoundError, open_history
from mailguard.records.history.disclosure import message_for_tenant, results_for_tenant
from mailguard.records.history.results import restored
from mailguard.records.quarantine.catalogue import HeldMessage, HeldQuery
from mailguard.records.quarantine.manager import Listing, Quarantine
from mailguard.records.quarantine.sharing import count_at_hand
from mailguard.services.actor import Actor, Needs, NotAllowedError, User, recipient_for
from mailguard.services.audit import record, record_each
from mailguard.services.sign_in import end_links_in
from mailguard.store.db.database import StoreError


@Needs("see", tenants=True, users=True)
def search(actor: Actor, query: HeldQuery, start: int = 0, limit: int | None = None) -> Listing:
    query = replace(query, recipient=recipient_for(actor, query.recipient))
    return Quarantine(actor.config, actor.tenant).search(query, start, limit)


@Needs("see", tenants=True)
def ids(actor: Actor, query: HeldQuery) -> list[str]:
    """Of all that matches. Unlike a search, this fails if any of the quarantine is out of reach."""
    return Quarantine(actor.config, actor.tenant).ids(query)


@Needs("see", tenants=True)
def count(actor: Actor) -> int:
    """While the shared database is down, this is the last count that was noted, or 0 for a tenant."""
    with contextlib.suppress(StoreError):
        return Quarantine(actor.config, actor.tenant).count()
    return 0 if actor.tenant else count_at_hand(actor.config)


@Needs("see", tenants=True)
def is_held(actor: Actor, mail_id: str) -> bool:
    return Quarantine(actor.config, actor.tenant).has(mail_id)


@Needs("read", tenants=True, users=True)
def read(actor: Actor, mail_id: str) -> tuple[HeldMessage, bytes]:
    held, raw = _read(actor, mail_id)
    if not isinstance(actor, User):
        end_links_in(actor.config, raw)
    record(actor, "read", owners=held.recipients, message=mail_id)
    return held, raw


@Needs("correct", tenants=True, users=True)
def authors_of(actor: Actor, mail_id: str) -> list[str]:
    """The addresses in its From header."""
    return list(as_far_as_readable(_read(actor, mail_id)[1]).authors)


def _read(actor: Actor, mail_id: str) -> tuple[HeldMessage, bytes]:
    with explaining_absence(actor, mail_id, recipient := recipient_for(actor)):
        held, raw = Quarantine(actor.config, actor.tenant).read(mail_id, recipient)
    # To read what a rule held is as good as to release it, and to delete it would hide it from review.
    if isinstance(actor, User) and held.needs_administrator:
        raise NotAllowedError("only an administrator can deal with this message")
    return held, message_for_tenant(raw, actor.config.tenancy, actor.tenant) if actor.tenant else raw


@Needs("correct", tenants=True, users=True)
def delete(actor: Actor, mail_id: str, recipient: str = "") -> None:
    with explaining_absence(actor, mail_id, recipient_for(actor, recipient)):
        [(_, error)] = delete_all(actor, [mail_id], recipient)
        if error:
            raise error


@Needs("correct", tenants=True, users=True)
def delete_all(
    actor: Actor, mail_ids: Sequence[str], recipient: str = "", should_stop: Callable[[], bool] = bool
) -> Iterator[tuple[str, Exception | None]]:
    """Each id once it is dealt with, and the error if it was not deleted."""
    recipient = recipient_to_settle(actor, mail_ids, recipient)
    return Quarantine(actor.config, actor.tenant).delete_all(
        mail_ids, recipient, should_stop, lambda readers: record_each(actor, "delete", readers)
    )


@Needs("correct", tenants=True, users=True)
def discard(actor: Actor, mail_id: str, recipient: str = "", undo: bool = False) -> None:
    """A deletion that can be undone: the message leaves the recipient's list and digest, and expires."""
    recipient = recipient_to_settle(actor, [mail_id], recipient)
    with Quarantine(actor.config, actor.tenant).settling(mail_id, recipient) as (claim, held, places):
        claim.save_states(changed := held.with_discarded(places, not undo))
    if changed.states != held.states:
        owners = [held.recipients[place].text for place in places]
        record(actor, "undo-discard" if undo else "discard", owners=owners, message=mail_id)


def was_released_to(user: User, mail_id: str) -> bool:
    """By the audit log, which is kept even where the history is not."""
    releases = audit_log.search(user.config, audit_log.AuditQuery(action="release", message=mail_id))
    return any(user.person in entry.users and not entry.details.get("in_doubt") for entry in releases)


def findings_for(user: User, held: HeldMessage) -> list[CheckResult]:
    """What the checks found in a message that is held for them, as far as the history has it."""
    tenancy = user.config.tenancy
    with contextlib.suppress(MailguardError, OSError), open_history(user.config) as history:
        if grounds := unpack_grounds(history.grounds(held.id)[1]):
            found, tenant = list(map(restored, grounds.results)), tenancy.of_person(user.person)
            return results_for(
                user.person, results_for_tenant(found, tenancy, tenant) if tenant else found, tenant
            )
    return []


def recipient_to_settle(actor: Actor, mail_ids: Sequence[str], recipient: str) -> str:
    """For whom the actor releases or deletes these messages. A user must be allowed to read them all."""
    recipient = recipient_for(actor, recipient)
    if isinstance(actor, User):
        for mail_id in mail_ids:
            _read(actor, mail_id)
    return recipient


@contextlib.contextmanager
def explaining_absence(actor: Actor, mail_id: str, recipient: str) -> Iterator[None]:
    """If the message is not held, the error says what became of it, unless one recipient was asked for."""
    try:
        yield
    except NotFoundError as error:
        if recipient:
            raise
        try:
            with open_history(actor.config, tenant=actor.tenant) as history:
                entry = history.entry(mail_id)
        except (MailguardError, OSError):
            raise error from None
        if entry.status != "quarantined":
            fate = "delivered to some of its recipients" if entry.status == "partial" else entry.status
            raise NotFoundError(f"{error}: it was {fate}") from None
        if entry.host != actor.config.server.name:
            raise NotFoundError(f"{error}: {entry.host} holds it, so ask there") from None
        raise

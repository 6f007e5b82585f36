"""Search the history, and explain its entries. An entry names every recipient, so a user sees none whole."""

from contextlib import AbstractContextManager

from msgspec.structs import replace

from mailguard.records.history import comparison, filed, rule_hits, trends
from mailguard.records.history.database import CHOICES as CHOICES
from mailguard.records.history.database import BadQueryError as BadQueryError
from mailguard.records.history.database import History, open_history
from mailguard.records.history.database import NotFoundError as NotFoundError
from mailguard.records.history.database import Query as Query
from mailguard.records.history.disclosure import WITHOUT_TEXT
from mailguard.records.history.entry import Entry
from mailguard.records.history.reasons import Reasons
from mailguard.services.actor import Actor, Needs, Operator, person_for
from mailguard.services.audit import record


@Needs("see", tenants=True)
def search(actor: Actor, query: Query) -> list[Entry]:
    with _open(actor) as history:
        return [_as_shown(actor, found) for found in history.search(query)]


@Needs("see", tenants=True)
def search_and_count(actor: Actor, query: Query, most: int) -> tuple[list[Entry], int]:
    with _open(actor) as history:
        entries, total = history.search_and_count(query, most)
        return [_as_shown(actor, found) for found in entries], total


@Needs("see", tenants=True)
def count(actor: Actor, query: Query) -> int:
    with _open(actor) as history:
        return history.count(query)


@Needs("see", tenants=True)
def entry(actor: Actor, mail_id: str) -> Entry:
    with _open(actor) as history:
        return _as_shown(actor, history.entry(mail_id))


@Needs("see", tenants=True)
def explain(actor: Actor, mail_id: str) -> tuple[Entry, Reasons]:
    """The reasons are made of the message's text, so they are empty for whoever may not read that."""
    with _open(actor) as history:
        found = _as_shown(actor, history.entry(mail_id))
        if not _may_read(actor):
            return found, Reasons([], b"")
        reasons = Reasons(*history.text(mail_id)[1:])
    record(actor, "read", owners=owners_of(found), message=mail_id)
    return found, reasons.without_recipients() if actor.tenant else reasons


@Needs("see", tenants=True)
def compare(actor: Actor) -> comparison.Comparison:
    with _open(actor) as history:
        return comparison.compare(history)


@Needs("see", tenants=True)
def recent_trends(actor: Actor, most_days: int) -> trends.Trends:
    with _open(actor) as history:
        return trends.trends(actor.config, history, min(actor.config.history.days, most_days))


@Needs("see", tenants=True)
def hits_by_rule(actor: Actor) -> rule_hits.Hits:
    with _open(actor) as history:
        return rule_hits.rule_hits(history)


@Needs("see", users=True)
def filed_as_spam(actor: Actor, user: str = "") -> list[filed.Filed]:
    return filed.filed_as_spam(actor.config, person_for(actor, user))


def owners_of(found: Entry) -> list[str]:
    """Whose mail it is."""
    return [found.login] if found.login else found.recipients


def _open(actor: Actor) -> AbstractContextManager[History]:
    """A command makes no history where there is none: it may be root's, or have the wrong state_dir."""
    return open_history(actor.config, create=actor.via != "command", tenant=actor.tenant)


def _may_read(actor: Actor) -> bool:
    return isinstance(actor, Operator) and actor.may("read")


def _as_shown(actor: Actor, found: Entry) -> Entry:
    if _may_read(actor):
        return found
    checks = [check if check.check in WITHOUT_TEXT else replace(check, sentence="") for check in found.checks]
    return replace(found, checks=checks)

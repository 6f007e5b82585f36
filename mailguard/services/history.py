"""Search the history, and explain its entries. An entry names every recipient, so a user sees none whole."""

from contextlib import AbstractContextManager

from mailguard.records.history import comparison, filed, rule_hits, trends
from mailguard.records.history.database import CHOICES as CHOICES
from mailguard.records.history.database import BadQueryError as BadQueryError
from mailguard.records.history.database import History, open_history
from mailguard.records.history.database import NotFoundError as NotFoundError
from mailguard.records.history.database import Query as Query
from mailguard.records.history.entry import Entry
from mailguard.records.history.reasons import Reasons
from mailguard.services.actor import Actor, Needs, person_for


@Needs("see")
def search(actor: Actor, query: Query) -> list[Entry]:
    with _open(actor) as history:
        return history.search(query)


@Needs("see")
def count(actor: Actor, query: Query) -> int:
    with _open(actor) as history:
        return history.count(query)


@Needs("see")
def explain(actor: Actor, mail_id: str) -> tuple[Entry, Reasons]:
    with _open(actor) as history:
        return history.entry(mail_id), Reasons(*history.text(mail_id)[1:])


@Needs("see")
def compare(actor: Actor) -> comparison.Comparison:
    with _open(actor) as history:
        return comparison.compare(history)


@Needs("see")
def recent_trends(actor: Actor, most_days: int) -> trends.Trends:
    with _open(actor) as history:
        return trends.trends(actor.config, history, min(actor.config.history.days, most_days))


@Needs("see")
def hits_by_rule(actor: Actor) -> rule_hits.Hits:
    with _open(actor) as history:
        return rule_hits.rule_hits(history)


@Needs("see", users=True)
def filed_as_spam(actor: Actor, user: str = "") -> list[filed.Filed]:
    return filed.filed_as_spam(actor.config, person_for(actor, user))


def _open(actor: Actor) -> AbstractContextManager[History]:
    """A command makes no history where there is none: it may be root's, or have the wrong state_dir."""
    return open_history(actor.config, create=actor.via != "command")

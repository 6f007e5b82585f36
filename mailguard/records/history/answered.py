"""Whether the mail that a user answers was spam."""

import logging
from collections.abc import Collection
from typing import NamedTuple

from mailguard.config import Config
from mailguard.core.addresses import domain_of, readable
from mailguard.records.history.database import History, Query, open_history
from mailguard.records.history.entry import Entry
from mailguard.records.history.lessons import judged_as
from mailguard.store.db.database import NoStoreError, StoreError

log = logging.getLogger(__name__)


class Answer(NamedTuple):
    parent: bytes
    """The Message-ID of the mail that it answers or forwards."""
    person: str
    recipients: tuple[str, ...]


def answers_to_spam(config: Config, answers: Collection[Answer]) -> set[Answer]:
    """Those to mail that was taught as spam, or marked and never corrected."""
    if not answers:
        return set()
    try:
        with open_history(config) as history:
            return {answer for answer in answers if _is_to_spam(history, answer)}
    except NoStoreError:
        return set()
    except StoreError as error:
        log.warning("the history cannot say whether answered mail was spam: %s", error)
        return set()


def _is_to_spam(history: History, answer: Answer) -> bool:
    person_of = history.config.people.person
    for entry in history.search(Query(answer.parent.decode(errors="replace"), limit=1)):
        own = [lesson for lesson in entry.lessons if lesson.user == answer.person]
        theirs = (fate.verdict for fate in entry.fates if person_of(fate.recipient) == answer.person)
        was_spam = (judged_as(own) or entry.taught or next(theirs, entry.verdict)) == "spam"
        return was_spam and not _is_forward(history, entry, answer.recipients)
    return False


def _is_forward(history: History, entry: Entry, recipients: tuple[str, ...]) -> bool:
    """Whether it goes only to domains that the spam names nowhere, as when a user asks for advice."""
    kept = history.grounds(entry.id)[-1]
    texts = b" ".join(text for _, text in (*kept.fields, *kept.passages)).decode(errors="replace")
    named = f"{entry.sender} {texts}".lower()
    domains = {form for domain in map(domain_of, recipients) for form in (domain, readable(domain))}
    return kept.has_all_fields and bool(domains) and not any(domain in named for domain in domains)

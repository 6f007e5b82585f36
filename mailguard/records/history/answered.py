"""Whether the mail that a user answers was spam."""

import logging
from collections.abc import Collection

from mailguard.config import Config
from mailguard.records.history.database import History, Query, open_history
from mailguard.records.history.lessons import judged_as
from mailguard.store.db.database import NoStoreError, StoreError

log = logging.getLogger(__name__)


def spam_among(config: Config, answered: Collection[tuple[bytes, str]]) -> set[tuple[bytes, str]]:
    """Those of (Message-ID, who answers it) that were taught as spam, or marked and never corrected."""
    if not answered:
        return set()
    try:
        with open_history(config) as history:
            return {pair for pair in answered if _was_spam(history, *pair)}
    except NoStoreError:
        return set()
    except StoreError as error:
        log.warning("the history cannot say whether answered mail was spam: %s", error)
        return set()


def _was_spam(history: History, message_id: bytes, person: str) -> bool:
    person_of = history.config.people.person
    for entry in history.search(Query(message_id.decode(errors="replace"), limit=1)):
        own = [lesson for lesson in entry.lessons if lesson.user == person]
        theirs = (fate.verdict for fate in entry.fates if person_of(fate.recipient) == person)
        return (judged_as(own) or entry.taught or next(theirs, entry.verdict)) == "spam"
    return False

"""What the history has of the mail that was marked or refused as spam for one person."""

import contextlib
from datetime import UTC, datetime
from typing import NamedTuple

from mailguard.config import Config
from mailguard.records.history.database import open_history
from mailguard.records.quarantine.catalogue import needs_administrator
from mailguard.store.db.database import NoStoreError, placeholders
from mailguard.store.lessons import chunks

MOST_FILED = 200
_SPAM = "fates.verdict = 'spam' AND fates.would = '' AND fates.status IN ('delivered', 'passed', 'rejected')"


class Filed(NamedTuple):
    id: str
    time: datetime
    author: str
    subject: str
    was_refused: bool
    needs_administrator: bool


def filed_as_spam(config: Config, person: str) -> list[Filed]:
    """The person's latest spam, newest first. Outgoing mail is never marked, so there is none of that."""
    rows = []
    with contextlib.suppress(NoStoreError), open_history(config) as history:
        everybody = history.database.query(f"SELECT DISTINCT recipient FROM fates WHERE {_SPAM}")
        theirs = [address for (address,) in everybody if config.people.person(address) == person]
        for addresses in chunks(theirs, 500):
            rows += history.database.query(
                "SELECT seen_at, id, author, subject, fates.status, fates.rule "
                "FROM fates JOIN verdicts USING (id) "
                f"WHERE {_SPAM} AND login = '' AND recipient IN ({placeholders(addresses)}) "
                f"ORDER BY seen_at DESC LIMIT {MOST_FILED}",
                addresses,
            )
    found = {
        mail_id: Filed(
            mail_id,
            datetime.fromtimestamp(seen_at / 1000, UTC),
            author,
            subject,
            status == "rejected",
            needs_administrator(rule),
        )
        for seen_at, mail_id, author, subject, status, rule in sorted(rows, reverse=True)
    }
    return list(found.values())[:MOST_FILED]

"""Tells the history what became of held mail. Mail comes first, so a history that fails is passed over."""

import contextlib
from collections.abc import Sequence
from typing import NamedTuple

from mailguard.config import Config
from mailguard.core.errors import MailguardError
from mailguard.core.safetext import printable
from mailguard.records.history.database import open_history
from mailguard.store.db.database import Database

_FOR_ALL = "UPDATE fates SET status = ? WHERE id = ? AND status = 'quarantined'"
_FOR_ONE = (
    "UPDATE fates SET status = ?, reply = coalesce(nullif(?, ''), reply) "
    "WHERE id = ? AND status = 'quarantined' AND recipient = ?"
)
_ANY = "EXISTS (SELECT 1 FROM fates WHERE fates.id = verdicts.id AND fates.status IN ({}))".format
_REACHED = _ANY("'released', 'delivered', 'passed'")
_MISSED = _ANY("'deleted', 'expired', 'deferred', 'rejected', 'refused'")
_AS_A_WHOLE = (
    f"UPDATE verdicts SET status = CASE WHEN {_REACHED} AND {_MISSED} THEN 'partial' ELSE ? END, "
    "reply = coalesce(nullif(?, ''), reply) WHERE id = ? AND status = 'quarantined' AND NOT "
) + _ANY("'quarantined'")


class Settlement(NamedTuple):
    id: str
    status: str
    """`released`, `deleted` or `expired`."""
    recipient: str | None = None
    """None for all for whom it was still held."""
    reply: str = ""


def statuses_of(history: Database, mail_id: str) -> list[tuple[str, str]]:
    """Each recipient of the message, with their status."""
    return history.query("SELECT recipient, status FROM fates WHERE id = ?", [mail_id])


def note_fates(config: Config, settlements: Sequence[Settlement]) -> None:
    if not settlements:
        return
    with contextlib.suppress(MailguardError, OSError), open_history(config) as history:
        database = history.database
        with database.writing():
            database.execute_many(
                _FOR_ALL,
                [(settled.status, settled.id) for settled in settlements if settled.recipient is None],
            )
            database.execute_many(
                _FOR_ONE,
                [
                    (status, printable(reply), mail_id, printable(recipient, 320))
                    for mail_id, status, recipient, reply in settlements
                    if recipient is not None
                ],
            )
            database.execute_many(
                _AS_A_WHOLE,
                [(settled.status, printable(settled.reply), settled.id) for settled in settlements],
            )

"""From a message's outcome to rows of the history, and from there to the database."""

import logging
import time
from collections.abc import Sequence

from mailguard.config import Config
from mailguard.db.database import Row
from mailguard.db.sqlite import DamagedStoreError, set_aside
from mailguard.history.database import milliseconds, open_history
from mailguard.history.entry import Excerpt
from mailguard.plumbing.safetext import printable
from mailguard.plumbing.statedir import exclusive_lock
from mailguard.verdict import Judgement, Mail

log = logging.getLogger(__name__)

FILE_NAME = "history.sqlite"
# The fixed columns, the indexes and the unused ends of pages.
_OVERHEAD_BYTES, _OVERHEAD_SHARE = 300, 1.2

Rows = tuple[Row, Row | None]


def rows_for(
    mail: Mail, judgement: Judgement | None, excerpt: Excerpt, host: str, via: str, status: str, reply: str
) -> tuple[Rows, int]:
    """A row for each table, and about how many bytes they take. `printable` leaves no NUL or surrogate."""
    sender, author, subject = (
        printable(mail.sender, 320),
        printable(excerpt.author),
        printable(excerpt.subject),
    )
    recipients = "\n".join([printable(address, 320) for address in mail.recipients])
    search = (
        f"{mail.id} {mail.client} {sender} {recipients} {author} {subject} {printable(excerpt.message_id)}"
    )
    reply = printable(reply)
    size = 2 * len(search) + len(reply) + len(excerpt.passages) + len(excerpt.weights)
    size = int(size * _OVERHEAD_SHARE) + _OVERHEAD_BYTES
    judged = (
        (judgement.verdict, judgement.score, judgement.rule, judgement.action)
        if judgement
        else ("none", 0.5, "", "")
    )
    envelope = mail.id, milliseconds(time.time()), host, via, mail.client, sender, recipients
    verdict = (
        *envelope,
        author,
        subject,
        *judged,
        status,
        reply,
        "",
        excerpt.digest,
        search.casefold(),
        size,
    )
    return (verdict, (mail.id, excerpt.passages, excerpt.weights) if excerpt.passages else None), size


def write_rows(config: Config, batch: Sequence[Rows]) -> None:
    """The database is opened for each batch, so one that was deleted or damaged is simply replaced."""
    try:
        _add(config, batch)
    except DamagedStoreError:
        with exclusive_lock(config.state_dir / "history-repair.lock"):
            try:
                # Another worker may have replaced it by now.
                _add(config, batch)
            except DamagedStoreError as error:
                log.error("%s; setting it aside and starting a new history", error)
                set_aside(config.state_dir / FILE_NAME)
                _add(config, batch)


def _add(config: Config, batch: Sequence[Rows]) -> None:
    with open_history(config, create=True) as history:
        history.add([verdict for verdict, _ in batch], [text for _, text in batch if text])

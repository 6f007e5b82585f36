"""What recalls have done, kept with each recipient's fate in the history, so that it goes with that."""

import contextlib
import time
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from typing import Literal, NamedTuple

from mailguard.config import Config
from mailguard.message.headers.header import Header
from mailguard.message.headers.marking import mail_id_in
from mailguard.records.history.database import open_history
from mailguard.store.db.database import Database, StoreError, placeholders
from mailguard.store.lessons import chunks

Left = Literal["answered", "flagged", "filed", "wanted", "in-junk", "absent"]
"""Why a copy was not moved."""
State = Literal["", "moving", "moved", "restoring", "restored", "failed"] | Left
"""It stays `moving` or `restoring` if the move ended in doubt."""
IN_JUNK: tuple[State, ...] = ("moving", "moved", "restoring")
"""The states in which there may be something to undo."""

_CLAIM_SECONDS = 300
"""After this, a claim is taken for that of a process that died."""
_SELECT = (
    "SELECT id, place, recipient, verdict = 'spam' AND would = '', rule, recall, recall_of, recall_at, "
    "was_read FROM fates WHERE status IN ('delivered', 'passed', 'released') AND "
)
_ONE = "WHERE id = ? AND place = ?"


class Delivery(NamedTuple):
    """A message that was passed on for one recipient."""

    id: str
    place: int
    recipient: str
    was_marked: bool
    rule: str
    state: State
    recall_of: str
    """The id that the campaign had when it was recalled. Its copies may be grouped otherwise by now."""
    tried_at: int
    was_read: bool


class Ledger:
    def __init__(self, history: Database) -> None:
        self._database = history

    def deliveries(self, mail_ids: Sequence[str]) -> list[Delivery]:
        return self._where("id", mail_ids)

    def recalled_with(self, mail_ids: Sequence[str]) -> list[Delivery]:
        """All that any recall of these messages has dealt with."""
        recalls = {delivery.recall_of for delivery in self.deliveries(mail_ids)} - {""}
        return self._where("recall_of != '' AND recall_of", sorted(recalls))

    def in_junk(self) -> Counter[str]:
        """For each message, of how many recipients a recall may have it in Junk."""
        sql = f"SELECT id FROM fates WHERE recall_of != '' AND recall IN ({placeholders(IN_JUNK)})"
        return Counter(mail_id for (mail_id,) in self._database.query(sql, IN_JUNK))

    @contextlib.contextmanager
    def claimed(self, deliveries: Collection[Delivery]) -> Iterator[list[Delivery]]:
        """Those that no other process or host is dealing with, as they stand now."""
        now, ours = int(time.time()), set()
        claim = f"UPDATE fates SET claimed_at = ? {_ONE} AND abs(claimed_at - ?) > ? RETURNING id, place"
        with self._database.writing():
            for delivery in deliveries:
                ours.update(self._database.query(claim, [now, *delivery[:2], now, _CLAIM_SECONDS]))
        try:
            yield [found for found in self.deliveries(sorted({id for id, _ in ours})) if found[:2] in ours]
        finally:
            with self._database.writing():
                self._database.execute_many(f"UPDATE fates SET claimed_at = 0 {_ONE}", ours)

    def note(self, deliveries: Collection[Delivery]) -> None:
        now = int(time.time())
        with self._database.writing():
            self._database.execute_many(
                f"UPDATE fates SET recall = ?, recall_of = ?, recall_at = ?, was_read = ? {_ONE}",
                [
                    (noted.state, noted.recall_of, now, int(noted.was_read), *noted[:2])
                    for noted in deliveries
                ],
            )

    def _where(self, column: str, values: Sequence[str]) -> list[Delivery]:
        return [
            Delivery(id, place, recipient, bool(marked), rule, state, of, tried_at, bool(read))
            for some in chunks(values, 900)
            for id, place, recipient, marked, rule, state, of, tried_at, read in self._database.query(
                f"{_SELECT}{column} IN ({placeholders(some)}) ORDER BY id, place", some
            )
        ]


def is_being_moved(config: Config, raw: bytes) -> bool:
    """Whether a recall is moving this message at this moment."""
    if not (mail_id := mail_id_in(Header(raw).first(b"x-mailguard") or b"")):
        return False
    sql = "SELECT 1 FROM fates WHERE id = ? AND recall IN ('moving', 'restoring') AND claimed_at > ?"
    # No recall runs without the history.
    with contextlib.suppress(StoreError), open_history(config) as history:
        return bool(history.database.query(sql, [mail_id, int(time.time()) - _CLAIM_SECONDS]))
    return False

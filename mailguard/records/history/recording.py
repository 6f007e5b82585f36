"""From a message's outcome to rows of the history, and from there to the database."""

import time
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from msgspec import Struct, field

from mailguard.config import Config
from mailguard.config.people import PeopleSettings
from mailguard.core.envelope import Envelope
from mailguard.core.safetext import printable
from mailguard.core.verdict import OTHER_FILTER, CheckResult, Decision, Outcome
from mailguard.message.features.version import FEATURES
from mailguard.records.history.database import milliseconds, open_history
from mailguard.records.history.entry import TURNED_AWAY, Excerpt
from mailguard.records.history.repair import despite_damage
from mailguard.records.history.search import END_OF_COMMON, START_OF_SENDER, home_of, searchable
from mailguard.store.db.database import Row

# The fixed columns, the indexes and the unused ends of pages.
_OVERHEAD_BYTES, _OVERHEAD_SHARE, _FATE_BYTES = 300, 1.2, 200
_ROW_MEMORY_BYTES = 500
_NO_EXCERPT = Excerpt()


class HistoryRecord(Struct):
    """All that the history is told about a message."""

    envelope: Envelope
    decision: Decision | None
    """None if it was not judged."""
    outcome: Outcome
    outcomes: Sequence[Outcome] = ()
    """One for each recipient, where they differ."""
    by_recipient: Mapping[str, Decision] = {}
    checks: Sequence[CheckResult] = ()
    excerpt: Excerpt = _NO_EXCERPT
    seen_at: float = field(default_factory=lambda: time.time())
    grounds: str = ""
    """What the decisions rested on, the checks' results included. `filter/grounds.py` packs it."""
    sketch: bytes = b""
    sender_key: int = 0
    """These two are for campaigns, and only of incoming mail that was scored."""
    is_turned_away: bool = False


class Rows(NamedTuple):
    verdict: Row
    fates: list[Row]
    text: Row | None
    sketch: Row | None
    memory_bytes: int
    """Roughly how much they hold while they wait to be written."""


def rows_for(record: HistoryRecord, host: str, people: PeopleSettings) -> Rows:
    """Text goes through `printable`, since the databases take no NUL or surrogate."""
    envelope, excerpt = record.envelope, record.excerpt
    sender, author = printable(envelope.sender or "", 320), printable(excerpt.author)
    recipients = [printable(address, 320) for address in envelope.recipients]
    login = printable(envelope.login, 320)
    subject, fates = printable(excerpt.subject), _fates(record, recipients, people)
    common = envelope.id, envelope.client, envelope.queue_id, subject, excerpt.message_id
    search = searchable(common, (), (), people) + START_OF_SENDER
    search += searchable((author,), (sender,), excerpt.authors, people) + END_OF_COMMON
    search += searchable((excerpt.mentions,), (login,) if login else (), (), people)
    search = " ".join((search, *[fate[-1] for fate in fates]))
    status, reply = record.outcome.status, printable(record.outcome.reply)
    size = 2 * len(search) + len(reply) + len(record.grounds) + len(excerpt.kept) + len(excerpt.weights)
    size += len(record.sketch)
    size = int(size * _OVERHEAD_SHARE) + _OVERHEAD_BYTES + len(fates) * (_FATE_BYTES + len(reply))
    arrival = envelope.id, milliseconds(record.seen_at), host, envelope.via, envelope.client
    headers = sender, "\n".join(recipients), author, subject
    other_verdict = next((found.outcome for found in record.checks if found.check == OTHER_FILTER), "")
    fate = *_decided(record, record.decision), status, reply, _would(record.decision), other_verdict
    # Only an entry that can be taught has a `digest`.
    digests = (excerpt.digest, "") if excerpt.weights else (b"", excerpt.digest.hex())
    verdict = (*arrival, *headers, *fate, login, record.grounds, *digests, search, size)
    text = (envelope.id, excerpt.kept, excerpt.weights, FEATURES) if excerpt.kept else None
    sketch = (envelope.id, record.sender_key, record.sketch) if record.sketch or record.sender_key else None
    return Rows(verdict, fates, text, sketch, size + _ROW_MEMORY_BYTES * (1 + len(fates)))


def _fates(record: HistoryRecord, shown: list[str], people: PeopleSettings) -> list[Row]:
    envelope = record.envelope
    outcomes = record.outcomes if len(record.outcomes) == len(shown) else [record.outcome] * len(shown)
    decisions = [record.by_recipient.get(address, record.decision) for address in envelope.recipients]
    return [
        (
            envelope.id,
            place,
            address,
            *_decided(record, decision),
            outcome.status,
            printable(outcome.reply),
            _would(decision),
            home_of(address),
            searchable((), (address,), (), people),
        )
        for place, (address, decision, outcome) in enumerate(zip(shown, decisions, outcomes, strict=True))
    ]


def _decided(record: HistoryRecord, decision: Decision | None) -> tuple[str, float, str, str]:
    if not decision:
        return "none", 0.5, TURNED_AWAY if record.is_turned_away else "", ""
    return decision.verdict, decision.score, decision.rule, decision.action


def _would(decision: Decision | None) -> str:
    return decision.would if decision else ""


def write_rows(config: Config, batch: Sequence[Rows]) -> None:
    """The database is opened for each batch, so one that was deleted or damaged is simply replaced."""
    despite_damage(config, lambda: _add(config, batch))


def _add(config: Config, batch: Sequence[Rows]) -> None:
    with open_history(config, create=True) as history:
        history.add(
            verdicts=[rows.verdict for rows in batch],
            fates=[fate for rows in batch for fate in rows.fates],
            verdict_texts=[rows.text for rows in batch if rows.text],
            sketches=[rows.sketch for rows in batch if rows.sketch],
        )

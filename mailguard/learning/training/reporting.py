"""Chooses the lessons that are also reports on campaigns, and makes their fingerprints."""

import contextlib
import time
from collections import deque
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property

from mailguard.campaigns.fingerprint import Fingerprint, weighed_fingerprint
from mailguard.campaigns.sketch import sketch_of
from mailguard.config import Config
from mailguard.core.faults import skipping_on_fault
from mailguard.message.features.passages import Passage
from mailguard.message.features.tokens import Keys
from mailguard.scoring.starter import NO_WORDS, shipped_words
from mailguard.store.campaigns.index import ReportIndex, follow_reports
from mailguard.store.campaigns.judging import find_reports, with_payload
from mailguard.store.db.database import StoreError
from mailguard.store.lessons import LABELS, SITE, Note
from mailguard.store.snapshot import Snapshot

MOST_AT_ONCE = 50
"""Of each label. A mailbox is read from its oldest mail on, so the last lessons are the ones that matter."""


Known = Callable[[Sequence[bytes]], Mapping[bytes, tuple[int, Note]]]


class Reporting:
    """`find` gives the lessons that there are already of some messages."""

    def __init__(self, config: Config, snapshot: Snapshot, find: Known) -> None:
        self._config, self._snapshot, self._find = config, snapshot, find
        self.uncut: dict[bytes, list[Passage]] = {}
        """By digest, for the long messages that are about to be considered."""
        self._latest: dict[str, deque[tuple[bytes, list[Passage]]]] = {
            label: deque(maxlen=MOST_AT_ONCE) for label in LABELS
        }
        self._endings: list[tuple[bytes, list[Passage]]] = []
        self._ended: set[bytes] = set()

    def consider(self, batch: Sequence[tuple[Note, list[Passage]]], words: Sequence[Keys]) -> None:
        known = self._find([note.digest for note, _ in batch if not note.presumed])
        for (note, sample), keys in zip(batch, words, strict=True):
            passages, old = self.uncut.pop(note.digest, sample), known.get(note.digest)
            if note.presumed or (old and not old[1].presumed and old[1].label == note.label):
                continue
            self._latest[note.label].append((note.digest, passages))
            if note.label == "ham" and self._index:
                with skipping_on_fault("a lesson's fingerprint"):
                    self._note_ending(self._index, note.digest, passages, keys)

    def fingerprints(self) -> dict[bytes, Fingerprint]:
        chosen = [*self._latest["spam"], *self._latest["ham"], *self._endings]
        return fingerprints_of(chosen, self._config, self._snapshot)

    @cached_property
    def _index(self) -> ReportIndex | None:
        with contextlib.suppress(StoreError, OSError):
            return follow_reports(self._snapshot)()
        return None

    def _note_ending(self, index: ReportIndex, digest: bytes, passages: list[Passage], words: Keys) -> None:
        """However much is taught with it, ham that is a copy ends its campaign."""
        likely = index.candidates(with_payload(sketch_of(words), passages), time.time())
        likely = [number for number in likely if index.reports[number].digest not in self._ended]
        if likely and (finding := find_reports(index, likely, passages, "stranger")):
            self._ended.update(report.digest for report in finding.reports)
            self._endings.append((digest, passages))


def fingerprints_of(
    messages: Iterable[tuple[bytes, list[Passage]]], config: Config, snapshot: Snapshot
) -> dict[bytes, Fingerprint]:
    """By digest, for those that say enough to be found again."""
    site, starter = snapshot.layer(SITE), shipped_words() if config.filter.starter else NO_WORDS
    made = {}
    for digest, passages in messages:
        with skipping_on_fault("a lesson's fingerprint"):
            if (fingerprint := weighed_fingerprint(passages, site, starter)).probes:
                made[digest] = fingerprint
    return made

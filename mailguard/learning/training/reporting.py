"""Chooses the lessons that are also reports on campaigns, and makes their fingerprints."""

import time
from collections import deque
from collections.abc import Iterable

from mailguard.campaigns.fingerprint import Fingerprint, weighed_fingerprint
from mailguard.campaigns.sketch import sketch_of
from mailguard.config import Config
from mailguard.core.faults import skipping_on_fault
from mailguard.message.features.passages import Passage
from mailguard.message.features.tokens import Keys
from mailguard.scoring.starter import NO_WORDS, shipped_words
from mailguard.store.campaigns.index import follow_reports
from mailguard.store.campaigns.judging import find_reports, with_payload
from mailguard.store.lessons import SITE, Note
from mailguard.store.snapshot import Snapshot

MOST_AT_ONCE = 50
"""Of each label. A mailbox is read from its oldest mail on, so the last lessons are the ones that matter."""


class Reporting:
    def __init__(self, config: Config, snapshot: Snapshot) -> None:
        self._config, self._snapshot, self._index = config, snapshot, follow_reports(snapshot)()
        self._latest: dict[str, deque[tuple[bytes, list[Passage]]]] = {
            kind: deque(maxlen=MOST_AT_ONCE) for kind in ("spam", "ham")
        }
        self._endings: list[tuple[bytes, list[Passage]]] = []
        self._ended: set[bytes] = set()

    def consider(self, note: Note, passages: list[Passage], words: Keys) -> None:
        if note.presumed:
            return
        self._latest[note.label].append((note.digest, passages))
        # However much is taught with it, ham that is a copy ends its campaign.
        if note.label == "ham" and (index := self._index):
            likely = index.candidates(with_payload(sketch_of(words), passages), time.time())
            likely = [number for number in likely if index.reports[number].digest not in self._ended]
            with skipping_on_fault("a lesson's fingerprint"):
                if likely and (finding := find_reports(index, likely, passages, "stranger")):
                    self._ended.update(report.digest for report in finding.reports)
                    self._endings.append((note.digest, passages))

    def fingerprints(self) -> dict[bytes, Fingerprint]:
        chosen = [*self._latest["spam"], *self._latest["ham"], *self._endings]
        return fingerprints_of(chosen, self._config, self._snapshot)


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

"""Turns messages into lessons before the store is locked, holding them on disk rather than in memory."""

import tempfile
import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import compress
from pathlib import Path

import numpy as np

from mailguard.authentication.sender import sender_in, sender_of
from mailguard.campaigns.own_text import long_texts, uncut
from mailguard.config import Config
from mailguard.core.batches import in_batches
from mailguard.core.faults import log_skipped
from mailguard.learning.training.method import outranks
from mailguard.learning.training.reporting import Reporting
from mailguard.message.evidence import evidence_of
from mailguard.message.features.passages import Passage, result_passages
from mailguard.message.features.tokens import Keys, Scan
from mailguard.message.features.version import FEATURES
from mailguard.message.headers.authresults import stored_results
from mailguard.message.headers.marking import is_notice
from mailguard.message.identity import digest_at_the_door
from mailguard.message.parsed import ParsedMessage
from mailguard.scoring.layer import Layer
from mailguard.scoring.learner import Example, examples_in
from mailguard.scoring.table import HAM, SPAM, WordTable
from mailguard.store.lessons import Lesson, Note
from mailguard.store.spellings import MIN_LESSONS, is_common
from mailguard.store.standing import BULK_LESSONS


@dataclass(frozen=True, slots=True)
class Material:
    """All that learning needs of a message."""

    digest: bytes
    passages: list[Passage]
    features: int = FEATURES
    """The version that chose the passages."""
    is_notice: bool = False
    """mailguard wrote it, and may have quoted spam, or it is a DMARC report. It is never learned."""
    name: str = field(default="", compare=False)
    """Where it was read, for the log."""
    signals: Sequence[str] = field(default=(), compare=False)
    """Only if asked for. They are not learned, but `adopt` judges the mail that it held back."""
    uncut: list[Passage] | None = field(default=None, compare=False, repr=False)
    """For its fingerprint, if the passages have only a sample of its text."""

    @classmethod
    def of(cls, raw: bytes, config: Config, name: str = "", with_signals: bool = False) -> "Material":
        return cls.of_stored(ParsedMessage(raw, config.filter.subject_tag), config, name, with_signals)

    @classmethod
    def of_stored(
        cls, message: ParsedMessage, config: Config, name: str = "", with_signals: bool = False
    ) -> "Material":
        """For mail from a mailbox or a file, where only the headers tell what the checks found."""
        results = stored_results(message, config)
        evidence = evidence_of(message, with_signals=with_signals)
        passages = evidence.passages
        passages += (*result_passages(results), *sender_of(message, results).passages())
        digest = digest_at_the_door(message.raw, message.fields, message.subject_tag)
        our_header = message.named.get(b"x-mailguard", b"")
        whole = uncut(passages, texts) if (texts := long_texts(message)) else None
        return cls(
            digest or message.digest, passages, FEATURES, is_notice(our_header), name, evidence.signals, whole
        )


class Intake:
    """Would-be lessons, one for each distinct message. Give it `site` to have their spellings noted too."""

    def __init__(self, folder: Path, site: Layer | None, reporting: Reporting | None = None) -> None:
        self._reporting = reporting
        self.notes: dict[bytes, Note] = {}
        self.names: dict[bytes, str] = {}
        """By digest, for the log."""
        self.repeats = self.contradictions = 0
        self._file = tempfile.TemporaryFile(dir=folder)  # noqa: SIM115
        self._places: dict[bytes, tuple[int, int]] = {}
        self._site = site
        self._seen = WordTable.empty()
        self._spelled_keys: list[Keys] = [np.empty(0, np.uint64)]
        self._spellings: list[str] = []

    def close(self) -> None:
        self._file.close()

    def take(self, teachings: Iterable[tuple[Note, list[Passage]]]) -> None:
        named = ((replace(note, sender=sender_in(passages)), passages) for note, passages in teachings)
        admitted = (teaching for teaching in named if self._admit(teaching[0]))
        for batch in in_batches(admitted, lambda teaching: sum([len(text) for _, text in teaching[1]])):
            self._take_batch(batch)
        moment = time.time_ns() // 1000
        in_bulk = sum(not note.presumed for note in self.notes.values()) >= BULK_LESSONS
        for digest, note in self.notes.items():
            if any(note.sender):
                self.notes[digest] = replace(note, moment=moment, in_bulk=in_bulk)

    def _take_batch(self, batch: list[tuple[Note, list[Passage]]]) -> None:
        try:
            scan = Scan([passages for _, passages in batch])
            bags = scan.bags()
        except Exception as error:
            if len(batch) > 1:
                for teaching in batch:
                    self._take_batch([teaching])
            elif note := self.notes.pop(batch[0][0].digest, None):
                log_skipped(self.names.get(note.digest) or "a message", error)
            return
        for (note, _), example in zip(batch, examples_in(bags, [False] * len(batch)), strict=True):
            self._places[note.digest] = self._file.tell(), len(example.keys)
            self._file.write(example.keys.tobytes() + example.uses.tobytes())
        if self._reporting:
            self._reporting.consider(batch, bags.words)
        if self._site:
            self._spell_common_words(self._site, scan, bags.keys)

    def lessons(self, notes: Sequence[Note]) -> Iterator[Lesson]:
        for note in notes:
            offset, size = self._places[note.digest]
            self._file.seek(offset)
            data = self._file.read(9 * size)
            words = np.frombuffer(data, np.uint64, size), np.frombuffer(data, np.uint8, size, 8 * size)
            yield Lesson(note, Example(note.label == "spam", *words))

    def new_spellings(self, site: Layer) -> tuple[Keys, list[str]]:
        """The spellings of the words that have become common in the site's layer, as it now is."""
        keys = np.concatenate(self._spelled_keys)
        common = is_common(site, keys)
        return keys[common], list(compress(self._spellings, common.tolist()))

    def _admit(self, note: Note) -> bool:
        if earlier := self.notes.get(note.digest):
            self.repeats += 1
            self.contradictions += earlier.label != note.label
            if not outranks(note, earlier):
                return False
        self.notes[note.digest] = note
        return True

    def _spell_common_words(self, site: Layer, scan: Scan, keys: Keys) -> None:
        """Spelling is the slow part of learning, so each word is spelled once, as it becomes common."""
        seen, first_new = self._seen, self._seen.rows
        rows = seen.intern(keys)
        lessons_with = seen.counts[:, 0]
        if site.tables:
            known = site.lookup(seen.keys[first_new : seen.rows])
            lessons_with[first_new : seen.rows] = known[:, SPAM] + known[:, HAM]
        rare, times = np.unique(rows[lessons_with[rows] < MIN_LESSONS], return_counts=True)
        lessons_with[rare] += times
        crossed = seen.keys[rare[lessons_with[rare] >= MIN_LESSONS]]
        self._spelled_keys.append(crossed)
        self._spellings += scan.spell(crossed)

"""Gives lessons their embeddings. The model runs before the store is locked."""

import logging
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from mailguard.learning.training.method import corrects
from mailguard.message.features.passages import Passage
from mailguard.scoring.semantic.encoder import ModelError, encoder_in
from mailguard.scoring.semantic.text import opening_of, subject_of
from mailguard.store.embeddings import Embedding
from mailguard.store.lessons import SITE, USER_PREFIX, Note, chunks
from mailguard.store.store import Store

# The site's other lessons come out of users' mail with no administrator having seen them.
_NAMING_TEACHERS = ("command", "console", "api", "folder", "trap")

log = logging.getLogger(__name__)

Teachings = Iterable[tuple[Note, list[Passage]]]


class Embedder:
    """For one batch of teaching. If the model fails, the lessons are learned without it."""

    def __init__(self, folder: Path, store: Store, layers: Sequence[str]) -> None:
        """`layers` are the site's, or those of one person."""
        self._folder, self._store, self._layers = folder, store, layers
        self._has_failed = False
        self.waiting: dict[bytes, Embedding] = {}

    def passing(self, teachings: Teachings) -> Teachings:
        for note, passages in teachings:
            self.take(note, passages)
            yield note, passages

    def take(self, note: Note, passages: list[Passage]) -> None:
        """Embed a message that is a lesson, or is about to be."""
        if self._has_failed or note.digest in self.waiting:
            return
        try:
            encoder = encoder_in(self._folder)
            if not self._keeps_its_embedding(note, encoder.name):
                vector = encoder.embed(opening_of(passages))
                self.waiting[note.digest] = Embedding(encoder.name, vector, subject_of(passages))
        except ModelError as error:
            self._has_failed = True
            log.warning("%s. Only the words of these lessons are learned", error)

    def save(self) -> None:
        """Inside the transaction, once the lessons are stored."""
        for digests in chunks(list(self.waiting)):
            for layer in self._layers:
                by_id = {}
                for digest, (number, note) in self._store.lessons.find(layer, digests).items():
                    may_be_named = layer != SITE or note.teacher in _NAMING_TEACHERS
                    embedding = self.waiting[digest]
                    by_id[number] = embedding if may_be_named else embedding._replace(subject="")
                self._store.embeddings.put(by_id)

    def _keeps_its_embedding(self, note: Note, model: str) -> bool:
        return any(
            embedding.model == model and not corrects(note, known)
            for number, known in self._lessons_on(note.digest)
            for embedding in self._store.embeddings.load([number]).values()
        )

    def _lessons_on(self, digest: bytes) -> Iterator[tuple[int, Note]]:
        for layer in self._layers:
            yield from self._store.lessons.find(layer, [digest]).values()


def unembedded(store: Store, model: str) -> Counter[str]:
    """How many lessons of each layer have no embedding from this model."""
    lessons = {
        name: row.spam + row.ham
        for name, row in store.words.layers().items()
        if name == SITE or name.startswith(USER_PREFIX)
    }
    return Counter(lessons) - store.embeddings.counts(model)


def due_for_embedding(store: Store, folder: Path) -> tuple[str, Counter[str]]:
    """The model's name, and what it has yet to embed. Nothing is due while it cannot be used."""
    try:
        model = encoder_in(folder).name
    except ModelError as error:
        log.warning("%s", error)
        return "", Counter()
    return model, unembedded(store, model)

"""Reads sources through once more, for the lessons in them, after the features or the model have changed."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import msgspec

from mailguard.core.faults import skipping_on_fault
from mailguard.learning.mailboxes import Message
from mailguard.learning.mailboxes.account import Account, message_name
from mailguard.learning.mailboxes.bookmarks import VERSION, Bookmarks
from mailguard.learning.training.intake import Material
from mailguard.learning.training.trainer import Trainer
from mailguard.message.features.version import FEATURES
from mailguard.message.user_reports import reported_messages


class _Reading(msgspec.Struct):
    version: int = VERSION
    features: int = 0
    stale: int = 0
    """How many stale lessons the reading left. An import can bring more."""


class Rereading:
    def __init__(self, trainer: Trainer, bookmarks: Bookmarks) -> None:
        self._trainer, self._bookmarks = trainer, bookmarks
        self._stale = trainer.store.lessons.stale()

    def is_due(self, name: str, layer: str) -> bool:
        if not self._stale or not (stale := self._count(layer)):
            return False
        last = self._bookmarks.load([key := self._key(name, layer)], _Reading).get(key, _Reading())
        return last.features != FEATURES or stale > last.stale

    def run(self, name: str, layer: str, messages: Iterable[Message]) -> int:
        """Returns how many were refreshed. Nothing is taught, so what was forgotten stays so."""
        refreshed = self._trainer.refresh(_materials(messages, self._trainer), layer)
        if refreshed:
            self._stale = self._trainer.store.lessons.stale()
        reading = _Reading(features=FEATURES, stale=self._count(layer))
        self._bookmarks.save_together({self._key(name, layer): reading})
        return refreshed

    def _count(self, layer: str) -> int:
        return sum(self._stale[name] for name in self._trainer.layers_of(layer))

    def _key(self, name: str, layer: str) -> str:
        return f"reread {self._trainer.store.identity} {layer} {name}"


class _Embedded(msgspec.Struct):
    version: int = VERSION
    model: str = ""
    left: int = 0
    """How many lessons still had no embedding. Their mail may be gone."""


class Reembedding:
    """As `Rereading`, for the lessons that the semantic model has not seen."""

    def __init__(self, trainer: Trainer, bookmarks: Bookmarks, folder: Path) -> None:
        from mailguard.learning.training.embedding import due_for_embedding

        self._trainer, self._bookmarks = trainer, bookmarks
        self._model, self._due = due_for_embedding(trainer.store, folder)

    def is_due(self, name: str, layer: str) -> bool:
        if not (due := self._count(layer)):
            return False
        last = self._bookmarks.load([key := self._key(name, layer)], _Embedded).get(key, _Embedded())
        return last.model != self._model or due > last.left

    def run(self, name: str, layer: str, messages: Iterable[Message]) -> int:
        embedded = self._trainer.embed(_materials(messages, self._trainer), layer)
        self._due[layer] -= embedded
        reading = _Embedded(model=self._model, left=self._count(layer))
        self._bookmarks.save_together({self._key(name, layer): reading})
        return embedded

    def _count(self, layer: str) -> int:
        return sum(self._due[name] for name in self._trainer.layers_of(layer))

    def _key(self, name: str, layer: str) -> str:
        return f"embed {self._trainer.store.identity} {layer} {name}"


def _materials(messages: Iterable[Message], trainer: Trainer) -> Iterator[Material]:
    for name, raw in messages:
        found = []
        with skipping_on_fault(name):
            # A lesson may be on a message, or on one that was attached to it.
            found = [trainer.material(candidate) for candidate in (raw, *reported_messages(raw, "spam"))]
        yield from found


def messages_in(account: Account, name: str) -> Iterator[Message]:
    for folder in account.folders():
        for id, message in account.read(folder.name, list(account.listing(folder.name))):
            if message.raw:
                yield Message(message_name(name, folder.name, id), message.raw)

"""Reads sources through once more after the features have changed, to refresh the lessons that they hold."""

from collections.abc import Iterable, Iterator

import msgspec

from mailguard.features.version import FEATURES
from mailguard.mailboxes.account import Account
from mailguard.mailboxes.bookmarks import VERSION, Bookmarks
from mailguard.message.reports import reported_messages
from mailguard.training.intake import Material
from mailguard.training.trainer import Trainer


class _Reading(msgspec.Struct):
    version: int = VERSION
    features: int = 0
    stale: int = 0
    """How many stale lessons it left. An import can bring more."""


class Rereading:
    def __init__(self, trainer: Trainer, bookmarks: Bookmarks) -> None:
        self._trainer, self._bookmarks = trainer, bookmarks
        self._stale = trainer.store.lessons.stale()

    def is_due(self, name: str, layer: str) -> bool:
        if not self._stale or not (stale := self._count(layer)):
            return False
        last = self._bookmarks.load([key := self._key(name, layer)], _Reading).get(key, _Reading())
        return last.features != FEATURES or stale > last.stale

    def run(self, name: str, layer: str, raws: Iterable[bytes]) -> int:
        """Returns how many were refreshed. Nothing is taught, so what was forgotten stays so."""
        # A lesson may be on a message, or on one that was attached to it.
        candidates = (one for raw in raws for one in (raw, *reported_messages(raw, "spam")))
        refreshed = self._trainer.refresh(Material.of_each(candidates, self._trainer.config), layer)
        if refreshed:
            self._stale = self._trainer.store.lessons.stale()
        reading = _Reading(features=FEATURES, stale=self._count(layer))
        self._bookmarks.save_together({self._key(name, layer): reading})
        return refreshed

    def _count(self, layer: str) -> int:
        return sum(self._stale[name] for name in self._trainer.layers_of(layer))

    def _key(self, name: str, layer: str) -> str:
        return f"reread {self._trainer.store.identity} {layer} {name}"


def messages_in(account: Account) -> Iterator[bytes]:
    for folder in account.folders():
        for _, message in account.read(folder.name, list(account.listing(folder.name))):
            if message.raw:
                yield message.raw

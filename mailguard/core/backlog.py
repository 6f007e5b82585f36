"""Writes that mail must never wait for."""

import logging
import threading
from collections.abc import Callable
from typing import Generic, TypeVar

from mailguard.core.troubles import Outage

log = logging.getLogger(__name__)
Item = TypeVar("Item")

_PAUSE_SECONDS = 0.5


class Backlog(Generic[Item]):
    """Hands items to `write` in batches, on a thread of its own, and counts those that are lost."""

    def __init__(
        self, name: str, write: Callable[[list[Item]], None], count_lost: Callable[[int], None], room: int
    ) -> None:
        self._name, self._write, self._count_lost, self._room = name, write, count_lost, room
        self._items: list[Item] = []
        self._size = 0
        self._outage = Outage(
            f"{name} is losing entries, though mail is unaffected: %s", f"{name} is being written again"
        )
        self._changed = threading.Condition(threading.Lock())
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._run, name=name, daemon=True)

    def add(self, item: Item, size: int) -> None:
        with self._changed:
            if self._size + size > self._room:
                self._count_lost(1)
                self._outage.note("it is not written as fast as mail comes")
                return
            self._items.append(item)
            self._size += size
            if len(self._items) == 1:
                self._changed.notify()
        if not self._thread.ident:
            self._thread.start()

    def close(self, seconds: float) -> None:
        """Write what is waiting, if that can be done in time."""
        with self._changed:
            self._closing.set()
            self._changed.notify()
        if self._thread.is_alive():
            self._thread.join(seconds)
        if self._thread.is_alive():
            log.warning("stopping before %s is all written", self._name)

    def _run(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._items or self._closing.is_set())
                batch, self._items, self._size = self._items, [], 0
            if not batch:
                return
            try:
                self._write(batch)
                self._outage.clear()
            except Exception as error:
                with self._changed:
                    self._count_lost(len(batch))
                self._outage.note(error)
            del batch
            self._closing.wait(_PAUSE_SECONDS)

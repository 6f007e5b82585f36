"""How clients share a worker's event loop: small jobs go in batches, and a large message makes way."""

import asyncio
from collections import deque
from collections.abc import Callable
from typing import Generic, TypeVar

from mailguard.core.faults import together_or_alone
from mailguard.core.pacing import PAUSE_SECONDS, has_other_clients

Item = TypeVar("Item")
Result = TypeVar("Result")

_MOST = 8
_PATIENCE_SECONDS = 0.002
_REMEMBERED = 8
_UNPACED_BYTES = 512 * 1024


class Batcher(Generic[Item, Result]):
    """Clients that are ready together share one call of `work`.

    It waits a moment for as many as were in its largest recent batch, so a lone client seldom waits.
    """

    def __init__(self, work: Callable[[list[Item]], list[Result]]) -> None:
        self._work = work
        self._waiting: list[tuple[Item, asyncio.Future[Result]]] = []
        self._recent_sizes = deque([1], _REMEMBERED)
        self._start: asyncio.Handle | None = None

    def join(self, item: Item) -> asyncio.Future[Result]:
        loop = asyncio.get_running_loop()
        self._waiting.append((item, future := loop.create_future()))
        if len(self._waiting) == max(self._recent_sizes):
            if self._start:
                self._start.cancel()
            self._start = loop.call_soon(self._run)
        elif not self._start:
            self._start = loop.call_later(_PATIENCE_SECONDS, self._run)
        return future

    def _run(self) -> None:
        gathered, self._waiting = self._waiting[:_MOST], self._waiting[_MOST:]
        self._recent_sizes.append(len(gathered))
        self._start = asyncio.get_running_loop().call_soon(self._run) if self._waiting else None
        together_or_alone(self._answer, gathered, _fail)

    def _answer(self, waiting: list[tuple[Item, asyncio.Future[Result]]]) -> list[Result]:
        results = self._work([item for item, _ in waiting])
        for (_, future), result in zip(waiting, results, strict=True):
            if not future.done():
                future.set_result(result)
        return results


def _fail(waiting: tuple[object, asyncio.Future[Result]], error: Exception) -> None:
    if not (future := waiting[1]).done():
        future.set_exception(error)


async def pause_after(bytes_so_far: int) -> None:
    """Call between blocks. A large message sleeps, since a small one needs a dozen turns of the loop."""
    await asyncio.sleep(PAUSE_SECONDS if bytes_so_far > _UNPACED_BYTES and has_other_clients() else 0)

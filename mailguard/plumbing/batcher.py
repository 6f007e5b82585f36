"""Lets clients that are ready at the same moment share one piece of work."""

import asyncio
import time
from collections.abc import Callable
from typing import Generic, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

_MOST = 8
# When busy, wait this long for company. A turn of the loop serves whoever is ready, and never sleeps.
_TURNS, _SECONDS = 24, 0.001


class Batcher(Generic[Item, Result]):
    def __init__(self, work: Callable[[list[Item]], list[Result]]) -> None:
        self._work = work
        self._waiting: list[tuple[Item, asyncio.Future[Result]]] = []
        self._had_company = False

    def join(self, item: Item) -> asyncio.Future[Result]:
        loop = asyncio.get_running_loop()
        if not self._waiting:
            loop.call_soon(self._turn, _TURNS if self._had_company else 0, time.monotonic() + _SECONDS)
        self._waiting.append((item, future := loop.create_future()))
        return future

    def _turn(self, left: int, deadline: float) -> None:
        if left and len(self._waiting) < _MOST and time.monotonic() < deadline:
            asyncio.get_running_loop().call_soon(self._turn, left - 1, deadline)
            return
        gathered, self._waiting = self._waiting[:_MOST], self._waiting[_MOST:]
        self._had_company = len(gathered) > 1
        if self._waiting:
            asyncio.get_running_loop().call_soon(self._turn, 0, deadline)
        try:
            for (_, future), result in zip(gathered, self._work([item for item, _ in gathered]), strict=True):
                if not future.done():
                    future.set_result(result)
        except Exception as error:
            for _, future in gathered:
                if not future.done():
                    future.set_exception(error)

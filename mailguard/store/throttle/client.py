"""A worker's way to the table. The event loop never waits for the database, and mail only briefly."""

import asyncio
import threading
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, TypeVar

from mailguard.config import Config
from mailguard.core.troubles import Outage
from mailguard.store.throttle.table import ThrottleTable, open_throttle

Answer = TypeVar("Answer")
_Request = tuple[Callable[[ThrottleTable], Any], Future[Any]]

PATIENCE_SECONDS = 3.0
_REST_SECONDS = 5.0
"""After a failure, mail passes for so long without asking."""
_CONNECTION_SECONDS = 5.0
"""A connection is kept no longer, so that a file which was deleted or replaced is let go."""
_MOST_WAITING, _MOST_AT_ONCE = 5000, 100


class TableClient:
    """Requests that wait together share a transaction, on a thread that ends when it has nothing to do."""

    def __init__(self, config: Config) -> None:
        self._config = config
        self._waiting: deque[_Request] = deque()
        self._changed = threading.Condition(threading.Lock())
        self._has_thread = False
        self._rests_until = 0.0
        self._outage = Outage(
            "mail passes without greylisting, outbound limits or flood counts, as their store failed: %s",
            "the store of the greylist and the outbound limits answers again",
        )

    async def ask(self, work: Callable[[ThrottleTable], Answer]) -> Answer | None:
        """What `work` returned, once it is committed. None if the database is down or slow."""
        answer = self.tell(work)
        try:
            async with asyncio.timeout(PATIENCE_SECONDS):
                return await asyncio.wrap_future(answer)
        except TimeoutError:
            self._fail("it does not answer in time")
            return None

    def tell(self, work: Callable[[ThrottleTable], Answer]) -> Future[Answer | None]:
        answer: Future[Answer | None] = Future()
        with self._changed:
            if time.monotonic() < self._rests_until or len(self._waiting) >= _MOST_WAITING:
                answer.set_result(None)
                return answer
            self._waiting.append((work, answer))
            self._changed.notify()
            if not self._has_thread:
                threading.Thread(target=self._run, name="throttle", daemon=True).start()
                self._has_thread = True
        return answer

    def _run(self) -> None:
        while True:
            with self._changed:
                if not self._waiting:
                    self._has_thread = False
                    return
            self._serve_a_while()

    def _serve_a_while(self) -> None:
        until, batch = time.monotonic() + _CONNECTION_SECONDS, self._next_batch(0)
        try:
            with open_throttle(self._config) as table:
                while batch:
                    with table.writing():
                        answers = [work(table) for work, _ in batch]
                    for (_, future), answer in zip(batch, answers, strict=True):
                        future.set_result(answer)
                    self._outage.clear()
                    left = until - time.monotonic()
                    batch = self._next_batch(left) if left > 0 else []
        except Exception as error:
            self._fail(error)
            for _, future in batch:
                future.set_result(None)

    def _next_batch(self, seconds: float) -> list[_Request]:
        """The next requests, less any whose caller has given up."""
        with self._changed:
            self._changed.wait_for(lambda: self._waiting, seconds)
            batch = [self._waiting.popleft() for _ in range(min(len(self._waiting), _MOST_AT_ONCE))]
        return [request for request in batch if request[1].set_running_or_notify_cancel()]

    def _fail(self, cause: Exception | str) -> None:
        self._rests_until = time.monotonic() + _REST_SECONDS
        self._outage.note(cause)

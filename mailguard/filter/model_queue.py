"""Puts a worker's questions to the semantic model in turn, so that other mail never waits for it."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

from mailguard.core.reason import because
from mailguard.filter.second_opinion import Answer, Question, SecondOpinion

MOST_WAITING = 8


class ModelQueue:
    def __init__(self, second_opinion: SecondOpinion, timeout_seconds: float) -> None:
        self._second_opinion, self._timeout_seconds = second_opinion, timeout_seconds
        self._thread = ThreadPoolExecutor(1, "semantic")
        self._unanswered: set[asyncio.Future[Answer]] = set()
        self._thread.submit(second_opinion.load)

    async def ask(self, question: Question) -> Answer:
        # Those that ran out of time count too, so a model that hangs soon delays nothing.
        if len(self._unanswered) >= MOST_WAITING:
            return Answer.none("busy", because("meaning-busy", MOST_WAITING))
        answer = asyncio.wrap_future(self._thread.submit(self._second_opinion.answer, question))
        self._unanswered.add(answer)
        answer.add_done_callback(self._unanswered.discard)
        await asyncio.wait([answer], timeout=self._timeout_seconds)
        if answer.done():
            return answer.result()
        return Answer.none("timeout", because("meaning-timeout", self._timeout_seconds))

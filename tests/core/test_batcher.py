import asyncio

import pytest

from mailguard.core import batcher
from mailguard.core.batcher import Batcher


def test_each_gets_its_own_result_and_few_calls_are_made():
    sizes = []

    def double(numbers):
        sizes.append(len(numbers))
        return [2 * number for number in numbers]

    async def ask():
        gathering = Batcher(double)
        waiting = [gathering.join(number) for number in range(20)]
        waiting.pop(3).cancel()
        return await asyncio.gather(*waiting), await gathering.join(50)

    assert asyncio.run(ask()) == ([2 * number for number in range(20) if number != 3], 100)
    assert sizes == [8, 8, 4, 1]


def test_a_fault_is_for_the_one_who_caused_it():
    async def ask():
        gathering = Batcher(lambda numbers: [6 // number for number in numbers])
        return await asyncio.gather(*map(gathering.join, (1, 0, 2)), return_exceptions=True)

    first, failed, last = asyncio.run(ask())
    assert (first, type(failed), last) == (6, ZeroDivisionError, 3)


def test_it_waits_for_company_only_after_it_has_had_some(monkeypatch):
    monkeypatch.setattr(batcher, "_PATIENCE_SECONDS", 3600)

    async def ask():
        gathering = Batcher(lambda numbers: [len(numbers)] * len(numbers))
        alone = await gathering.join(0)
        together = await asyncio.gather(gathering.join(0), gathering.join(0))
        early = gathering.join(0)
        await asyncio.sleep(0.01)
        return alone, together, await asyncio.gather(early, gathering.join(0))

    assert asyncio.run(ask()) == (1, [2, 2], [2, 2])


def test_a_fault_reaches_those_who_wait():
    async def ask():
        await Batcher(lambda numbers: [1 / 0]).join(1)

    with pytest.raises(ZeroDivisionError):
        asyncio.run(ask())

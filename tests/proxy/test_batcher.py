import asyncio

import pytest

from mailguard.plumbing.batcher import Batcher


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


def test_a_fault_reaches_those_who_wait():
    async def ask():
        await Batcher(lambda numbers: [1 / 0]).join(1)

    with pytest.raises(ZeroDivisionError):
        asyncio.run(ask())

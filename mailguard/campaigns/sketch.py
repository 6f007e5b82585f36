"""A sample of a message's phrases: cheap enough to take of all mail, and so the way to find likely copies.

The history and the store keep these, so the arithmetic is part of their formats.
"""

import numpy as np
from numpy.typing import NDArray

from mailguard.message.features.tokens import Keys

Sketch = NDArray[np.uint32]

_MIXER = np.array(0x9E3779B1, np.uint32)
HALF, QUARTER = np.array(1 << 31, np.uint32), np.array(1 << 30, np.uint32)
_SHORT_TOKENS = 200
_LEAST_PHRASES = 8
_GAP_PHRASES = 7


def phrases_of(keys: Keys | Sketch, length: int = 3) -> Sketch:
    """A hash of each run of so many keys, in reading order."""
    short = keys.astype(np.uint32)
    count = max(len(short) - length + 1, 0)
    phrases = short[:count] * _MIXER
    for start in range(1, length):
        phrases += short[start : start + count]
        phrases *= _MIXER
    return phrases


def is_sampled(phrases: Sketch) -> NDArray[np.bool_]:
    """A phrase is chosen by its value, so that every copy chooses the same ones, whatever surrounds them."""
    return phrases < (HALF if len(phrases) < _SHORT_TOKENS else QUARTER)


def sketch_of(words: Keys) -> Sketch:
    """From the keys that scoring made of the message's words."""
    phrases = phrases_of(words)
    return phrases[is_sampled(phrases)]


def are_twins(first: Sketch, second: Sketch) -> bool:
    """Whether neither has a passage that the other lacks. A shared footer or template is then not enough."""
    if min(len(first), len(second)) < _LEAST_PHRASES:
        return False
    if (first.max() < QUARTER) != (second.max() < QUARTER):
        first, second = first[first < QUARTER], second[second < QUARTER]
    return _is_within(first.tolist(), set(second.tolist())) and _is_within(
        second.tolist(), set(first.tolist())
    )


def _is_within(phrases: list[int], others: set[int]) -> bool:
    found = bytes(map(others.__contains__, phrases))
    # The subject comes first, and may differ.
    return 2 * sum(found) > len(found) and bytes(_GAP_PHRASES) not in found[_GAP_PHRASES:]

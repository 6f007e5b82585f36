"""The starter's words: general knowledge of mail, which `make starter` fits and the package ships.

It has a row of figures for each token's key, and no text. The files are mapped, so workers share them.
"""

from functools import cache, cached_property
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from mailguard.message.features.tokens import Keys
from mailguard.scoring.scores import Floats

FITTED = Path(__file__).with_name("fitted")

PULL, SIZE, EVERYDAY, NEWSLETTER, NOTICE = range(5)
"""A token's pull to spam, its square in a message's length, the share of everyday good mail that holds it,
and its pulls to the two categories. A sum of pulls is divided by the message's `length`."""
COLUMNS = 5
SILENT_SIZE = 20.0
"""Added to a message's size, so that a few known words say little, as in a language that was never seen."""
_LOW_BITS = np.array(64 - 18, np.uint64)
_SURE_OF_CATEGORY = 0.3
"""In log-odds. Mail from a person is better left without a category."""


class StarterWords:
    def __init__(self, keys: Keys, rows: Floats) -> None:
        """The keys are sorted, from 0 to 2**64 - 1. Row 0 is all zeros, and stands for unknown tokens."""
        self.keys, self.rows = keys, rows

    @classmethod
    def load(cls, folder: Path) -> "StarterWords":
        return cls(*[np.asarray(np.load(folder / f"{name}.npy", mmap_mode="r")) for name in ("keys", "rows")])

    def save(self, folder: Path) -> None:
        np.save(folder / "keys.npy", self.keys)
        np.save(folder / "rows.npy", self.rows)

    @cached_property
    def _first_places(self) -> NDArray[np.int32]:
        """For each value of the top bits, how many keys have a lower one."""
        counts = np.bincount((self.keys >> _LOW_BITS).view(np.int64))
        return np.array(counts.cumsum() - counts, np.int32)

    def lookup(self, keys: Keys) -> Floats:
        # Keys are spread evenly, so nearly all are among the first three with their top bits.
        # A search for all would take twice as long.
        places = self._first_places.take((keys >> _LOW_BITS).view(np.int64)).astype(np.intp)
        for _ in range(2):
            places += self.keys.take(places) < keys
        further = (self.keys.take(places) < keys).nonzero()[0]
        places[further] = self.keys.searchsorted(keys.take(further))
        places *= self.keys.take(places) == keys
        return self.rows.take(places, axis=0)


NO_WORDS = StarterWords(np.array([0, 2**64 - 1], np.uint64), np.zeros((2, COLUMNS), np.float32))


@cache
def shipped_words() -> StarterWords:
    return StarterWords.load(FITTED)


def category(sums: list[float]) -> str:
    """From the sums of a message's rows, if it is good mail: `newsletter`, `notice` or nothing."""
    pull, name = max((sums[NEWSLETTER], "newsletter"), (sums[NOTICE], "notice"))
    return name if pull > _SURE_OF_CATEGORY * length(sums[SIZE]) else ""


def length(size: float) -> float:
    return float((size + SILENT_SIZE) ** 0.5)

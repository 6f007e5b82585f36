"""A worker's running totals, in memory that the daemon's other processes can read."""

import bisect
import mmap
from collections.abc import Iterable
from itertools import product
from typing import get_args

from mailguard.verdict import Status, Verdict

KINDS = list(product(("smtp", "lmtp", "milter", "spamd"), (*get_args(Verdict), "none"), get_args(Status)))
"""(protocol, verdict, status)"""
DELAY_BOUNDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1.0, 5.0, 30.0)
_NAMES = [*KINDS, *range(len(DELAY_BOUNDS) + 1), "seconds", "faults", "history", "sent"]
"""A number stands for a bucket of delays. `history` and `sent` count what those records lost."""
_SLOTS = {name: slot for slot, name in enumerate(_NAMES)}


class Counters:
    """Made before the worker is forked, and handed on to one that replaces it, so that no total falls."""

    def __init__(self) -> None:
        self._slots = memoryview(mmap.mmap(-1, 8 * len(_NAMES))).cast("d")

    def add(self, name: object, amount: float = 1) -> None:
        self._slots[_SLOTS[name]] += amount

    def count_message(self, protocol: str, verdict: str, status: str, seconds: float) -> None:
        self.add((protocol, verdict, status))
        self.add(bisect.bisect_left(DELAY_BOUNDS, seconds))
        self.add("seconds", seconds)

    @staticmethod
    def totals(workers: Iterable["Counters"]) -> dict[object, float]:
        columns = zip(*(worker._slots.tolist() for worker in workers), strict=True)
        return dict(zip(_NAMES, map(sum, columns), strict=True))

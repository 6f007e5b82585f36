"""A worker's running totals, in memory that the daemon's other processes can read."""

import bisect
import mmap
from collections import Counter
from collections.abc import Iterable
from itertools import product
from typing import TYPE_CHECKING, get_args

from mailguard.core.verdict import Status, Verdict

if TYPE_CHECKING:
    from mailguard.authentication.dns import Resolver

GREYLISTED = "greylisted"
"""Counted apart from `deferred`, so that an alert on that means trouble."""
_STATUSES = (*get_args(Status), GREYLISTED)
KINDS = list(product(("smtp", "lmtp", "milter", "spamd"), (*get_args(Verdict), "none"), _STATUSES))
"""(protocol, verdict, status)"""
DELAY_BOUNDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1.0, 5.0, 30.0)
_NAMES = [
    *KINDS,
    *range(len(DELAY_BOUNDS) + 1),
    "seconds",
    "faults",
    "history",
    "sent",
    "lessons",
    "dns-queries",
    "dns-failures",
]
"""A number stands for a bucket of delays. `history`, `sent` and `lessons` count what those records lost."""
_SLOTS = {name: slot for slot, name in enumerate(_NAMES)}
_MAX_OUTCOMES, _LABEL_BYTES = 256, 64


class Counters:
    """Made before the worker is forked, and handed on to one that replaces it, so that no total falls."""

    def __init__(self) -> None:
        self._slots = memoryview(mmap.mmap(-1, 8 * len(_NAMES))).cast("d")
        # Checks choose their own outcomes, so each takes the next free row when it first occurs.
        self._outcome_labels = mmap.mmap(-1, _LABEL_BYTES * _MAX_OUTCOMES)
        self._outcome_counts = memoryview(mmap.mmap(-1, 8 * _MAX_OUTCOMES)).cast("d")
        self._outcome_rows: dict[tuple[str, str], int] = {}
        self._resolver: Resolver | None = None
        self._dns_counted = 0, 0

    def add(self, name: object, amount: float = 1) -> None:
        self._slots[_SLOTS[name]] += amount

    def count_message(self, protocol: str, verdict: str, status: str, seconds: float) -> None:
        self.add((protocol, verdict, status))
        self.add(bisect.bisect_left(DELAY_BOUNDS, seconds))
        self.add("seconds", seconds)

    def count_outcome(self, check: str, outcome: str) -> None:
        if (row := self._outcome_rows.get((check, outcome))) is None:
            # A worker that replaces another finds its rows.
            labels, label = self._labels(), f"{check} {outcome}".encode()[:_LABEL_BYTES]
            row = labels.index(label) if label in labels else len(labels)
            if row == _MAX_OUTCOMES:
                return
            self._outcome_labels[row * _LABEL_BYTES : row * _LABEL_BYTES + len(label)] = label
            self._outcome_rows[check, outcome] = row
        self._outcome_counts[row] += 1

    def count_dns(self, resolver: "Resolver") -> None:
        """Add the resolver's work since the last call. A reload brings a new resolver."""
        queries, failures = self._dns_counted if resolver is self._resolver else (0, 0)
        self.add("dns-queries", resolver.queries - queries)
        self.add("dns-failures", resolver.failures - failures)
        self._resolver, self._dns_counted = resolver, (resolver.queries, resolver.failures)

    def _labels(self) -> list[bytes]:
        starts = range(0, len(self._outcome_labels), _LABEL_BYTES)
        return list(
            filter(None, (self._outcome_labels[at : at + _LABEL_BYTES].rstrip(b"\0") for at in starts))
        )

    @staticmethod
    def outcomes(workers: Iterable["Counters"]) -> dict[tuple[str, str], int]:
        """By check and outcome."""
        totals = Counter[tuple[str, str]]()
        for worker in workers:
            # Counts first: a row that has one has its whole label.
            for count, label in zip(worker._outcome_counts.tolist(), worker._labels(), strict=False):
                check, _, outcome = label.decode(errors="replace").partition(" ")
                totals[check, outcome] += int(count)
        return +totals

    @staticmethod
    def totals(workers: Iterable["Counters"]) -> dict[object, float]:
        columns = zip(*(worker._slots.tolist() for worker in workers), strict=True)
        return dict(zip(_NAMES, map(sum, columns), strict=True))

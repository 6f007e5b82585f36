"""A worker's running totals, in memory that the daemon's other processes can read."""

import bisect
import mmap
from collections import Counter
from collections.abc import Iterable
from itertools import product, takewhile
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
_MAX_OUTCOMES, _MAX_TENANTS_KINDS, _LABEL_BYTES = 256, 1 << 15, 96


class Tally:
    """Counts whose labels are not known beforehand. Each takes the next free row when it first occurs."""

    def __init__(self, most: int) -> None:
        self._names = mmap.mmap(-1, _LABEL_BYTES * most)
        self._counts = memoryview(mmap.mmap(-1, 8 * most)).cast("d")
        self._rows: dict[tuple[str, ...], int] = {}

    def add(self, *labels: str) -> None:
        if (row := self._rows.get(labels)) is None:
            # A worker that replaces another finds its rows.
            names, name = self._in_use(), "\t".join(labels).encode()[:_LABEL_BYTES]
            row = names.index(name) if name in names else len(names)
            if row == len(self._counts):
                return
            self._names[row * _LABEL_BYTES : row * _LABEL_BYTES + len(name)] = name
            self._rows[labels] = row
        self._counts[row] += 1

    def _in_use(self) -> list[bytes]:
        starts = range(0, len(self._names), _LABEL_BYTES)
        return list(takewhile(bool, (self._names[at : at + _LABEL_BYTES].rstrip(b"\0") for at in starts)))

    @staticmethod
    def totals(tallies: Iterable["Tally"]) -> dict[tuple[str, ...], int]:
        totals = Counter[tuple[str, ...]]()
        for tally in tallies:
            # Counts first: a row that has one has its whole name.
            for count, name in zip(tally._counts.tolist(), tally._in_use(), strict=False):
                totals[tuple(name.decode(errors="replace").split("\t"))] += int(count)
        return +totals


class Counters:
    """Made before the worker is forked, and handed on to one that replaces it, so that no total falls."""

    def __init__(self) -> None:
        self._slots = memoryview(mmap.mmap(-1, 8 * len(_NAMES))).cast("d")
        self.outcomes = Tally(_MAX_OUTCOMES)
        """By check and outcome."""
        self.tenants = Tally(_MAX_TENANTS_KINDS)
        """Messages by tenant, verdict and status."""
        self._resolver: Resolver | None = None
        self._dns_counted = 0, 0

    def add(self, name: object, amount: float = 1) -> None:
        self._slots[_SLOTS[name]] += amount

    def count_message(self, protocol: str, verdict: str, status: str, seconds: float) -> None:
        self.add((protocol, verdict, status))
        self.add(bisect.bisect_left(DELAY_BOUNDS, seconds))
        self.add("seconds", seconds)

    def count_dns(self, resolver: "Resolver") -> None:
        """Add the resolver's work since the last call. A reload brings a new resolver."""
        queries, failures = self._dns_counted if resolver is self._resolver else (0, 0)
        self.add("dns-queries", resolver.queries - queries)
        self.add("dns-failures", resolver.failures - failures)
        self._resolver, self._dns_counted = resolver, (resolver.queries, resolver.failures)

    @staticmethod
    def totals(workers: Iterable["Counters"]) -> dict[object, float]:
        columns = zip(*(worker._slots.tolist() for worker in workers), strict=True)
        return dict(zip(_NAMES, map(sum, columns), strict=True))

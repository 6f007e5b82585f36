"""Bulk work goes a batch at a time: all of a batch is read, then parsed, then scored or learned.

That spreads the cost of each array operation, and keeps each step's code in the processor's caches.
"""

from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

T = TypeVar("T")

_MAX_ITEMS, _MAX_BYTES = 128, 1024 * 1024


def in_batches(items: Iterable[T], size_of: Callable[[T], int]) -> Iterator[list[T]]:
    batch: list[T] = []
    size = 0
    for item in items:
        batch.append(item)
        size += size_of(item)
        if len(batch) == _MAX_ITEMS or size >= _MAX_BYTES:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch

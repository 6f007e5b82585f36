"""Counters that the daemon's processes share."""

import mmap
import time
from ipaddress import IPv4Address, IPv6Address

from mailguard.filter.counters import Counters

_HEARTBEAT, _CONNECTIONS, _FIRST_BUCKET = 0, 1, 2
_BUCKETS = 65536


class WorkerStats:
    """A row of shared memory for each worker. Only that worker writes to it, so nothing is locked."""

    def __init__(self, workers: int) -> None:
        self.counters = [Counters() for _ in range(workers)]
        self._rows = [
            memoryview(mmap.mmap(-1, 4 * (_FIRST_BUCKET + _BUCKETS))).cast("i") for _ in range(workers)
        ]
        self._reload_failed = mmap.mmap(-1, 1)

    @property
    def reload_failed(self) -> bool:
        """Set by any process that keeps its old settings. The supervisor clears it as it sends new ones."""
        return bool(self._reload_failed[0])

    @reload_failed.setter
    def reload_failed(self, failed: bool) -> None:
        self._reload_failed[0] = failed

    def clear(self, worker: int) -> None:
        row = self._rows[worker].cast("B")
        row[:] = bytes(len(row))

    def heartbeat(self, worker: int) -> None:
        self._rows[worker][_HEARTBEAT] = int(time.monotonic()) + 1

    def last_heartbeat(self, worker: int) -> int:
        """By `time.monotonic()`; 0 until the worker is ready."""
        return self._rows[worker][_HEARTBEAT]

    def count(self, worker: int, ip: IPv4Address | IPv6Address | None, change: int) -> None:
        self._rows[worker][_CONNECTIONS] += change
        if ip:
            self._rows[worker][_bucket(ip)] += change

    def connections(self) -> list[int]:
        return [row[_CONNECTIONS] for row in self._rows]

    def connections_from(self, ip: IPv4Address | IPv6Address) -> int:
        bucket = _bucket(ip)
        return sum(row[bucket] for row in self._rows)


def _bucket(ip: IPv4Address | IPv6Address) -> int:
    # Eight bytes are an IPv6 /64. Python seeds the hash at start-up, so nobody can aim at another's bucket.
    return _FIRST_BUCKET + hash(ip.packed[:8]) % _BUCKETS

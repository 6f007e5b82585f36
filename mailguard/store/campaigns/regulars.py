"""How long each sender has written to the site, and how cleanly. Each host adds it up from the history."""

import os
from collections.abc import Sequence
from ipaddress import IPv4Address, IPv6Address
from pathlib import Path
from zlib import crc32

import numpy as np
from numpy.typing import NDArray

from mailguard.authentication.sender import sender_in
from mailguard.campaigns.fingerprint import author_in
from mailguard.message.features.headers import Passage
from mailguard.store.campaigns.judging import Acquaintance
from mailguard.store.db.database import StoreError
from mailguard.store.table_files import read_sealed, write_sealed

FILE_NAME = "regulars"
MOST_SENDERS = 500_000
_LONG_DAYS, _LEAST_DAYS, _FORGOTTEN_DAYS = 7, 3, 400
_MAIL_PER_SPAM = 10
_COUNTS = "first_day", "last_day", "days", "messages", "spam"
_FIRST, _LAST, _DAYS, _MESSAGES, _SPAM = range(len(_COUNTS))
_DAY = 86400


def sender_key(passages: Sequence[Passage], client: IPv4Address | IPv6Address | None) -> int:
    """Without authentication a sender is an address and the network it comes from, which a forger lacks."""
    if authenticated := sender_in(passages).address:
        return authenticated
    if not (author := author_in(passages)):
        return 0
    network = client.packed[: 3 if client.version == 4 else 6] if client else b""
    return crc32(author) << 31 ^ crc32(network + author[::-1])


class Regulars:
    def __init__(self, read_until: int = 0, packed: bytes | memoryview = b"") -> None:
        self.read_until = read_until
        """The time up to which the history is counted, in milliseconds."""
        senders = len(packed) // (8 + 4 * len(_COUNTS))
        self._keys = np.frombuffer(packed, "<i8", senders)
        self._counts = np.frombuffer(packed[8 * senders :], "<i4").reshape(senders, len(_COUNTS))

    def __len__(self) -> int:
        return len(self._keys)

    @classmethod
    def load(cls, state_dir: Path) -> "Regulars":
        """One that is missing or damaged is empty, and is then made again."""
        try:
            data = read_sealed(state_dir / FILE_NAME)
        except (FileNotFoundError, StoreError):
            return cls()
        return cls(int.from_bytes(data[:8], "little"), data[8:])

    def save(self, state_dir: Path) -> None:
        parts = self.read_until.to_bytes(8, "little"), self._keys.tobytes(), self._counts.tobytes()
        write_sealed(state_dir / FILE_NAME, parts)

    def acquaintance(self, key: int, now: float) -> Acquaintance:
        at = int(self._keys.searchsorted(key))
        if at == len(self._keys) or self._keys[at] != key:
            return "stranger"
        first, _, days, messages, spam = self._counts[at].tolist()
        if spam * _MAIL_PER_SPAM > messages or first >= now // _DAY:
            return "stranger"
        return "established" if days >= _LEAST_DAYS and now // _DAY - first >= _LONG_DAYS else "seen"

    def add(self, arrivals: NDArray[np.int64]) -> None:
        """Rows of a sender's key, the time in seconds, and whether it was spam. They are the newest yet."""
        days = arrivals[:, 1] // _DAY
        for day in np.unique(days).tolist():
            self._add_day(arrivals[days == day], day)
        counts = self._counts
        worth = np.minimum(counts[:, _DAYS], _LEAST_DAYS) * _FORGOTTEN_DAYS + counts[:, _LAST]
        kept = np.sort((-worth).argsort(kind="stable")[:MOST_SENDERS])
        kept = kept[counts[kept, _LAST] > days.max() - _FORGOTTEN_DAYS]
        self._keys, self._counts = self._keys[kept], counts[kept]

    def _add_day(self, arrivals: NDArray[np.int64], day: int) -> None:
        new = np.setdiff1d(arrivals[:, 0], self._keys)
        places = self._keys.searchsorted(new)
        self._keys = np.insert(self._keys, places, new)
        counts = self._counts = np.insert(self._counts, places, [day, -1, 0, 0, 0], axis=0)
        rows = self._keys.searchsorted(arrivals[:, 0])
        counts[rows, _DAYS] += counts[rows, _LAST] != day
        counts[rows, _LAST] = day
        np.add.at(counts[:, _MESSAGES], rows, 1)
        np.add.at(counts[:, _SPAM], rows, arrivals[:, 2])


class RegularsFile:
    """Follows the file."""

    def __init__(self, state_dir: Path) -> None:
        self._state_dir, self._version, self._regulars = state_dir, (0, 0), Regulars()

    def current(self) -> Regulars:
        try:
            status = os.stat(self._state_dir / FILE_NAME)
        except FileNotFoundError:
            return self._regulars
        if (version := (status.st_ino, status.st_ctime_ns)) != self._version:
            self._regulars, self._version = Regulars.load(self._state_dir), version
        return self._regulars

"""The snapshot's form for a small layer, of which there may be thousands: a quarter of a mapped table's size.

The keys are in order. Few lessons give few different rows of counts, so each key has only a row's number.
"""

import struct
import zlib
from pathlib import Path

import numpy as np

from mailguard.message.features.tokens import Keys
from mailguard.scoring.table import COLUMNS, Block, Counts, Table
from mailguard.store.db.database import StoreError

SUFFIX = ".packed.words"
_CHECKSUM, _SHAPE = struct.Struct("=Q"), struct.Struct("=2Q")


def pack(words: Block) -> list[bytes]:
    """The parts of the file that follow its checksum. The keys must be in order."""
    keys, counts = words
    order = np.lexsort(counts.T)
    ordered = counts[order]
    is_first = np.ones(len(keys), bool)
    is_first[1:] = (ordered[1:] != ordered[:-1]).any(axis=1)
    rows = ordered[is_first]
    numbers = np.empty(len(keys), _number_type(len(rows)))
    numbers[order] = is_first.cumsum() - 1
    rest = zlib.compress(rows.T.tobytes() + numbers.tobytes(), 3)
    return [_SHAPE.pack(len(keys), len(rows)), keys.tobytes(), rest]


def _number_type(rows: int) -> type[np.unsignedinteger]:
    return np.uint16 if rows <= 1 << 16 else np.uint32


class PackedTable(Table):
    """It is read and checked whole, and holds no file open."""

    def __init__(self, path: Path) -> None:
        data, start = memoryview(path.read_bytes()), _CHECKSUM.size + _SHAPE.size
        if len(data) < start or _CHECKSUM.unpack_from(data)[0] != zlib.crc32(data[_CHECKSUM.size :]):
            raise StoreError(f"{path}: damaged")
        words, rows = _SHAPE.unpack_from(data, _CHECKSUM.size)
        self._keys = np.frombuffer(data, np.uint64, words, start)
        rest = zlib.decompress(data[start + self._keys.nbytes :])
        self._rows = np.frombuffer(rest, np.int32, rows * COLUMNS).reshape(COLUMNS, rows).T.copy()
        self._numbers = np.frombuffer(rest, _number_type(rows), words, self._rows.nbytes)

    def __len__(self) -> int:
        return len(self._keys)

    def block(self) -> Block:
        return self._keys, self._rows.take(self._numbers, axis=0)

    def lookup(self, keys: Keys) -> Counts:
        if not len(self):
            return np.zeros((len(keys), COLUMNS), np.int32)
        places = self._keys.searchsorted(keys)
        counts: Counts = self._rows.take(self._numbers.take(places, mode="clip"), axis=0)
        counts[self._keys.take(places, mode="clip") != keys] = 0
        return counts

"""The files in which the snapshot keeps word counts: mapped for a large layer, and packed for a small one.

Each file has a checksum. As that is too slow to work out for each message, a table is also sealed with a
fixed modification time, which any write to it breaks.
"""

import mmap
import os
import struct
import weakref
import zlib
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from mailguard.core.statedir import replace_durably
from mailguard.message.features.tokens import Keys
from mailguard.scoring.table import COLUMNS, Block, Counts, Table, WordTable
from mailguard.store.db.database import StoreError

PACKED_SUFFIX = ".packed.words"
SEAL_NS = 946_684_800 * 10**9
CHECKSUM = struct.Struct("=Q")
_MAPPED_SHAPE, _PACKED_SHAPE = struct.Struct("=4Q"), struct.Struct("=2Q")


def write_packed(path: Path, words: Block) -> int:
    """The keys must be in order. Returns the file's size."""
    keys, counts = words
    order = np.lexsort(counts.T)
    ordered = counts[order]
    is_first = np.ones(len(keys), bool)
    is_first[1:] = (ordered[1:] != ordered[:-1]).any(axis=1)
    rows = ordered[is_first]
    numbers = np.empty(len(keys), _number_type(len(rows)))
    numbers[order] = is_first.cumsum() - 1
    rest = zlib.compress(rows.T.tobytes() + numbers.tobytes(), 3)
    return write_sealed(path, [_PACKED_SHAPE.pack(len(keys), len(rows)), keys.tobytes(), rest])


def _number_type(rows: int) -> type[np.unsignedinteger]:
    return np.uint16 if rows <= 1 << 16 else np.uint32


class PackedTable(Table):
    """For a small layer, of which there may be thousands. It is read whole, and holds no file open.

    Few lessons give few distinct rows of counts, so each key has only a row's number: a quarter of the size.
    """

    def __init__(self, path: Path) -> None:
        data, start = memoryview(path.read_bytes()), CHECKSUM.size + _PACKED_SHAPE.size
        if len(data) < start or CHECKSUM.unpack_from(data)[0] != zlib.crc32(data[CHECKSUM.size :]):
            raise StoreError(f"{path}: damaged")
        words, rows = _PACKED_SHAPE.unpack_from(data, CHECKSUM.size)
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


def write_table(path: Path, table: WordTable) -> int:
    """Returns the file's size."""
    shape = _MAPPED_SHAPE.pack(table.rows, table.slots.shape[1], *table.multipliers.tolist())
    parts = (
        memoryview(shape),
        table.keys[: table.rows].data,
        table.slots.data,
        table.counts[: table.rows].data,
    )
    return write_sealed(path, parts)


def open_table(path: Path, thorough: bool = False) -> Table:
    return PackedTable(path) if path.name.endswith(PACKED_SUFFIX) else MappedTable(path, thorough)


def write_sealed(path: Path, parts: Sequence[bytes | memoryview]) -> int:
    checksum = 0
    for part in parts:
        checksum = zlib.crc32(part, checksum)
    with replace_durably(path) as file:
        file.writelines((CHECKSUM.pack(checksum), *parts))
        file.flush()
        os.utime(file.fileno(), ns=(SEAL_NS, SEAL_NS))
        return file.tell()


def read_sealed(path: Path) -> memoryview:
    data = memoryview(path.read_bytes())
    if data[: CHECKSUM.size] != CHECKSUM.pack(zlib.crc32(data[CHECKSUM.size :])):
        raise StoreError(f"{path}: damaged")
    return data[CHECKSUM.size :]


class MappedTable(WordTable):
    """Raises StoreError rather than give counts from a file that has been damaged."""

    def __init__(self, path: Path, thorough: bool = False) -> None:
        self._path = str(path)
        try:
            with open(path, "rb") as file:
                self._data = data = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
                # A damaged file soon loses its name to a new one, and must still be known for damaged.
                self._descriptor = os.dup(file.fileno())
            weakref.finalize(self, os.close, self._descriptor)
            self._modified = os.fstat(self._descriptor).st_mtime_ns
            # A copy of the state directory has lost its seals, and may be sound all the same.
            if thorough or self._modified != SEAL_NS:
                # Reading rather than touching the map survives a file that shrinks, and a bad sector.
                self._verify()
            rows, width, *multipliers = _MAPPED_SHAPE.unpack_from(data, CHECKSUM.size)
            start = CHECKSUM.size + _MAPPED_SHAPE.size
            keys = np.frombuffer(data, np.uint64, rows, start)
            slots = np.frombuffer(data, np.uint32, 2 * width, start + keys.nbytes)
            counts = np.frombuffer(data, np.int32, offset=start + keys.nbytes + slots.nbytes)
            shaped = counts.reshape(rows, COLUMNS), slots.reshape(2, width)
        except (ValueError, OverflowError, struct.error):
            raise self._damaged() from None
        super().__init__(keys, *shaped, np.array(multipliers, np.uint64))

    def lookup(self, keys: Keys) -> Counts:
        # Touching a page past the end of the file would kill the process.
        if self._data.size() != len(self._data):
            raise self._damaged()
        try:
            counts = super().lookup(keys)
            # This comes last, so that a write during the look-up is seen too.
            if os.fstat(self._descriptor).st_mtime_ns != self._modified:
                raise self._damaged()
        except IndexError:
            raise self._damaged() from None
        return counts

    def _verify(self) -> None:
        with open(self._path, "rb") as file:
            (expected,), checksum = CHECKSUM.unpack(file.read(CHECKSUM.size)), 0
            while block := file.read(1 << 20):
                checksum = zlib.crc32(block, checksum)
        if checksum != expected:
            raise self._damaged()

    def _damaged(self) -> StoreError:
        return StoreError(f"{self._path}: damaged")

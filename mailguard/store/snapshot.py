"""The read-only copy of the word counts that scoring reads, so that it never waits for the store.

Its files never change. They are mapped into memory, so all processes share one copy, and a manifest that is
replaced whole says which are current. It can always be made again from the store.
"""

import mmap
import os
import struct
import threading
import weakref
from pathlib import Path

import msgspec
import numpy as np

from mailguard.scoring.layer import Layer
from mailguard.scoring.table import COLUMNS, WordTable
from mailguard.statedir import replace_durably
from mailguard.store.database import StoreError

VERSION = 1
MANIFEST = "manifest.json"
_HEADER = struct.Struct("=4Q")
# Each mapped file holds a descriptor.
_MAX_OPEN_LAYERS = 100


class LayerFiles(msgspec.Struct, array_like=True):
    spam: int
    ham: int
    stamp: str
    files: dict[str, int]
    """Names and sizes: the bulk of the words, and perhaps the changes since."""


class Manifest(msgspec.Struct):
    version: int = VERSION
    stamp: str = ""
    layers: dict[str, LayerFiles] = {}


def snapshot_dir(state_dir: Path) -> Path:
    return state_dir / "snapshot"


def read_manifest(folder: Path) -> Manifest:
    """Raises FileNotFoundError if there is none, and StoreError if it is unusable."""
    try:
        manifest = msgspec.json.decode((folder / MANIFEST).read_bytes(), type=Manifest)
    except (msgspec.DecodeError, UnicodeError) as error:
        raise StoreError(f"{folder / MANIFEST}: {error}") from None
    if manifest.version != VERSION:
        raise StoreError(f"{folder / MANIFEST}: written by another version of mailguard")
    return manifest


def write_table(path: Path, table: WordTable) -> int:
    """Returns the file's size."""
    with replace_durably(path) as file:
        file.write(_HEADER.pack(table.rows, table.slots.shape[1], *table.multipliers.tolist()))
        for array in (table.keys[: table.rows], table.slots, table.counts[: table.rows]):
            file.write(array.data)
        return file.tell()


def map_table(path: Path) -> WordTable:
    try:
        with open(path, "rb") as file:
            data = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        rows, width, *multipliers = _HEADER.unpack_from(data)
        keys = np.frombuffer(data, np.uint64, rows, _HEADER.size)
        slots = np.frombuffer(data, np.uint32, 2 * width, _HEADER.size + keys.nbytes)
        counts = np.frombuffer(data, np.int32, offset=_HEADER.size + keys.nbytes + slots.nbytes)
        shaped = counts.reshape(rows, COLUMNS), slots.reshape(2, width)
    except (ValueError, OverflowError, struct.error):
        raise StoreError(f"{path}: damaged") from None
    return WordTable(keys, *shaped, np.array(multipliers, np.uint64))


class Snapshot:
    """Follows the manifest. If that goes missing, what was last read stays in use."""

    def __init__(self, state_dir: Path) -> None:
        self._folder = snapshot_dir(state_dir)
        self._manifest_path = str(self._folder / MANIFEST)
        self._manifest_version: tuple[int, int] | None = None
        self._lock = threading.Lock()
        self._layers: dict[str, tuple[LayerFiles | None, Layer]] = {}
        self._tables: weakref.WeakValueDictionary[str, WordTable] = weakref.WeakValueDictionary()
        self.manifest = Manifest()

    def refresh(self) -> None:
        try:
            status = os.stat(self._manifest_path)
            if (version := (status.st_ino, status.st_mtime_ns)) != self._manifest_version:
                with self._lock:
                    self.manifest, self._manifest_version = read_manifest(self._folder), version
        except FileNotFoundError:
            pass

    def layer(self, name: str) -> Layer:
        """As of the last refresh. The same object comes back for as long as the layer is unchanged."""
        while True:
            manifest = self.manifest
            try:
                with self._lock:
                    return self._open(name, manifest.layers.get(name))
            except FileNotFoundError:
                self.refresh()
                if self.manifest is manifest:
                    raise

    def _open(self, name: str, wanted: LayerFiles | None) -> Layer:
        opened = self._layers.get(name)
        if not opened or opened[0] != wanted:
            layer = (
                Layer(wanted.spam, wanted.ham, tuple(map(self._table, wanted.files))) if wanted else Layer()
            )
            opened = wanted, layer
        # A dict keeps its order, so the first entry is the one that has gone unused the longest.
        self._layers.pop(name, None)
        self._layers[name] = opened
        if len(self._layers) > _MAX_OPEN_LAYERS:
            del self._layers[next(iter(self._layers))]
        return opened[1]

    def _table(self, file: str) -> WordTable:
        table = self._tables.get(file)
        if table is None:
            table = self._tables[file] = map_table(self._folder / file)
        return table

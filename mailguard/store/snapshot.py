"""The read-only copy of the word counts that scoring reads, so that it never waits for the store.

Its files never change. They are mapped into memory, so all processes share one copy, and a manifest that is
replaced whole says which are current. It can always be made again from the store.
"""

import os
import resource
import threading
import weakref
import zlib
from pathlib import Path

import msgspec

from mailguard.config.cutoffs import Filtering
from mailguard.core.statedir import replace_durably
from mailguard.scoring.layer import Layer
from mailguard.scoring.table import Table
from mailguard.store.db.database import StoreError
from mailguard.store.table_files import open_table

VERSION = 3
"""Raise it with any new field in the manifest."""
MANIFEST = "manifest.json"
EMBEDDINGS_SUFFIX, REPORTS_SUFFIX = ".embeddings", ".reports"
# A layer's mapped files hold up to four descriptors, and clients need some too.
_MAX_OPEN_LAYERS, _LAYERS_OF_A_TENANT, _DESCRIPTORS_A_LAYER = 100, 3, 10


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
    lists: dict[str, str] = {}
    """For each person, and the site under no name, lines such as `allow ann@example.org`."""
    lists_stamp: str = ""
    filtering: dict[str, Filtering] = {}
    """What people have chosen, oldest first."""
    is_mended: bool = False
    """As `Store.is_mended`."""
    reports: LayerFiles | None = None
    """The index of reported campaigns."""
    checksum: int = 0


def snapshot_dir(state_dir: Path) -> Path:
    return state_dir / "snapshot"


def has_words(state_dir: Path) -> bool:
    """Whether this host scores with something that was learned."""
    return any(snapshot_dir(state_dir).glob("*.words"))


def write_manifest(folder: Path, manifest: Manifest) -> None:
    with replace_durably(folder / MANIFEST) as file:
        file.write(msgspec.json.encode(msgspec.structs.replace(manifest, checksum=_checksum(manifest))))


def _checksum(manifest: Manifest) -> int:
    return zlib.crc32(msgspec.json.encode(msgspec.structs.replace(manifest, checksum=0)))


def read_manifest(folder: Path) -> Manifest:
    """Raises FileNotFoundError if there is none, and StoreError if it is unusable."""
    try:
        manifest = msgspec.json.decode((folder / MANIFEST).read_bytes(), type=Manifest)
    except (msgspec.DecodeError, UnicodeError) as error:
        raise StoreError(f"{folder / MANIFEST}: {error}") from None
    if manifest.version < VERSION:
        # It scores mail until the store can be reached. Without its stamp, it is then written afresh.
        return msgspec.structs.replace(manifest, stamp="")
    if manifest.version > VERSION:
        raise StoreError(f"{folder / MANIFEST}: written by a newer version of mailguard")
    if manifest.checksum != _checksum(manifest):
        raise StoreError(f"{folder / MANIFEST}: damaged")
    return manifest


class Snapshot:
    """Follows the manifest. If that goes missing, what was last read stays in use."""

    def __init__(self, state_dir: Path, tenants: int = 0) -> None:
        affordable = resource.getrlimit(resource.RLIMIT_NOFILE)[0] // _DESCRIPTORS_A_LAYER
        self.most_open = max(
            _MAX_OPEN_LAYERS, min(_MAX_OPEN_LAYERS + _LAYERS_OF_A_TENANT * tenants, affordable)
        )
        self.folder = snapshot_dir(state_dir)
        self._manifest_path = str(self.folder / MANIFEST)
        self._manifest_version: tuple[int, int] | None = None
        self._lock = threading.Lock()
        self._layers: dict[str, tuple[LayerFiles | None, Layer]] = {}
        self._tables: weakref.WeakValueDictionary[str, Table] = weakref.WeakValueDictionary()
        self.manifest = Manifest()

    @property
    def was_read(self) -> bool:
        return self._manifest_version is not None

    def refresh(self) -> None:
        try:
            status = os.stat(self._manifest_path)
            if (version := (status.st_ino, status.st_mtime_ns)) != self._manifest_version:
                with self._lock:
                    self.manifest, self._manifest_version = read_manifest(self.folder), version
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
        if len(self._layers) > self.most_open:
            del self._layers[next(iter(self._layers))]
        return opened[1]

    def _table(self, file: str) -> Table:
        table = self._tables.get(file)
        if table is None:
            table = self._tables[file] = open_table(self.folder / file)
        return table

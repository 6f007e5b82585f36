"""Brings the snapshot up to date with the store."""

import contextlib
import logging
import os
from collections.abc import Iterable
from pathlib import Path

import msgspec

from mailguard.core.statedir import exclusive_lock, make_private_dir, opened_folder
from mailguard.scoring.table import Block, WordTable, sum_blocks
from mailguard.store.campaigns.index import publish_reports
from mailguard.store.campaigns.reports import Reports
from mailguard.store.db.database import StoreError
from mailguard.store.lessons import SHARE_PREFIX, USER_PREFIX
from mailguard.store.list_entries import ListEntries
from mailguard.store.snapshot import (
    EMBEDDINGS_SUFFIX,
    REPORTS_SUFFIX,
    LayerFiles,
    Manifest,
    has_words,
    read_manifest,
    snapshot_dir,
    write_manifest,
)
from mailguard.store.store import Store
from mailguard.store.table_files import (
    PACKED_SUFFIX,
    SEAL_NS,
    MappedTable,
    open_table,
    read_sealed,
    write_packed,
    write_table,
)
from mailguard.store.words import LayerRow, is_small, new_stamp

log = logging.getLogger(__name__)

_LOCK = "lock"
# Changes gather in a small second file, and join the first only when they are a fair share of it.
_BASE_TO_CHANGES = 16
_FEW_LAYERS = 20


def publish(store: Store, state_dir: Path, thorough: bool = False) -> None:
    """`thorough` also looks for damage that has left a file's size and time as they were."""
    folder = snapshot_dir(state_dir)
    # Most calls find nothing to do, and should then need neither the lock nor the right to write.
    manifest = _sound_part(folder, thorough)
    if manifest.stamp and manifest.stamp == store.stamp:
        return
    make_private_dir(state_dir)
    with exclusive_lock(make_private_dir(folder) / _LOCK), store.database.reading():
        if not store.identity and has_words(state_dir):
            raise store_is_lost(store.location, state_dir)
        old, new = _sound_part(folder, thorough), Manifest(stamp=store.stamp, is_mended=store.is_mended)
        if old.stamp == new.stamp and (old.layers or old.reports):
            return

        def write_layers(names: Iterable[str]) -> None:
            for name in names:
                files, row = old.layers.get(name), rows[name]
                is_current = files and files.stamp == row.stamp
                new.layers[name] = (
                    files if files and is_current else _write_layer(store, folder, name, row, files)
                )

        try:
            entries = ListEntries(store.database)
            new.lists_stamp = entries.stamp()
            new.lists = old.lists if old.lists_stamp == new.lists_stamp else entries.as_text()
            from mailguard.store.preferences import Preferences

            new.filtering = Preferences(store.database).filtering()
            new.reports = publish_reports(Reports(store.database), folder, old.reports)
            rows = store.words.layers()
            personal = {name for name in rows if name.startswith((USER_PREFIX, SHARE_PREFIX))}
            write_layers(rows.keys() - personal)
            if new.layers.keys() - old.layers.keys() and len(personal - old.layers.keys()) > _FEW_LAYERS:
                # The site's lessons judge mail while the users' are written. It has no stamp till then.
                write_manifest(folder, msgspec.structs.replace(new, stamp="", layers=old.layers | new.layers))
            write_layers(personal)
            if store.embeddings.stamps():
                from mailguard.store.recent_embeddings import publish_recent

                new.layers |= publish_recent(store.embeddings, rows, folder, old.layers)
            write_manifest(folder, new)
        finally:
            # Also after a failure, or each try on a full disk would leave less room for the next.
            _remove_unused(folder)


def publish_committed(store: Store, state_dir: Path) -> None:
    """After a change, which stands whatever becomes of the snapshot."""
    try:
        publish(store, state_dir)
    except (StoreError, OSError) as error:
        log.warning("the change is saved, but scoring goes without it until this is put right: %s", error)


def store_is_lost(location: str, state_dir: Path) -> StoreError:
    """A new store would take the place of all that is left of the old one."""
    return StoreError(
        f"{location}: the store was deleted or emptied, and mail is still scored with what it held. "
        f"Bring it back with `mailguard restore FILE`, or delete {snapshot_dir(state_dir)} to start afresh"
    )


def _remove_unused(folder: Path) -> None:
    try:
        manifest = read_manifest(folder)
        in_use = {
            file for layer in (*manifest.layers.values(), manifest.reports) if layer for file in layer.files
        }
    except FileNotFoundError:
        in_use = set()
    except StoreError:
        return
    with opened_folder(folder) as descriptor:
        for name in set(os.listdir(descriptor)) - in_use:
            if name.endswith((".words", EMBEDDINGS_SUFFIX, REPORTS_SUFFIX, ".tmp")):
                os.unlink(name, dir_fd=descriptor)


def _sound_part(folder: Path, thorough: bool) -> Manifest:
    """The manifest, less any layer whose files are missing or have been changed."""
    with contextlib.suppress(FileNotFoundError, StoreError):
        manifest = read_manifest(folder)
        sound = {
            name: layer
            for name, layer in manifest.layers.items()
            if all(_is_sound(folder / file, size, thorough) for file, size in layer.files.items())
        }
        reports = manifest.reports.files if manifest.reports else {}
        has_reports = all(_is_sound(folder / file, size, thorough) for file, size in reports.items())
        return manifest if has_reports and len(sound) == len(manifest.layers) else Manifest(layers=sound)
    return Manifest()


def _is_sound(path: Path, size: int, thorough: bool) -> bool:
    try:
        status = path.stat()
        if thorough and path.suffix == EMBEDDINGS_SUFFIX:
            from mailguard.store.recent_embeddings import read_recent

            read_recent(path)
        elif thorough and path.suffix == REPORTS_SUFFIX:
            read_sealed(path)
        elif thorough:
            open_table(path, thorough=True)
    except (OSError, StoreError):
        return False
    return (status.st_size, status.st_mtime_ns) == (size, SEAL_NS)


def _write_layer(store: Store, folder: Path, name: str, row: LayerRow, old: LayerFiles | None) -> LayerFiles:
    def written(words: Block) -> dict[str, int]:
        file = f"{new_stamp()}.words"
        return {file: write_table(folder / file, WordTable.of(words))}

    if is_small(name, row):
        file = new_stamp() + PACKED_SUFFIX
        size = write_packed(folder / file, store.words.everything(name))
        return LayerFiles(row.spam, row.ham, row.stamp, {file: size})
    is_mapped = old and not any(file.endswith(PACKED_SUFFIX) for file in old.files)
    news = store.words.since(name, old.stamp) if old and is_mapped else None
    if old and news is not None:
        base, *earlier = old.files
        with contextlib.suppress(StoreError):
            changes = sum_blocks(
                [*(MappedTable(folder / file, thorough=True).block() for file in earlier), news]
            )
            if len(changes[0]) * _BASE_TO_CHANGES < len(MappedTable(folder / base)):
                return LayerFiles(row.spam, row.ham, row.stamp, {base: old.files[base], **written(changes)})
            # Damage must not pass into a file with a new checksum.
            bulk = MappedTable(folder / base, thorough=True).block()
            return LayerFiles(row.spam, row.ham, row.stamp, written(sum_blocks([bulk, changes])))
    return LayerFiles(row.spam, row.ham, row.stamp, written(store.words.everything(name)))

"""Brings the snapshot up to date with the store."""

import contextlib
import os
from pathlib import Path

import msgspec

from mailguard.scoring.table import Block, WordTable, sum_blocks
from mailguard.statedir import exclusive_lock, make_private_dir, replace_durably
from mailguard.store.database import StoreError
from mailguard.store.snapshot import (
    MANIFEST,
    LayerFiles,
    Manifest,
    map_table,
    read_manifest,
    snapshot_dir,
    write_table,
)
from mailguard.store.store import Store
from mailguard.store.words import LayerRow, new_stamp

_LOCK = "lock"
# Changes gather in a small second file, and join the first only when they are a fair share of it.
_BASE_TO_CHANGES = 16


def publish(store: Store, state_dir: Path) -> None:
    folder = snapshot_dir(state_dir)
    # Most calls find nothing to do, and should then need neither the lock nor the right to write.
    manifest = _sound_part(folder)
    if manifest.stamp and manifest.stamp == store.stamp:
        return
    make_private_dir(state_dir)
    with exclusive_lock(make_private_dir(folder) / _LOCK), store.database.reading():
        old, new = _sound_part(folder), Manifest(stamp=store.stamp)
        if old.stamp == new.stamp and old.layers:
            return
        for name, row in store.words.layers().items():
            files = old.layers.get(name)
            is_current = files and files.stamp == row.stamp
            new.layers[name] = (
                files if files and is_current else _write_layer(store, folder, name, row, files)
            )
        with replace_durably(folder / MANIFEST) as file:
            file.write(msgspec.json.encode(new))
        in_use = {MANIFEST, _LOCK}.union(*(layer.files for layer in new.layers.values()))
        for unused in set(os.listdir(folder)) - in_use:
            (folder / unused).unlink()


def _sound_part(folder: Path) -> Manifest:
    """The manifest, less any layer whose files are missing or cut short."""
    with contextlib.suppress(FileNotFoundError, StoreError):
        manifest = read_manifest(folder)
        sizes = {}
        for entry in os.scandir(folder):
            with contextlib.suppress(FileNotFoundError):
                sizes[entry.name] = entry.stat().st_size
        sound = {
            name: layer for name, layer in manifest.layers.items() if layer.files.items() <= sizes.items()
        }
        return manifest if len(sound) == len(manifest.layers) else Manifest(layers=sound)
    return Manifest()


def _write_layer(store: Store, folder: Path, name: str, row: LayerRow, old: LayerFiles | None) -> LayerFiles:
    def written(words: Block) -> dict[str, int]:
        file = f"{new_stamp()}.words"
        return {file: write_table(folder / file, WordTable.of(words))}

    news = store.words.since(name, old.stamp) if old else None
    if old and news is not None:
        base, *earlier = old.files
        with contextlib.suppress(StoreError):
            changes = sum_blocks([*(map_table(folder / file).block() for file in earlier), news])
            base_table = map_table(folder / base)
            if len(changes[0]) * _BASE_TO_CHANGES < len(base_table):
                return LayerFiles(row.spam, row.ham, row.stamp, {base: old.files[base], **written(changes)})
            return LayerFiles(
                row.spam, row.ham, row.stamp, written(sum_blocks([base_table.block(), changes]))
            )
    return LayerFiles(row.spam, row.ham, row.stamp, written(store.words.everything(name)))

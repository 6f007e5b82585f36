"""The snapshot's copy of each layer's newest embeddings, which are all that mail is compared with."""

import hashlib
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path

import msgspec

from mailguard.store.embeddings import Embedding, Embeddings
from mailguard.store.lessons import AGREED, LABELS, SHARE_PREFIX, SITE
from mailguard.store.snapshot import EMBEDDINGS_SUFFIX, LayerFiles
from mailguard.store.table_files import read_sealed, write_sealed
from mailguard.store.words import LayerRow, new_stamp

SITE_LESSONS, PERSON_LESSONS = 4096, 512
"""The most that are published of each label. These keep the cost level as the store grows."""


def name_in_manifest(layer: str, model: str) -> str:
    return f"meaning:{model}:{layer}"


def publish_recent(
    embeddings: Embeddings, rows: Mapping[str, LayerRow], folder: Path, old: Mapping[str, LayerFiles]
) -> dict[str, LayerFiles]:
    """Write the files that have changed. Returns the manifest's entries for all of them."""
    entries = {}
    for (layer, model), stamp in _stamps(embeddings, rows).items():
        files = old.get(name := name_in_manifest(layer, model))
        if not files or files.stamp != stamp:
            spam, ham = _recent(embeddings, layer, model)
            file = new_stamp() + EMBEDDINGS_SUFFIX
            size = write_sealed(folder / file, [msgspec.msgpack.encode((spam, ham))])
            files = LayerFiles(len(spam), len(ham), stamp, {file: size})
        entries[name] = files
    return entries


def read_recent(path: Path) -> tuple[list[Embedding], list[Embedding]]:
    """The spam and the ham."""
    return msgspec.msgpack.decode(read_sealed(path), type=tuple[list[Embedding], list[Embedding]])


def _stamps(embeddings: Embeddings, rows: Mapping[str, LayerRow]) -> dict[tuple[str, str], str]:
    stamps, sources_of_agreed = {}, defaultdict(list)
    for layer, model, stamp in sorted(embeddings.stamps()):
        stamps[layer, model] = stamp
        if share := rows.get(SHARE_PREFIX + layer):
            sources_of_agreed[model].append(stamp + share.stamp)
    for model, sources in sources_of_agreed.items():
        stamps[AGREED, model] = hashlib.sha256("".join(sources).encode()).hexdigest()[:16]
    return stamps


def _recent(embeddings: Embeddings, layer: str, model: str) -> list[list[Embedding]]:
    if layer == AGREED:
        return [embeddings.agreed(model, label) for label in LABELS]
    most = SITE_LESSONS if layer == SITE else PERSON_LESSONS
    return [embeddings.newest(layer, model, label, most) for label in LABELS]

"""Holds the store to its configured size. Call these inside `store.changing()`."""

from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Mapping
from typing import TypeVar

import numpy as np

from mailguard.learning.training.fitting import count_lessons, remove_words
from mailguard.scoring.table import HAM, SPAM, WordTable
from mailguard.store.lessons import LABELS
from mailguard.store.store import Store

Name = TypeVar("Name", bound=Hashable)

# Words are cut to a little under their limit, so that this slow step is not needed at every retrain.
_WORD_HEADROOM = 0.9


def fair_share(sizes: Collection[int], room: int) -> int:
    """The cap on each size that makes them fit. The largest give way, and small ones lose nothing."""
    for taken, size in enumerate(sorted(sizes)):
        if size * (len(sizes) - taken) > room:
            return max(room // (len(sizes) - taken), 1)
        room -= size
    return max(sizes, default=0)


def fair_shares(
    sizes: Mapping[Name, int], room: int, group_of: Callable[[Name], Hashable]
) -> dict[Name, int]:
    """The cap on each. A group has one share among its members, so that having many gains it nothing."""
    groups: defaultdict[Hashable, dict[Name, int]] = defaultdict(dict)
    for name, size in sizes.items():
        groups[group_of(name)][name] = size
    share = fair_share([sum(own.values()) for own in groups.values()], room)
    caps: dict[Name, int] = {}
    for own in groups.values():
        caps |= dict.fromkeys(own, fair_share(own.values(), share))
    return caps


def expire_lessons(
    store: Store, layers: Collection[str], max_lessons: int, tenant_of: Callable[[str], str]
) -> None:
    """Remove the oldest lessons of the largest classes."""
    rows = store.words.layers()
    sizes = {(name, label): getattr(rows[name], label) for name in layers if name in rows for label in LABELS}
    caps = fair_shares(sizes, max_lessons, lambda key: (tenant_of(key[0]) or key[0], key[1]))
    for (layer, label), size in sizes.items():
        if size > (cap := caps[layer, label]):
            count_lessons(store, layer, store.lessons.oldest_first(layer, label)[: size - cap], -1)


def word_allowances(
    sizes: Mapping[str, int], max_words: int, tenant_of: Callable[[str], str]
) -> dict[str, int]:
    """How many words each layer may keep."""
    room = max_words if sum(sizes.values()) <= max_words else int(max_words * _WORD_HEADROOM)
    return fair_shares(sizes, room, lambda layer: tenant_of(layer) or layer)


def expire_words(store: Store, layer: str, allowance: int) -> None:
    """Cut the layer down to `allowance` words, dropping those that are rare and have long been absent."""
    table = WordTable.of(store.words.everything(layer))
    ids = store.lessons.oldest_first(layer)
    lessons_since_seen = np.full(table.rows, np.inf)
    remaining = len(ids)
    for lessons in store.lessons.load(ids):
        for lesson in lessons:
            lessons_since_seen[table.find(lesson.example.keys)] = remaining
            remaining -= 1
    # A word that is met often may stay away for longer before it counts as gone.
    staleness = lessons_since_seen / np.maximum(table.counts[:, SPAM] + table.counts[:, HAM], 1) ** 2
    kept = np.zeros(table.rows, bool)
    kept[np.lexsort((table.keys, staleness))[:allowance]] = True
    remove_words(store, layer, lambda keys: kept[table.find(keys)])

"""What naive Bayes needs to know about a layer's vocabulary as a whole."""

import numpy as np
from numpy.typing import NDArray

from mailguard.message.features.tokens import Indexes, Keys
from mailguard.scoring.layer import Layer
from mailguard.scoring.table import HAM, HAM_USES, SPAM, SPAM_USES, Counts


def most_used(keys: Keys, uses: NDArray[np.integer], most: int) -> Indexes:
    """Where the most used words are. Ties go by key."""
    candidates = np.arange(len(keys))
    if len(keys) > most > 0:
        candidates = (uses >= np.partition(uses, -most)[-most]).nonzero()[0]
    return candidates[np.lexsort((keys[candidates], -uses[candidates]))[:most]]


class Census:
    """It takes one pass over the vocabulary, and can then follow the layer from lesson to lesson."""

    def __init__(self, layer: Layer, most_frequent: int) -> None:
        keys, counts = layer.words()
        self.size = len(keys)
        self.totals = counts.sum(axis=0, dtype=np.int64)
        self.histograms = [np.bincount(counts[:, column]) for column in (SPAM, HAM)]
        """For each class, how many words are in none of its lessons, in one, in two, and so on."""
        self._most = most_frequent
        self._keep_most_used(keys, counts)

    def add(self, keys: Keys, before: Counts, layer: Layer) -> None:
        """Take in one more lesson, given its words, their counts before it, and the layer after it."""
        after = layer.lookup(keys)
        known = before[:, SPAM] + before[:, HAM] > 0
        self.size += len(keys) - int(known.sum())
        self.totals += (after - before).sum(axis=0)
        for at, column in enumerate((SPAM, HAM)):
            old = self.histograms[at]
            new = np.bincount(after[:, column], minlength=len(old))
            new -= np.bincount(before[known, column], minlength=len(new))
            new[: len(old)] += old
            self.histograms[at] = new
        if self._most:
            candidates = np.union1d(self.most_frequent, keys)
            self._keep_most_used(candidates, layer.lookup(candidates))

    def _keep_most_used(self, keys: Keys, counts: Counts) -> None:
        self.most_frequent: Keys = keys[
            most_used(keys, counts[:, SPAM_USES] + counts[:, HAM_USES], self._most)
        ]

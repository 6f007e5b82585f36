"""Sorts good mail into the categories that were taught."""

import numpy as np

from mailguard.message.features.tokens import Bags, Keys
from mailguard.scoring.bayes import Classes, Integers, NaiveBayes
from mailguard.scoring.layer import Layer
from mailguard.scoring.table import HAM

# Laplace's 1, over a vocabulary of mail, would drown a small category beside the rest of the ham.
SMOOTHING = 0.02


class Sorter:
    """Binary naive Bayes. Ham that was taught without a category is one more class, named ""."""

    def __init__(self, site: Layer, categories: dict[str, Layer]) -> None:
        layers = [*categories.values(), site]
        lessons = _with_rest(np.array([layer.ham for layer in layers]))
        taught = lessons > 0
        self._names = [name for name, kept in zip([*categories, ""], taught, strict=True) if kept]

        def counts(keys: Keys) -> Integers:
            return _with_rest(np.stack([layer.lookup(keys)[:, HAM] for layer in layers], axis=1))[:, taught]

        totals = _with_rest(np.array([layer.totals[HAM] for layer in layers]))
        classes = Classes(lessons[taught], totals[taught], counts, site.size)
        # Less for a small class, whose few real counts the same amount would outweigh.
        sizes = np.maximum(classes.totals, 1)
        smoothing = SMOOTHING * np.sqrt(sizes * len(sizes) / sizes.sum())
        self._model = NaiveBayes("binary", classes, smoothing=smoothing)

    def sort(self, bags: Bags) -> list[str]:
        if len(self._names) < 2:
            return [""] * len(bags)
        terms = np.add.reduceat(self._model.terms(bags.keys, bags.uses), bags.bounds[:-1])
        return [self._names[best] for best in (terms + self._model.start).argmax(axis=1)]


def _with_rest(counts: Integers) -> Integers:
    """Turn the last class, all the ham, into the ham that is in no category."""
    counts[..., -1] -= counts[..., :-1].sum(axis=-1)
    return counts

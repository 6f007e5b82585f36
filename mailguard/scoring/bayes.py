"""Naive Bayes over any number of classes, in its multinomial, binary and Bernoulli forms."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from mailguard.config.filter import BayesSettings
from mailguard.message.reading import BODY
from mailguard.message.tokens import Bags, Indexes, Keys, Scan
from mailguard.message.unicode import plain_text
from mailguard.scoring.layer import Layer
from mailguard.scoring.scores import Floats, Scores, probability
from mailguard.scoring.table import HAM, HAM_USES, SPAM, SPAM_USES

Form = Literal["multinomial", "binary", "bernoulli"]
Integers = NDArray[np.integer]


@dataclass(frozen=True)
class Classes:
    """The counts that one form needs: uses of each word for the multinomial, else lessons that hold it."""

    lessons: Integers
    totals: Integers
    counts: Callable[[Keys], Integers]
    """A row for each key and a column for each class."""
    vocabulary: Layer


def word_keys(texts: Iterable[str]) -> Keys:
    return Scan([[(BODY, plain_text(" ".join(texts).encode(errors="replace")))]]).word_keys


class NaiveBayes:
    def __init__(self, form: Form, classes: Classes, settings: BayesSettings, smoothing: float = 1.0) -> None:
        self._form, self._classes, self._smoothing = form, classes, smoothing
        self._ignored = self._ignored_words(settings)
        ignored_counts = classes.counts(self._ignored)
        lessons = np.maximum(classes.lessons, 1)
        shares = np.ones(len(lessons)) if settings.priors == "balanced" else lessons
        self.start: Floats = np.log(shares / shares.sum())
        """Each class's log-probability for a message with no known word."""
        if form == "bernoulli":
            self._denominators = classes.lessons + 2 * smoothing
            for counts, sign in ((classes.counts(classes.vocabulary.words()[0]), 1), (ignored_counts, -1)):
                self.start += sign * np.log1p(-(counts + smoothing) / self._denominators).sum(axis=0)
        else:
            words = max(classes.vocabulary.size - len(self._ignored), 1)
            self._denominators = classes.totals - ignored_counts.sum(axis=0) + smoothing * words

    def terms(self, keys: Keys, uses: Indexes) -> Floats:
        """What each distinct word adds to each class's log-probability."""
        counts = self._classes.counts(keys)
        chances = (counts + self._smoothing) / self._denominators
        terms: Floats = np.log(chances / (1 - chances) if self._form == "bernoulli" else chances)
        if self._form == "multinomial":
            terms *= uses[:, None]
        terms[~counts.any(axis=1)] = 0
        if len(self._ignored):
            terms[np.isin(keys, self._ignored)] = 0
        return terms

    def _ignored_words(self, settings: BayesSettings) -> Keys:
        """The known words of the stop list, and the most frequent ones."""
        vocabulary = self._classes.vocabulary
        ignored = word_keys(settings.stop_words)
        ignored = ignored[vocabulary.lookup(ignored).any(axis=1)]
        if settings.drop_most_frequent:
            keys, counts = vocabulary.words()
            by_use = (-counts[:, SPAM_USES] - counts[:, HAM_USES]).argsort(kind="stable")
            ignored = np.append(ignored, keys[by_use[: settings.drop_most_frequent]])
        return np.unique(ignored)


class BayesScorer:
    """Spam against ham."""

    def __init__(self, form: Form, settings: BayesSettings) -> None:
        self._form, self._settings = form, settings
        self._prepared: dict[Layer, NaiveBayes] = {}

    def __call__(self, layer: Layer, bags: Bags) -> Scores:
        if (model := self._prepared.get(layer)) is None:
            columns = [SPAM_USES, HAM_USES] if self._form == "multinomial" else [SPAM, HAM]
            lessons = np.array([layer.spam, layer.ham])
            classes = Classes(
                lessons, layer.totals[columns], lambda keys: layer.lookup(keys)[:, columns], layer
            )
            model = NaiveBayes(self._form, classes, self._settings)
            self._prepared = {**dict(list(self._prepared.items())[-3:]), layer: model}
        terms = model.terms(bags.keys, bags.uses)
        weights, start = terms[:, 0] - terms[:, 1], float(model.start[0] - model.start[1])
        return Scores(probability(np.add.reduceat(weights, bags.bounds[:-1]) + start), weights, start)

"""Naive Bayes over any number of classes, in its multinomial, binary and Bernoulli forms."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from mailguard.config.filter import BayesSettings
from mailguard.message.features.passages import BODY
from mailguard.message.features.tokens import Bags, Indexes, Keys, Scan
from mailguard.message.features.unicode import plain_text
from mailguard.scoring.census import Census
from mailguard.scoring.layer import Layer
from mailguard.scoring.scores import Floats, Scores, probability
from mailguard.scoring.table import HAM, HAM_USES, SPAM, SPAM_USES

Form = Literal["multinomial", "binary", "bernoulli"]
Integers = NDArray[np.integer]

NO_KEYS: Keys = np.empty(0, np.uint64)


@dataclass(frozen=True)
class Classes:
    """The counts that one form needs: uses of each word for the multinomial, else lessons that hold it."""

    lessons: Integers
    totals: Integers
    counts: Callable[[Keys], Integers]
    """A row for each key and a column for each class."""
    vocabulary_size: int
    histograms: Sequence[Integers] = ()
    """For Bernoulli: in each class, how many words have a count of 0, of 1, and so on."""


class NaiveBayes:
    def __init__(
        self,
        form: Form,
        classes: Classes,
        balanced: bool = False,
        ignored: Keys = NO_KEYS,
        smoothing: float | Floats = 1.0,
    ) -> None:
        """The `ignored` words, which must be distinct, are treated as if no text had ever held them."""
        self._form, self._classes, self._smoothing, self._ignored = form, classes, smoothing, ignored
        ignored_counts = classes.counts(ignored)
        ignored_counts = ignored_counts[ignored_counts.any(axis=1)]
        shares = np.ones(len(classes.lessons)) if balanced else np.maximum(classes.lessons, 1)
        self.start: Floats = np.log(shares / shares.sum())
        """Each class's log-probability for a message with no known word."""
        if form == "bernoulli":
            self._denominators: Floats = classes.lessons + 2.0 * smoothing
            smoothings = np.broadcast_to(smoothing, len(shares))
            for at, histogram in enumerate(classes.histograms):
                counts = histogram.nonzero()[0]
                absences = np.log1p(-(counts + smoothings[at]) / self._denominators[at])
                self.start[at] += (histogram[counts] * absences).sum()
            self.start -= np.log1p(-(ignored_counts + smoothing) / self._denominators).sum(axis=0)
        else:
            words = max(classes.vocabulary_size - len(ignored_counts), 1)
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


class BayesScorer:
    """Spam against ham."""

    def __init__(self, form: Form, settings: BayesSettings) -> None:
        self._form, self._settings = form, settings
        self._stop_keys = _stop_keys(settings.stop_words)
        self._prepared: dict[Layer, NaiveBayes] = {}

    def __call__(self, layer: Layer, bags: Bags) -> Scores:
        if (model := self._prepared.get(layer)) is None:
            needs_census = self._form == "bernoulli" or self._settings.drop_most_frequent
            model = self._model(layer, self.take_census(layer) if needs_census else None)
            self._prepared = {**dict(list(self._prepared.items())[-3:]), layer: model}
        return _scores(model, bags)

    def take_census(self, layer: Layer) -> Census:
        return Census(layer, self._settings.drop_most_frequent)

    def score_with(self, census: Census, layer: Layer, bags: Bags) -> Scores:
        """For a layer that changes with each message, and whose census the caller keeps up to date."""
        return _scores(self._model(layer, census), bags)

    def _model(self, layer: Layer, census: Census | None) -> NaiveBayes:
        columns = [SPAM_USES, HAM_USES] if self._form == "multinomial" else [SPAM, HAM]
        vocabulary = census or layer
        classes = Classes(
            np.array([layer.spam, layer.ham]),
            vocabulary.totals[columns],
            lambda keys: layer.lookup(keys)[:, columns],
            vocabulary.size,
            census.histograms if census else (),
        )
        ignored = np.union1d(self._stop_keys, census.most_frequent) if census else self._stop_keys
        return NaiveBayes(self._form, classes, self._settings.priors == "balanced", ignored)


def _scores(model: NaiveBayes, bags: Bags) -> Scores:
    terms = model.terms(bags.keys, bags.uses)
    weights, start = terms[:, 0] - terms[:, 1], float(model.start[0] - model.start[1])
    return Scores(probability(np.add.reduceat(weights, bags.bounds[:-1]), start), weights, start)


def _stop_keys(words: Sequence[str]) -> Keys:
    """The tokens that each word makes in a body: as given, in lower case, capitalised and in capitals."""
    texts = [b""] + [
        plain_text(spelling.encode(errors="replace"))
        for word in words
        for spelling in (word, word.capitalize(), word.upper())
    ]
    bags = Scan([[(BODY, text)] for text in texts]).bags()
    # Even the empty text has a token, for its place.
    return np.setdiff1d(bags.keys, bags.keys[: bags.bounds[1]])

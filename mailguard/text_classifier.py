"""Naive Bayes for plain texts under any labels, in memory."""

import string
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable
from typing import Generic, Literal, TypeVar, get_args

import numpy as np

from mailguard.message.features.passages import BODY
from mailguard.message.features.tokens import Keys, Scan
from mailguard.message.features.unicode import plain_text
from mailguard.scoring.bayes import Classes, Form, Integers, NaiveBayes
from mailguard.scoring.census import most_used

Label = TypeVar("Label", bound=Hashable)

_WITHOUT_PUNCTUATION = bytes.maketrans(string.punctuation.encode(), b" " * len(string.punctuation))


class TextClassifier(Generic[Label]):
    """Learns from labelled texts, and names the likeliest label of a new one."""

    def __init__(
        self,
        form: Form = "multinomial",
        *,
        priors: Literal["observed", "balanced"] = "observed",
        stop_words: Iterable[str] = (),
        drop_most_frequent: int = 0,
        smoothing: float = 1.0,
    ) -> None:
        if form not in get_args(Form):
            raise ValueError(f"form must be one of {', '.join(get_args(Form))}, not {form!r}")
        if priors not in ("observed", "balanced"):
            raise ValueError(f"priors must be observed or balanced, not {priors!r}")
        if isinstance(stop_words, str):
            raise TypeError("stop_words must be a list of words, not one string")
        if drop_most_frequent < 0:
            raise ValueError("drop_most_frequent must not be negative")
        if not 0 < smoothing < float("inf"):
            raise ValueError("smoothing must be a number above 0")
        self._form, self._balanced, self._smoothing = form, priors == "balanced", smoothing
        self._stop_keys, self._drop = _words(" ".join(stop_words)), drop_most_frequent
        self._texts: Counter[Label] = Counter()
        self._counts: defaultdict[Label, Counter[int]] = defaultdict(Counter)
        self._uses: Counter[int] = Counter()
        self._model: NaiveBayes | None = None

    @property
    def labels(self) -> list[Label]:
        """In the order in which they were first trained."""
        return list(self._texts)

    def train(self, text: str, label: Label) -> None:
        words = _words(text).tolist()
        self._texts[label] += 1
        self._counts[label].update(words if self._form == "multinomial" else set(words))
        self._uses.update(words)
        self._model = None

    def classify(self, text: str) -> Label:
        """The likeliest label. A tie goes to the one that was trained first."""
        chances = self.probabilities(text)
        return max(chances, key=chances.__getitem__)

    def probabilities(self, text: str) -> dict[Label, float]:
        """Each label's probability. They sum to 1."""
        if not self._texts:
            raise ValueError("nothing has been trained yet")
        model = self._model = self._model or self._fit()
        logs = model.start + model.terms(*np.unique(_words(text), return_counts=True)).sum(axis=0)
        chances = np.exp(logs - logs.max())
        return dict(zip(self._texts, (chances / chances.sum()).tolist(), strict=True))

    def __getstate__(self) -> dict[str, object]:
        return {**vars(self), "_model": None}

    def _fit(self) -> NaiveBayes:
        by_label = [self._counts[label] for label in self._texts]
        size = len(self._uses)

        def counts(keys: Keys) -> Integers:
            wanted = keys.tolist()
            return np.array([[known.get(key, 0) for key in wanted] for known in by_label], np.int64).T

        histograms = [np.bincount(np.fromiter(known.values(), int), minlength=1) for known in by_label]
        for histogram, known in zip(histograms, by_label, strict=True):
            histogram[0] = size - len(known)
        totals = np.array([known.total() for known in by_label])
        classes = Classes(np.array(list(self._texts.values())), totals, counts, size, histograms)
        keys, uses = np.fromiter(self._uses, np.uint64), np.fromiter(self._uses.values(), int)
        ignored = np.union1d(self._stop_keys, keys[most_used(keys, uses, self._drop)])
        return NaiveBayes(self._form, classes, self._balanced, ignored, self._smoothing)


def _words(text: str) -> Keys:
    if not isinstance(text, str):
        raise TypeError(f"expected a str, not {type(text).__name__}")
    plain = plain_text(text.casefold().encode(errors="replace"))
    return Scan([[(BODY, plain.translate(_WITHOUT_PUNCTUATION))]]).word_keys

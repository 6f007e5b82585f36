"""Fits the blend: a logistic regression for each of its questions, on the trials of `sites.py`."""

from collections.abc import Callable, Iterable, Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from mailguard.core.codes import SIGNALS
from mailguard.scoring.blend import SPAM, STARTER, YOUNG_STARTER, Blend, Weights
from mailguard.scoring.starter import StarterWords
from mailguard.scoring.views import readings
from starter.sites import Trial
from starter.sources import Sample

SITE = ("base", "youth", "more_spam", "more_ham", "whole", "opening", "particular")
FAMILIAR = (
    *("base", "spam_lessons", "uncommon_corrections"),
    *("strongest_beside_everyday", "opening_beside_everyday", "text_beside_everyday"),
)
PADDED = ("base", "whole", "opening", "window", "only_in_ham")
OUTRANKED = ("likeness_to_ham",)
_ONLY_IF_PADDED = ("window", "starters_window")
_VIEWS = tuple(
    dict.fromkeys((*SITE, *FAMILIAR, *PADDED, *OUTRANKED, "starters_words", "starters_window", "in_spam"))
)

STARTER_MARKS, LESSONS_MARK_EVERYDAY, PADDING_MARKS, PADDING_MARKS_EVERYDAY = 0.003, 0.012, 0.001, 0.005
"""The shares of good mail that those answers may mark, which set where they start."""
SPAM_HELD_BACK = 0.02
"""Without the starter: the share of a site's own spam that may be taken for unfamiliar."""
_MIN_LESSONS = 25
_RIDGE, _SIGNAL_RIDGE = 0.3, 2.0
_LEFT_TO_THE_WORDS = 0.1

Column = NDArray[np.float64]
Mask = NDArray[np.bool]


class Table:
    """A row for each trial, with a column for each view and signal."""

    def __init__(self, trials: Iterable[Trial], words_for: Callable[[Sample], StarterWords]) -> None:
        rows, about = [], []
        for site, weight, role, layer, sample in trials:
            [reading] = readings(layer, sample.bag, words_for(sample))
            is_long = reading.may_be_padded()
            views = [
                getattr(reading, name).value if is_long or name not in _ONLY_IF_PADDED else 0
                for name in _VIEWS
            ]
            rows.append(views + [name in sample.signals for name in SIGNALS])
            is_everyday = not sample.is_spam and (bool(sample.kind) or sample.stream == "written")
            kind = f"{site} {role} {sample.stream} {sample.is_spam} {is_everyday}"
            about.append(
                (
                    site,
                    weight,
                    role,
                    sample.is_spam,
                    is_everyday,
                    is_long,
                    reading.lessons,
                    kind,
                    sample.stream,
                )
            )
        self.columns: dict[str, Column] = dict(zip((*_VIEWS, *SIGNALS), np.array(rows, float).T, strict=True))
        (
            self.site,
            weight,
            self.role,
            self.is_spam,
            self.is_everyday,
            self.is_long,
            lessons,
            kind,
            self.stream,
        ) = map(np.array, zip(*about, strict=True))
        self.is_taught = lessons >= _MIN_LESSONS
        _, kinds, sizes = np.unique(kind, return_inverse=True, return_counts=True)
        self.weight = weight / np.maximum(sizes[kinds], 60)
        # Another site's own mail, and the spam of twenty years ago, are seldom met.
        is_usual = (
            (self.role != "foreign")
            | self.is_everyday
            | (self.is_spam & np.isin(self.stream, ("nvdimm", "driverdev")))
        )
        self.weight *= np.where(is_usual, 1, 0.12)
        self.weight /= self.weight.mean()

    def answers(self, weights: Weights) -> Column:
        return sum(
            (weight * self.columns[name] for name, weight in weights.items()), np.zeros(len(self.weight))
        )

    def fit(self, names: Sequence[str], rows: Mask, offset: Column | None = None) -> Weights:
        """By Newton's method."""
        inputs = np.stack([self.columns[name][rows] for name in names], axis=1)
        ridge = np.array([_SIGNAL_RIDGE if name in SIGNALS else _RIDGE for name in names])
        labels, weights, fitted = self.is_spam[rows], self.weight[rows], np.zeros(len(names))
        for _ in range(40):
            scores = expit(inputs @ fitted + (0 if offset is None else offset[rows]))
            slope = inputs.T @ (weights * (scores - labels)) + ridge * fitted
            curve = (inputs.T * (weights * scores * (1 - scores))) @ inputs + np.diag(ridge)
            step = np.linalg.solve(curve, slope)
            fitted -= step / max(1, np.abs(step).max() / 3)
        return {name: round(weight, 3) for name, weight in zip(names, fitted.tolist(), strict=True)}

    def marking(self, weights: Weights, rows: Mask, share: float) -> float:
        """The answer that only this share of these rows passes."""
        answers = self.answers(weights)[rows]
        return float(np.quantile(answers, 1 - share, weights=self.weight[rows], method="inverted_cdf"))


def fit_blend(table: Table, with_starter: bool) -> Blend:
    is_own, is_ham = table.role == "own", ~table.is_spam & (table.role != "corrected")
    starter, signals, outranked = _fit_starter(table) if with_starter else ({}, {}, {})

    site = table.fit((*SITE, STARTER, YOUNG_STARTER) if with_starter else SITE, is_own)
    looks_like_spam = table.is_taught & (table.answers(site) > 1.5)
    is_spam_or_unfamiliar = looks_like_spam & np.where(is_own, table.is_spam, is_ham)
    is_replayed = np.char.endswith(table.site, "replayed")
    familiar = table.fit(
        (*FAMILIAR, "starters_words" if with_starter else "in_spam"), is_spam_or_unfamiliar & ~is_replayed
    )

    if with_starter:
        at_risk = looks_like_spam & table.is_everyday & (table.role == "foreign")
        cutoff = table.marking(familiar, at_risk, LESSONS_MARK_EVERYDAY)
    else:
        # With no knowledge of everyday mail, sparing it would cost a third of the spam.
        cutoff = table.marking(familiar, is_spam_or_unfamiliar & is_own, 1 - SPAM_HELD_BACK)
    familiar = _spam_from(familiar, cutoff)

    may_be_padded = table.is_taught & table.is_long & (table.answers(site) < SPAM)
    names = (*PADDED, "starters_window", STARTER) if with_starter else PADDED
    padded = table.fit(names, may_be_padded & (is_ham | (table.role == "padded")))
    cutoff = max(
        table.marking(padded, may_be_padded & is_ham & is_own, PADDING_MARKS),
        table.marking(padded, may_be_padded & table.is_everyday, PADDING_MARKS_EVERYDAY),
    )
    return Blend(site, familiar, _spam_from(padded, cutoff), starter, signals, outranked)


def _fit_starter(table: Table) -> tuple[Weights, Weights, Weights]:
    is_untaught = table.site == ""
    weights = table.fit(("base", "starters_words", *SIGNALS), is_untaught)
    # A signal is a sign of spam or of nothing. Otherwise a spammer could add one to his advantage.
    weights = table.fit([name for name in weights if weights[name] > 0 or name not in SIGNALS], is_untaught)
    weights = _spam_from(weights, table.marking(weights, is_untaught & ~table.is_spam, STARTER_MARKS))
    # One signal is never enough: the words, or another signal, must lean the same way.
    most = round(SPAM - weights["base"] - _LEFT_TO_THE_WORDS, 3)
    weights |= {name: min(weights[name], most) for name in SIGNALS if name in weights}
    table.columns[STARTER] = answers = table.answers(weights)
    table.columns[YOUNG_STARTER] = answers * table.columns["youth"]
    is_marked = (answers >= SPAM) & (
        (table.role == "corrected") | (table.is_spam & (table.role == "foreign"))
    )
    outranked = table.fit(OUTRANKED, is_marked, answers - SPAM)
    signals = {name: weights.pop(name) for name in SIGNALS if name in weights}
    return weights, signals, outranked


def _spam_from(weights: Weights, cutoff: float) -> Weights:
    return weights | {"base": round(weights["base"] + SPAM - cutoff, 3)}

"""What the lessons nearest in meaning say of a message. Nothing is fitted, so there is nothing to unlearn."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mailguard.core.verdict import RuleCode
from mailguard.scoring.opinion import Opinion, Term
from mailguard.scoring.scores import log_odds_of

NEAREST = 8
LOG_ODDS_PER_COSINE = 12.0
CROWDING = 0.04
"""How much nearer a class's nearest lessons are by chance alone, when it has e times as many."""
ENOUGH_LESSONS = 25
DOUBTFUL_LOG_ODDS = 6.0
LEAN_TO_HAM = 0.5
"""Good mail that looks like spam to the words often does so by meaning too, and would be counted twice."""


class Neighbour(NamedTuple):
    cosine: float
    subject: str


class Nearest(NamedTuple):
    """Among the lessons of one class."""

    neighbours: list[Neighbour]
    lessons: int

    def joined(self, other: "Nearest") -> "Nearest":
        neighbours = sorted(self.neighbours + other.neighbours, reverse=True)[:NEAREST]
        return Nearest(neighbours, self.lessons + other.lessons)

    @property
    def closeness(self) -> float:
        mean = sum(neighbour.cosine for neighbour in self.neighbours) / len(self.neighbours)
        return mean - CROWDING * math.log(self.lessons)


class Points(NamedTuple):
    """The embeddings of one class, a row for each."""

    vectors: NDArray[np.float32]
    """They are small whole numbers, so their products are exact, in whatever order they are added."""
    lengths: NDArray[np.float64]
    subjects: Sequence[str]

    @classmethod
    def of(cls, vectors: Sequence[bytes], subjects: Sequence[str], dimensions: int) -> "Points":
        rows = np.frombuffer(b"".join(vectors), np.int8).reshape(-1, dimensions).astype(np.float32)
        return cls(rows, np.sqrt(np.einsum("ij,ij->i", rows, rows).clip(1), dtype=float), subjects)

    def nearest(self, vector: bytes) -> Nearest:
        [row], [length], _ = Points.of([vector], (), len(vector))
        # A lesson that the model could not read is all zeros, and has the least length.
        legible = np.flatnonzero(self.lengths > 1)
        cosines = (self.vectors @ row / (self.lengths * length))[legible]
        chosen = (-cosines).argpartition(NEAREST)[:NEAREST] if len(cosines) > NEAREST else range(len(cosines))
        neighbours = [
            Neighbour(float(cosines[at]), self.subjects[legible[at]] if self.subjects else "")
            for at in chosen
        ]
        return Nearest(sorted(neighbours, reverse=True), len(cosines))


def is_doubtful(opinion: Opinion) -> bool:
    """A message that is all but a lesson is not, so a correction always mends the one that it was made on."""
    if opinion.is_repeat or not (opinion.layer.spam and opinion.layer.ham):
        return False
    return -DOUBTFUL_LOG_ODDS < log_odds_of(opinion.score) < DOUBTFUL_LOG_ODDS


def lessons_wanted(opinion: Opinion) -> tuple[int, int]:
    """Of spam and ham. A model that has seen a handful must not overrule words that have seen many."""
    spam, ham = (
        min(math.ceil(lessons / 2), ENOUGH_LESSONS) for lessons in (opinion.layer.spam, opinion.layer.ham)
    )
    return spam, ham


def weight_of(spam: Nearest, ham: Nearest) -> float:
    return LOG_ODDS_PER_COSINE * (spam.closeness - ham.closeness) - LEAN_TO_HAM


def with_meaning(opinion: Opinion, weight: float) -> Opinion:
    """Whatever is strange to the site is nearest to its spam, so that proves nothing of unfamiliar mail."""
    return opinion.plus(Term("meaning", min(weight, 0) if opinion.rule == RuleCode.UNFAMILIAR else weight))

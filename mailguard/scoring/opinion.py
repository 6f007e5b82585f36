"""What a layer makes of one message, whichever scorer it used."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from msgspec import Struct, structs

from mailguard.message.features.tokens import Bags
from mailguard.scoring.layer import Layer
from mailguard.scoring.scores import Floats, Scores, log_odds_of, logistic


class Term(NamedTuple):
    """A part of the log-odds that belongs to no token."""

    name: str
    weight: float


class Opinion(Struct, frozen=True):
    """The start, the weights and the terms add up to the score's log-odds."""

    layer: Layer
    score: float
    start: float
    """The log-odds before any token."""
    weights: Callable[[], Floats]
    """Works out each token's pull in log-odds, which only an explanation needs."""
    doubt: float = 0.0
    """How much of the log-odds may be owed to the message's being unlike the lessons."""
    rule: str = "score"
    terms: tuple[Term, ...] = ()
    is_repeat: bool = False
    """The message is all but one of the lessons."""

    def plus(self, term: Term) -> "Opinion":
        """The one way for other evidence to join the log-odds, so that `explain` shows it."""
        return structs.replace(
            self, score=logistic(log_odds_of(self.score) + term.weight), terms=(*self.terms, term)
        )


Judge = Callable[[Layer, Bags], list[Opinion]]


def opinions_of(scores: Scores, layer: Layer, bags: Bags) -> list[Opinion]:
    return [
        Opinion(layer, score, scores.start, partial(scores.weights.__getitem__, span))
        for score, span in zip(scores.scores.tolist(), bags.spans(), strict=True)
    ]

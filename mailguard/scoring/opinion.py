"""What a layer makes of one message, whichever scorer it used."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import NamedTuple

from msgspec import Struct, structs

from mailguard.core.verdict import RuleCode
from mailguard.message.features.tokens import Bags
from mailguard.scoring.layer import Layer
from mailguard.scoring.scores import Floats, Scores, log_odds_of, logistic


class Term(NamedTuple):
    """A part of the log-odds that belongs to no token."""

    name: str
    weight: float


class Parts(NamedTuple):
    """They add up to a score's log-odds, and are towards spam if positive."""

    start: float
    """Before any token."""
    of_site: Floats
    """Each token's pull by the lessons."""
    of_starter: Floats
    signals: Mapping[str, float] = {}
    """These are the starter's too."""
    terms: tuple[Term, ...] = ()

    @property
    def starters_total(self) -> float:
        return float(self.of_starter.sum()) + sum(self.signals.values())


class Opinion(Struct, frozen=True):
    layer: Layer
    score: float
    work_out_parts: Callable[[], Parts]
    """Only an explanation needs them."""
    rule: str = RuleCode.SCORE
    added: tuple[Term, ...] = ()
    is_repeat: bool = False
    """The message is all but one of the lessons."""
    category: str = ""
    """The starter's, if it is good mail."""

    def parts(self) -> Parts:
        parts = self.work_out_parts()
        return parts._replace(terms=parts.terms + self.added)

    def plus(self, term: Term) -> "Opinion":
        """The one way for other evidence to join the log-odds, so that `explain` shows it."""
        score = logistic(log_odds_of(self.score) + term.weight)
        return structs.replace(self, score=score, added=(*self.added, term))


Judge = Callable[[Layer, Bags, Sequence[Sequence[str]]], list[Opinion]]
"""It is given each message's signals too."""


def opinions_of(scores: Scores, layer: Layer, bags: Bags) -> list[Opinion]:
    def parts(span: slice) -> Parts:
        return Parts(scores.start, scores.weights[span], 0 * scores.weights[span])

    return [
        Opinion(layer, score, partial(parts, span))
        for score, span in zip(scores.scores.tolist(), bags.spans(), strict=True)
    ]

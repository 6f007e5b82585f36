"""The default scorer's opinion: a small model over the views and the signals, which `make starter` fits.

It asks up to four questions. Each answer is a weighted sum in log-odds, and one of them becomes the score.
"""

import math
from collections.abc import Iterator, Sequence
from functools import cache, partial
from typing import NamedTuple

import msgspec
import numpy as np

from mailguard.core.verdict import RuleCode
from mailguard.message.features.tokens import Bags
from mailguard.scoring import corrected
from mailguard.scoring.layer import Layer
from mailguard.scoring.opinion import Opinion, Parts, Term
from mailguard.scoring.scores import Floats, logistic
from mailguard.scoring.starter import FITTED, NO_WORDS, StarterWords, shipped_words
from mailguard.scoring.views import Reading, View, readings

Weights = dict[str, float]
"""By the name of a view. STARTER and YOUNG_STARTER stand for the answer of the starter alone."""
STARTER, YOUNG_STARTER = "starter", "starter_in_youth"

SPAM = math.log(9)
"""The default cutoff. `make starter` sets each answer so that it means spam from here."""
_PAST_SPAM = 0.3
"""A stretch alone makes mail only just spam, so that it is not refused for so little."""
_REPEAT_SHARE = 0.97
"""With this share of its tokens in one class, a message is all but a lesson, whose step has settled the whole
view. Nothing may weaken that view then, so a correction always mends the message that it was made on."""
_STARTERS_VIEWS = ("starters_words", "starters_window")


class Blend(msgspec.Struct, frozen=True):
    site: Weights
    """Is it like the site's spam, or like its ham?"""
    familiar: Weights
    """Is it like the site's spam, or good mail of a kind that the site has not been taught?"""
    padded: Weights
    """Is it spam with good text around it?"""
    starter: Weights = {}
    """Is it spam by general knowledge, with `signals`?"""
    signals: dict[str, float] = {}
    outranked: Weights = {}
    """What the site's ham lessons take off that answer."""


class Fitted(msgspec.Struct, frozen=True):
    with_starter: Blend
    without_starter: Blend


class BlendedJudge:
    def __init__(self, blend: Blend, words: StarterWords, min_lessons: int) -> None:
        self.blend, self.words, self._min_lessons = blend, words, min_lessons

    def __call__(self, layer: Layer, bags: Bags, signals: Sequence[Sequence[str]]) -> list[Opinion]:
        # A stranger can choose what presumed spam says, so that must not stand in the starter's way either.
        is_taught = min(layer.spam - layer.presumed_spam, layer.ham) >= self._min_lessons
        hearings = zip(readings(layer, bags, self.words), signals, strict=True)
        return [Hearing(self.blend, reading, its).opinion(is_taught) for reading, its in hearings]


def shipped_judge(with_starter: bool, min_lessons: int) -> BlendedJudge:
    if with_starter:
        return BlendedJudge(_fitted().with_starter, shipped_words(), min_lessons)
    return BlendedJudge(_fitted().without_starter, NO_WORDS, min_lessons)


@cache
def _fitted() -> Fitted:
    return msgspec.json.decode((FITTED / "blend.json").read_bytes(), type=Fitted)


class _Answer(NamedTuple):
    weights: Weights
    log_odds: float
    rule: RuleCode = RuleCode.SCORE


class _Views(dict[str, View]):
    """By name. Each is worked out once, for all the answers and their explanation."""

    def __init__(self, reading: Reading) -> None:
        self._reading = reading

    def __missing__(self, name: str) -> View:
        view: View = getattr(self._reading, name)
        self[name] = view
        return view


class Hearing:
    """The questions, put to one message."""

    def __init__(self, blend: Blend, reading: Reading, signals: Sequence[str]) -> None:
        self._blend, self._reading, self._signals = blend, reading, signals
        self._views = views = _Views(reading)
        self._of_starter = self._answer(blend.starter) + sum([blend.signals.get(name, 0) for name in signals])
        views[STARTER] = View(self._of_starter)
        views[YOUNG_STARTER] = View(self._of_starter * views["youth"].value)

    def opinion(self, is_taught: bool) -> Opinion:
        of_site = self._answer(self._blend.site)
        if (repeat := self._as_a_lesson(of_site)) and (is_taught or repeat.score < 0.5):
            return repeat
        answer = self._of_lessons(of_site) if is_taught else self._of_few_lessons(of_site)
        if self._of_starter >= SPAM > answer.log_odds:
            alone = {STARTER: 1.0, **self._blend.outranked}
            if (of_starter := self._answer(alone)) >= SPAM:
                answer = _Answer(alone, of_starter, RuleCode.STARTER)
        return self._opinion(answer)

    def _of_few_lessons(self, of_site: float) -> _Answer:
        if not self._reading.lessons:
            return _Answer({STARTER: 1.0}, _under_cutoff(self._of_starter))
        return _Answer(self._blend.site, _under_cutoff(of_site))

    def _of_lessons(self, of_site: float) -> _Answer:
        blend = self._blend
        if of_site < SPAM and self._reading.may_be_padded():
            excess = self._answer(blend.padded) - SPAM
            if excess > 0:
                return _Answer(blend.padded, SPAM + _PAST_SPAM * math.log1p(excess), RuleCode.PADDING)
        answer = _Answer(blend.site, of_site)
        if of_site > 0 and (familiar := self._answer(blend.familiar)) < of_site:
            log_odds = max(familiar, _under_cutoff(of_site))
            is_held_back = log_odds < SPAM <= of_site
            answer = _Answer(
                blend.familiar, log_odds, RuleCode.UNFAMILIAR if is_held_back else RuleCode.SCORE
            )
        if answer.log_odds >= SPAM > of_site - self._starters_share(blend.site) * self._of_starter:
            # The lessons alone would not have marked it.
            return answer._replace(rule=RuleCode.STARTER)
        return answer

    def _as_a_lesson(self, of_site: float) -> Opinion | None:
        """None unless the message is all but a lesson."""
        reading = self._reading
        start = corrected.starting_log_odds(reading.layer.spam, reading.layer.ham)
        alone = start + self._views["whole"].value
        if (reading.in_spam if alone > 0 else reading.in_ham).value < _REPEAT_SHARE:
            return None
        if SPAM < alone < of_site or of_site < alone < 0:
            return self._opinion(_Answer(self._blend.site, of_site), is_repeat=True)
        return self._opinion(_Answer({"base": start, "whole": 1.0}, alone), is_repeat=True)

    def _answer(self, weights: Weights) -> float:
        return sum([weight * self._views[name].value for name, weight in weights.items()])

    def _starters_share(self, weights: Weights) -> float:
        return weights.get(STARTER, 0) + weights.get(YOUNG_STARTER, 0) * self._views["youth"].value

    def _opinion(self, answer: _Answer, is_repeat: bool = False) -> Opinion:
        parts = partial(self._parts, answer.weights, answer.log_odds)
        reading, score = self._reading, logistic(answer.log_odds)
        return Opinion(reading.layer, score, parts, answer.rule, (), is_repeat, reading.category())

    def _parts(self, weights: Weights, log_odds: float) -> Parts:
        share = self._starters_share(weights)
        start, of_site, of_starter = 0.0, *np.zeros((2, self._reading.size), np.float32)
        for name, weight in self._views_in(weights, share):
            view = self._views[name]
            if view.by_token:
                by_token: Floats = of_starter if name in _STARTERS_VIEWS else of_site
                by_token += weight * view.by_token()
            else:
                start += weight * view.value
        signals = {name: share * self._blend.signals.get(name, 0) for name in self._signals if share}
        rest = log_odds - self._answer(weights)
        terms = (Term("kept near the cutoff", rest),) if abs(rest) > 1e-6 else ()
        return Parts(start, of_site, of_starter, signals, terms)

    def _views_in(self, weights: Weights, starters_share: float) -> Iterator[tuple[str, float]]:
        yield from (
            (name, weight) for name, weight in weights.items() if name not in (STARTER, YOUNG_STARTER)
        )
        yield from ((name, weight * starters_share) for name, weight in self._blend.starter.items())


def _under_cutoff(log_odds: float) -> float:
    """The more like spam, the closer under it, so that such mail keeps its order."""
    return SPAM * log_odds / (SPAM + log_odds) if log_odds > 0 else log_odds

"""The views: the ways in which the default scorer looks at one message. `blend.py` weighs them.

All read the same counts, so they add nothing to the store. Most are a sum over tokens, which `explain` can
then list. L, h and c are a token's log-odds, say and correction, as in `corrected.py`.
"""

import math
from collections.abc import Callable
from functools import cached_property

import numpy as np
from msgspec import Struct

from mailguard.message.features.tokens import PAIRED_WORDS, Bags, Keys, pair_keys, place_keys
from mailguard.scoring import corrected, starter
from mailguard.scoring.layer import Layer
from mailguard.scoring.scores import Floats
from mailguard.scoring.starter import StarterWords
from mailguard.scoring.table import CORRECTION, HAM, SPAM

OPENING_WORDS, WINDOW_WORDS = 40, 60
_PADDED_WORDS = 300
EVERYDAY_LESSONS = 5000
"""The starter's everyday mail counts as so many ham lessons, or as many as the site has if that is more."""
_RARELY_EVERYDAY = 0.001
# A token is particular unless more spam lessons hold it than both this share and this number.
_COMMON_SHARE, _COMMON_LESSONS = 0.02, 25
_TRIED_LESSONS = 4
# Added to the divisors, so that a few tokens, or only weak ones, say little.
_SILENT_TOKENS, _SILENT_STRENGTH = 5, 200.0
# The lessons of its rarer class at which a site is half mature, and half out of its youth.
_MATURE_LESSONS, _YOUNG_LESSONS = 170, 20
_MOST_SPAM_FITTED = 2500
"""The blend was fitted on no larger site, so it must not guess at one."""
[_IN_REPLY_TO] = place_keys([b"in-reply-to"])
_SAY, _ODDS, _CORRECTIONS = range(3)


class View(Struct):
    value: float
    by_token: Callable[[], Floats] | None = None
    """Works out the parts of which `value` is the sum, which only an explanation needs."""


class _Batch:
    """What is known of each token of some messages. A NumPy call costs little more for many than for one."""

    def __init__(self, layer: Layer, bags: Bags, words: StarterWords) -> None:
        self.layer, self.keys, self.uses = layer, bags.keys, bags.uses
        self.lessons = min(layer.spam, layer.ham)
        self.imbalance = math.log(corrected.class_ratio(layer.spam, layer.ham))
        self.general = words.lookup(bags.keys).T
        counts = layer.lookup(bags.keys).T.astype(np.float32, order="C")
        self.spam, self.ham, self._corrections = counts[SPAM], counts[HAM], counts[CORRECTION]
        self.rows = self._weighed(*corrected.odds_and_say(self.spam, self.ham, layer.spam, layer.ham))

    @cached_property
    def beside_everyday(self) -> tuple[Floats, Floats, Floats]:
        """With everyday mail among the ham: the rows, L, and L ** 4 for the well tried tokens."""
        added = max(EVERYDAY_LESSONS, self.layer.ham)
        ham = self.general[starter.EVERYDAY] * np.float32(added) + self.ham
        odds, say = corrected.odds_and_say(self.spam, ham, self.layer.spam, self.layer.ham + added)
        strength = np.square(np.square(odds))
        strength *= self.spam + ham >= _TRIED_LESSONS
        return self._weighed(odds, say), odds, strength

    def _weighed(self, odds: Floats, say: Floats) -> Floats:
        """The rows h, h * L and h * c."""
        return np.array((say, odds * say, self._corrections * say))


class Reading:
    """One message, as a layer of lessons and the starter know it. Each public property is a `View`."""

    def __init__(self, batch: _Batch, span: slice, words: Keys) -> None:
        self.layer, self.lessons, self.words = batch.layer, batch.lessons, words
        self.size = span.stop - span.start
        self._batch, self._span = batch, span
        self._keys, self._general, self._rows = batch.keys[span], batch.general[:, span], batch.rows[:, span]
        self._spam, self._ham = batch.spam[span], batch.ham[span]
        # Every sum is a `dot`, as a lone message pays for each further kind of NumPy call.
        self._everywhere = np.empty(self.size, np.float32)
        self._everywhere.fill(1)
        self._general_sums: list[float] = self._general.dot(self._everywhere).tolist()

    def category(self) -> str:
        return starter.category(self._general_sums)

    def may_be_padded(self) -> bool:
        """Not in a thread, as people who discuss spam quote it."""
        return len(self.words) > _PADDED_WORDS and _IN_REPLY_TO not in self._keys

    # The site, whatever the message.

    @property
    def base(self) -> View:
        return View(1.0)

    @property
    def youth(self) -> View:
        return View(_YOUNG_LESSONS / (self.lessons + _YOUNG_LESSONS))

    @property
    def spam_lessons(self) -> View:
        return View(math.log1p(min(self.layer.spam, _MOST_SPAM_FITTED)))

    @property
    def more_spam(self) -> View:
        return View(max(self._batch.imbalance, 0))

    @property
    def more_ham(self) -> View:
        return View(max(-self._batch.imbalance, 0))

    # By the site's lessons.

    @property
    def whole(self) -> View:
        return _corrected(self._rows, self._everywhere)

    @property
    def opening(self) -> View:
        """What a reader sees first, as a message of its own."""
        return _corrected(self._rows, self._in_opening)

    @property
    def window(self) -> View:
        """The stretch that is most like spam, which padding around it does not change."""
        return _corrected(self._rows, self._in_window)

    @property
    def particular(self) -> View:
        """The corrections of the tokens that few spam lessons hold. To a young site, that is all of them."""
        most = np.float32(max(_COMMON_SHARE * self.layer.spam, _COMMON_LESSONS))
        is_particular = (self._spam <= most).astype(np.float32)
        say = float(self._rows[_SAY].dot(is_particular))
        scale = corrected.scales(say)[0] * self.lessons / (self.lessons + _MATURE_LESSONS)
        return _sum_of(self._rows[_CORRECTIONS], is_particular, scale)

    @property
    def only_in_ham(self) -> View:
        """The share of tokens that only ham has used: the site's names and its trade."""
        return View(np.count_nonzero(self._ham[self._spam == 0]) / len(self._keys))

    @property
    def in_spam(self) -> View:
        return View(np.count_nonzero(self._spam) / len(self._keys))

    @property
    def in_ham(self) -> View:
        return View(np.count_nonzero(self._ham) / len(self._keys))

    # By the site's lessons, with the starter's everyday mail among the ham. A site's spam imitates such
    # mail, so without this a real receipt would be spam for the words that it shares with the fakes.

    @property
    def opening_beside_everyday(self) -> View:
        return _corrected(self._batch.beside_everyday[0][:, self._span], self._in_opening)

    @property
    def strongest_beside_everyday(self) -> View:
        """The mean L of the well tried tokens, weighted by L ** 4."""
        _, odds, strength = self._batch.beside_everyday
        odds, strength = odds[self._span], strength[self._span]
        return _sum_of(odds, strength, 1 / (float(strength.dot(self._everywhere)) + _SILENT_STRENGTH))

    @property
    def text_beside_everyday(self) -> View:
        """The mean L of the words and pairs, by the site's spam against everyday mail alone."""
        lessons = self.layer.spam + 10
        smoothing = 0.5 / lessons + _RARELY_EVERYDAY / 2
        odds = np.log((self._spam / lessons + smoothing) / (self._general[starter.EVERYDAY] + smoothing))
        say = 1 + np.abs(odds)
        say *= np.sqrt(say) * self._in_text
        return _sum_of(odds, say, 1 / (float(say.dot(self._everywhere)) + corrected.SILENT_SAY))

    @property
    def uncommon_corrections(self) -> View:
        """The corrections of the words and pairs that everyday mail hardly uses."""
        scale = corrected.scales(float(self._rows[_SAY].dot(self._in_text)))[0]
        return _sum_of(self._rows[_CORRECTIONS], self._is_uncommon, scale)

    @property
    def likeness_to_ham(self) -> View:
        """It nears 1 as the text nears a ham lesson's, and is squared so that chance overlaps say little."""
        shared = np.count_nonzero((self._ham * self._is_uncommon)[self._spam == 0])
        return View((shared / (np.count_nonzero(self._is_uncommon) + _SILENT_TOKENS)) ** 2)

    # By the starter alone.

    @property
    def starters_words(self) -> View:
        pulls, scale = self._general[starter.PULL], 1 / starter.length(self._general_sums[starter.SIZE])
        return View(self._general_sums[starter.PULL] * scale, lambda: pulls * scale)

    @property
    def starters_window(self) -> View:
        scale = 1 / starter.length(float(self._general[starter.SIZE].dot(self._in_window)))
        return _sum_of(self._general[starter.PULL], self._in_window, scale)

    # Which tokens a view hears: 1 for those, and 0 for the rest.

    @cached_property
    def _in_opening(self) -> Floats:
        words = self.words[:OPENING_WORDS]
        return self._among(np.concatenate((words, pair_keys(words))))

    @cached_property
    def _in_text(self) -> Floats:
        return self._among(np.concatenate((self.words, pair_keys(self.words[:PAIRED_WORDS]))))

    @cached_property
    def _is_uncommon(self) -> Floats:
        is_rare: Floats = (self._general[starter.EVERYDAY] < _RARELY_EVERYDAY).astype(np.float32)
        return is_rare * self._in_text

    @cached_property
    def _in_window(self) -> Floats:
        """Of a message with more words than that. A word that is repeated counts once in all."""
        places = self._keys.searchsorted(self.words)
        totals = (self._rows[_ODDS] / self._batch.uses[self._span]).take(places).cumsum()
        start = int((totals[WINDOW_WORDS:] - totals[:-WINDOW_WORDS]).argmax()) + 1
        chosen = np.zeros(len(self._keys), np.float32)
        chosen[places[start : start + WINDOW_WORDS]] = 1
        return chosen

    def _among(self, wanted: Keys) -> Floats:
        """Two words on either side of the end of a part are no pair, and so not among the keys."""
        wanted.sort()  # The search is then twice as quick.
        places = self._keys.searchsorted(wanted)
        chosen = np.zeros(len(self._keys), np.float32)
        chosen[places[self._keys.take(places, mode="clip") == wanted]] = 1
        return chosen


def readings(layer: Layer, bags: Bags, words: StarterWords) -> list[Reading]:
    batch = _Batch(layer, bags, words)
    return [Reading(batch, span, in_order) for span, in_order in zip(bags.spans(), bags.words, strict=True)]


def _corrected(rows: Floats, chosen: Floats) -> View:
    """The log-odds that `corrected.py` gives these tokens, without its starting point."""
    say, odds, corrections = rows.dot(chosen).tolist()
    for_corrections, for_odds = corrected.scales(say)

    def by_token() -> Floats:
        weights: Floats = np.array((0, for_odds, for_corrections), np.float32).dot(rows)
        return weights * chosen

    return View(corrections * for_corrections + odds * for_odds, by_token)


def _sum_of(values: Floats, weights: Floats, scale: float) -> View:
    return View(float(values.dot(weights)) * scale, lambda: values * weights * scale)

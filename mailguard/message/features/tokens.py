"""Cuts passages into tokens, each known by a 64-bit key.

A token is a run of letters and digits, in lower case and marked with its place. A body adds its runs of
punctuation, its Capitalised and UPPER case words, and its first tokens in pairs. No Python string is made for
a token until someone asks how it is spelled: the keys of many messages come from a few array operations.

Stored lessons hold keys, so the arithmetic here is part of the store's format. The same arithmetic is
in plain Python in `tests/support/token_keys.py`: read that first.
"""

import functools
import hashlib
from bisect import bisect_left
from collections.abc import Iterable, Sequence
from itertools import accumulate, chain, pairwise
from operator import itemgetter

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from mailguard.core.memo import Memo
from mailguard.message.features.headers import BODY, IS_EVIDENCE, Passage

MAX_WORD_BYTES = 60
PAIRED_WORDS = 400

Keys = NDArray[np.uint64]
Indexes = NDArray[np.intp]

# Bits, so that a mask can turn marks into blanks.
_BLANK, _LETTER, _MARK = range(3)
_KIND = bytes(
    _LETTER if code > 127 or chr(code).isalnum() else _MARK if 32 < code < 127 else _BLANK
    for code in range(256)
)
_BASE = 0x9FB21C651E98DF25
# As arrays of the right type, these cost NumPy half as much in each operation as plain numbers.
_PAIRER, _SCRAMBLER, _HALF = (np.array(n, np.uint64) for n in (_BASE, 0x9E3779B97F4A7C15, 32))
_LONGEST = np.array(MAX_WORD_BYTES)
_PLACE, _TEXT = itemgetter(0), itemgetter(1)
_IS_UPPER = np.array([bytes([code]).isupper() for code in range(256)])
_IS_LOWER = np.array([bytes([code]).islower() for code in range(256)], np.uint64)


class Bags(Struct):
    """The distinct tokens of some messages, end to end. Message i has bounds[i] to bounds[i + 1]."""

    keys: Keys
    uses: Indexes
    bounds: Indexes
    words: list[Keys] = []
    """For each message, the keys of its subject's and its text's words, in reading order."""

    def __len__(self) -> int:
        return len(self.bounds) - 1

    def spans(self) -> list[slice]:
        return [slice(start, end) for start, end in pairwise(self.bounds.tolist())]

    def only(self, span: slice) -> "Bags":
        bounds, number = np.array([0, span.stop - span.start]), self.bounds.searchsorted(span.start)
        return Bags(self.keys[span], self.uses[span], bounds, self.words[number : number + 1])


class Scan:
    """The tokens of one or more messages, each given as its passages. At least one must be evidence.

    `every_place` also takes the places that are no evidence, to find the tokens that older features made.
    """

    def __init__(self, messages: Sequence[Sequence[Passage]], every_place: bool = False) -> None:
        if not every_place:
            messages = [[passage for passage in message if IS_EVIDENCE[passage[0]]] for message in messages]
        passages = list(chain.from_iterable(messages))
        self._places, texts = list(map(_PLACE, passages)), list(map(_TEXT, passages))
        self._first_passage = list(accumulate(map(len, messages), initial=0))
        self._place_keys = place_keys(self._places)
        text = b" ".join((b"", *texts, b""))
        self._lower = text.lower()
        offsets = list(accumulate([len(piece) + 1 for piece in texts], initial=0))
        self._bodies = [at for at, place in enumerate(self._places) if place == BODY]
        self._starts, self._ends = _word_spans(text, [offsets[at : at + 2] for at in self._bodies])
        self._first_word = self._starts.searchsorted(offsets)

        self._word_keys = _hash_spans(self._lower, self._starts, self._ends)
        self._word_keys += self._place_keys.repeat(self._first_word[1:] - self._first_word[:-1])
        _scramble(self._word_keys)

        # These are made for every place, which takes fewer steps. `bags` takes only a body's.
        self._pair_keys = pair_keys(self._word_keys)
        codes = np.frombuffer(text, np.uint8)
        self._cased_words = _IS_UPPER.take(codes[1:].take(self._starts)).nonzero()[0]
        self._is_capitalised = _IS_LOWER.take(codes[2:].take(self._starts.take(self._cased_words)))
        self._cased_keys = self._word_keys.take(self._cased_words)
        self._cased_keys ^= _SCRAMBLER
        self._cased_keys += self._is_capitalised

    def bags(self) -> Bags:
        first_word = self._first_word.tolist()
        first_cased = self._cased_words.searchsorted(self._first_word).tolist()
        pieces: list[Keys] = []
        bounds, words = [0], []
        for first, after in pairwise(self._first_passage):
            own = [self._place_keys[first:after], self._word_keys[first_word[first] : first_word[after]]]
            in_bodies = [self._word_keys[:0]]
            for body in self._bodies[bisect_left(self._bodies, first) : bisect_left(self._bodies, after)]:
                start, end = first_word[body : body + 2]
                in_bodies.append(self._word_keys[start:end])
                own.append(self._cased_keys[first_cased[body] : first_cased[body + 1]])
                own.append(self._pair_keys[start : max(start, min(end, start + PAIRED_WORDS) - 1)])
            pieces += own
            bounds.append(bounds[-1] + sum(map(len, own)))
            words.append(np.concatenate(in_bodies))
        keys = np.concatenate(pieces)
        for start, end in pairwise(bounds):
            keys[start:end].sort()
        is_first = np.empty(len(keys) + 1, bool)
        np.not_equal(keys[1:], keys[:-1], out=is_first[1:-1])
        for start in bounds:
            is_first[start] = True
        firsts = is_first.nonzero()[0]
        distinct = firsts[:-1]
        return Bags(keys.take(distinct), firsts[1:] - distinct, firsts.searchsorted(bounds), words)

    @property
    def word_keys(self) -> Keys:
        """The key of each word as it comes, in lower case, without pairs."""
        return self._word_keys

    def spell(self, keys: Keys) -> list[str]:
        """The text of these tokens, all of which must be in the scan."""
        everything = np.concatenate((self._word_keys, self._cased_keys, self._pair_keys, self._place_keys))
        may_be_wanted = np.zeros(1 << 16, bool)
        may_be_wanted[keys.astype(np.uint16)] = True
        candidates = may_be_wanted.take(everything.astype(np.uint16)).nonzero()[0]
        candidates = candidates[everything[candidates].argsort()]
        found = candidates[everything[candidates].searchsorted(keys)]

        prefixes = [b"" if place == BODY else place + b":" for place in self._places]
        spelled = np.empty(len(keys), object)
        kind_starts = accumulate(map(len, (self._word_keys, self._cased_keys, self._pair_keys)), initial=0)
        words, cased, pairs, places = pairwise((*kind_starts, len(everything)))

        def of_kind(span: tuple[int, int]) -> tuple[Indexes, Indexes]:
            chosen = ((found >= span[0]) & (found < span[1])).nonzero()[0]
            return chosen, found[chosen] - span[0]

        def cut(words: Indexes) -> list[bytes]:
            spans = zip(self._starts[words].tolist(), self._ends[words].tolist(), strict=True)
            return [self._lower[start + 1 : end + 1] for start, end in spans]

        chosen, at = of_kind(words)
        passages = (self._first_word.searchsorted(at, "right") - 1).tolist()
        spelled[chosen] = _texts([prefixes[p] + word for p, word in zip(passages, cut(at), strict=True)])
        chosen, at = of_kind(cased)
        forms = zip(cut(self._cased_words[at]), self._is_capitalised[at].tolist(), strict=True)
        spelled[chosen] = _texts([word.capitalize() if initial else word.upper() for word, initial in forms])
        chosen, at = of_kind(pairs)
        halves = zip(cut(at), cut(at + 1), strict=True)
        spelled[chosen] = _texts(list(map(b" ".join, halves)))
        chosen, at = of_kind(places)
        spelled[chosen] = _texts([self._places[p] + b":" for p in at.tolist()])
        return list(spelled)

    def spellings(self) -> dict[int, str]:
        """Every token by its key: the words in reading order, then the other kinds."""
        keys = np.concatenate((self._word_keys, self._cased_keys, self._pair_keys, self._place_keys))
        keys = keys[np.isin(keys, self.bags().keys)]
        return dict(zip(keys.tolist(), self.spell(keys), strict=True))


def pair_keys(words: Keys) -> Keys:
    """The key that each two neighbours among these words have as a pair."""
    return words[:-1] * _PAIRER + words[1:]


def place_keys(places: Sequence[bytes]) -> Keys:
    """The tokens that stand for the presence of these places."""
    return np.frombuffer(b"".join(map(_PLACE_KEYS.__getitem__, places)), "<u8")


def moved_keys(keys: Keys, old_place: bytes, new_place: bytes) -> Keys:
    """The keys that these words of one place have in another. Other tokens come out as keys of nothing."""
    moved = keys ^ (keys >> _HALF)
    moved *= np.uint64(pow(int(_SCRAMBLER), -1, 1 << 64))
    moved ^= moved >> _HALF
    moved += place_keys([new_place]) - place_keys([old_place])
    _scramble(moved)
    return moved


def _texts(words: list[bytes]) -> list[str]:
    return b"\n".join(words).decode(errors="replace").split("\n") if words else []


def _word_spans(text: bytes, bodies: Iterable[Sequence[int]]) -> tuple[Indexes, Indexes]:
    """The offsets are one short of the words: each start is of the byte before, each end of the last one."""
    # Outside the body, punctuation is syntax and tells nothing.
    kinds = np.empty(len(text), np.uint8)
    kinds.fill(_LETTER)
    for start, end in bodies:
        kinds[start + 1 : end] = _LETTER | _MARK
    kinds &= np.frombuffer(text.translate(_KIND), np.uint8)
    edges = (kinds[1:] != kinds[:-1]).nonzero()[0]
    starts, ends = edges[:-1], edges[1:]
    words = (kinds.take(ends).astype(bool) & (ends - starts <= _LONGEST)).nonzero()[0]
    return starts.take(words), ends.take(words)


def _hash_spans(text: bytes, starts: Indexes, ends: Indexes) -> Keys:
    """Each span's bytes as a polynomial in _BASE, from one running sum over the whole text."""
    powers, inverse_powers = _powers(len(text).bit_length())
    sums = np.frombuffer(text, np.uint8).astype(np.uint64)
    sums *= powers[: len(text)]
    np.add.accumulate(sums, out=sums)
    hashes: Keys = sums.take(ends)
    hashes -= sums.take(starts)
    hashes *= inverse_powers[1:].take(starts)
    return hashes


@functools.cache
def _powers(bits: int) -> tuple[Keys, Keys]:
    powers, inverses = (np.full(1 << bits, pow(_BASE, sign, 1 << 64), np.uint64) for sign in (1, -1))
    return powers.cumprod(out=powers), inverses.cumprod(out=inverses)


def _scramble(keys: Keys) -> None:
    """One-to-one, so it joins no two keys. It keeps a pair's key from being a plain sum of its letters."""
    keys ^= keys >> _HALF
    keys *= _SCRAMBLER
    keys ^= keys >> _HALF


_PLACE_KEYS = Memo(lambda place: hashlib.blake2b(place, digest_size=8).digest())

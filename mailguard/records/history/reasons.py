"""A verdict's evidence, put back on the words that it came from."""

import re
from collections import defaultdict
from typing import NamedTuple

import msgspec
import numpy as np

from mailguard.message.features.excerpts import CUT
from mailguard.message.features.headers import BODY, IS_EVIDENCE, Passage
from mailguard.message.features.tokens import Scan
from mailguard.message.features.unicode import UNSPACED
from mailguard.records.history.disclosure import NAMES_RECIPIENTS
from mailguard.records.history.entry import unpack_weights

# How the tokenizer cuts text: runs of letters and digits, and runs of punctuation. And our mark of a cut.
_PIECE = re.compile(r"([0-9A-Za-z\x80-\U0010ffff]+|[!-/:-@\[-`{-~]+|\v)")


class Pull(msgspec.Struct, frozen=True):
    """A token, and its weight in log-odds: towards spam if positive."""

    word: str
    weight: float


class Piece(NamedTuple):
    word: str
    weight: float

    @property
    def is_cut(self) -> bool:
        return self.word == CUT.decode()


class Stretch(NamedTuple):
    place: str
    pieces: list[Piece]
    """Together they are the whole text, less its blank lines."""


class Reasons:
    def __init__(self, passages: list[Passage], packed_weights: bytes) -> None:
        self._passages = [passage for passage in passages if IS_EVIDENCE[passage[0]]]
        self._weights: dict[str, float] = {}
        # An older release weighed every place. The weights' checksum tells which it was.
        for every_place in (False, True) if self._passages else ():
            scan = Scan([passages], every_place)
            keys = scan.bags().keys
            if (weights := unpack_weights(packed_weights, keys)) is not None:
                order = (-np.abs(weights)).argsort(kind="stable")[: np.count_nonzero(weights)]
                self._weights = dict(zip(scan.spell(keys[order]), weights[order].tolist(), strict=True))
                self._passages = passages if every_place else self._passages
                break

    def without_recipients(self) -> "Reasons":
        """Leaves out the headers that name them, such as To and Cc."""
        places = {place.decode(errors="replace") for place, _ in self._passages}
        hidden = tuple(f"{place}:" for place in places if NAMES_RECIPIENTS.match(place))
        rest = Reasons([], b"")
        rest._passages = [
            passage for passage in self._passages if passage[0].decode(errors="replace") + ":" not in hidden
        ]
        rest._weights = {
            token: weight for token, weight in self._weights.items() if not token.startswith(hidden)
        }
        return rest

    def clues(self, most: int) -> list[Pull]:
        """Strongest first."""
        return [Pull(word, weight) for word, weight in list(self._weights.items())[:most]]

    def stretches(self) -> list[Stretch]:
        """Each word has its own weight, that of its capitalised forms, and half that of its pairs."""
        words: defaultdict[str, float] = defaultdict(float)
        for token, weight in self._weights.items():
            parts = token.encode().lower().decode().split(" ")
            for part in parts:
                words[part] += weight / len(parts)
        # A message often has the same text twice, as plain text and as HTML.
        distinct = {(place, *text.split()): (place, text) for place, text in self._passages}
        stretches = []
        for place, text in distinct.values():
            name = place.decode(errors="replace")
            prefix = "" if place == BODY else f"{name}:"
            lines = (line.strip(" \t\r") for line in text.decode(errors="replace").strip().split("\n"))
            pieces = filter(None, _PIECE.split("\n".join(filter(None, lines))))
            weighed = [Piece(piece, words[prefix + piece.encode().lower().decode()]) for piece in pieces]
            stretches.append(Stretch(name, _without_overlaps(weighed)))
        return stretches


def _without_overlaps(pieces: list[Piece]) -> list[Piece]:
    """Scripts without spaces are scored as overlapping pairs. Each letter gets half of each pair's weight."""
    is_pair = re.compile(f"{UNSPACED}{{2}}").fullmatch
    joined: list[Piece] = []
    for at, piece in enumerate(pieces):
        if not is_pair(piece.word):
            joined.append(piece)
            continue
        first, second, half = piece.word[0], piece.word[1], piece.weight / 2
        before = pieces[at - 2].word if at > 1 and pieces[at - 1].word == " " else ""
        if is_pair(before) and before[1] == first:
            joined[-2:] = [Piece(first, joined[-2].weight + half)]
        else:
            joined.append(Piece(first, half))
        joined.append(Piece(second, half))
    return joined

"""The reasons for one message's score, worked out only when someone asks."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mailguard.features.tokens import Keys, Scan
from mailguard.scoring.layer import Layer
from mailguard.scoring.scores import Floats
from mailguard.scoring.table import HAM, SPAM


class Clue(NamedTuple):
    word: str
    weight: float
    """Its pull in log-odds, towards spam if positive."""
    spam: int
    ham: int
    """How many lessons of each class hold it."""


@dataclass(slots=True)
class Evidence:
    scan: Scan
    layer: Layer
    keys: Keys
    weights: Floats
    start: float

    def clues(self, most: int | None = None) -> list[Clue]:
        """The tokens that counted, strongest first."""
        order = (-np.abs(self.weights)).argsort(kind="stable")[:most]
        order = order[self.weights[order] != 0]
        keys = self.keys[order]
        counts = self.layer.lookup(keys)
        columns = self.weights[order].tolist(), counts[:, SPAM].tolist(), counts[:, HAM].tolist()
        return list(map(Clue, self.scan.spell(keys), *columns))

"""The reasons for one message's score, worked out only when someone asks."""

from typing import NamedTuple

import numpy as np
from msgspec import Struct

from mailguard.message.features.tokens import Keys, Scan
from mailguard.scoring.opinion import Opinion
from mailguard.scoring.scores import Floats
from mailguard.scoring.table import HAM, SPAM


class Clue(NamedTuple):
    word: str
    weight: float
    """Its pull in log-odds, towards spam if positive."""
    spam: int
    ham: int
    """How many lessons of each class hold it."""
    starter: float
    """The part of its weight that is the starter's."""


class Evidence(Struct):
    scan: Scan
    keys: Keys
    opinion: Opinion

    @property
    def weights(self) -> Floats:
        parts = self.opinion.parts()
        return parts.of_site + parts.of_starter

    def clues(self, most: int | None = None) -> list[Clue]:
        """The tokens that counted, strongest first."""
        parts = self.opinion.parts()
        weights = parts.of_site + parts.of_starter
        order = (-np.abs(weights)).argsort(kind="stable")[:most]
        order = order[weights[order] != 0]
        keys = self.keys[order]
        counts = self.opinion.layer.lookup(keys)
        columns = weights[order].tolist(), counts[:, SPAM].tolist(), counts[:, HAM].tolist()
        return list(map(Clue, self.scan.spell(keys), *columns, parts.of_starter[order].tolist()))

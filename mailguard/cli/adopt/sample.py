"""Chooses what to learn and what to hold back. No I/O."""

import heapq
import statistics
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from mailguard.cli.adopt.reading import Specimen
from mailguard.core.verdict import Label
from mailguard.store.lessons import LABELS

_TIMES_THE_MEDIAN = 3
_TIMES_THE_OTHER_CLASS = 2
_HELD_BACK_ONE_IN = 5
_STRAYS = 50


class Sample(NamedTuple):
    to_learn: list[Specimen]
    held_back: list[Specimen]
    disputed: int
    """Messages that are spam to one person and ham to another. They are in neither list."""


def fair_shares(available: Mapping[str, int], total: int, floor: int) -> dict[str, int]:
    """Equal shares of `total`. What some cannot fill goes to the others, up to a few times the median.

    That limit is never under `floor`, so that a small site can still be trained.
    """
    counts = sorted((count, name) for name, count in available.items() if count)
    shares = dict.fromkeys(available, 0)
    if counts:
        most = max(_TIMES_THE_MEDIAN * statistics.median_low(count for count, _ in counts), floor)
        for place, (count, name) in enumerate(counts):
            shares[name] = min(count, most, total // (len(counts) - place))
            total -= shares[name]
    return shares


def latest_time(times: Iterable[float]) -> float:
    """When the site last had mail in any number. A few strays do not make an old archive look stale."""
    return min(heapq.nlargest(_STRAYS, times), default=0)


def choose(specimens: Sequence[Specimen], messages: int, min_lessons: int) -> Sample:
    copies: defaultdict[bytes, list[Specimen]] = defaultdict(list)
    for specimen in specimens:
        copies[specimen.material.digest].append(specimen)
    pools: dict[Label, defaultdict[str, list[Specimen]]] = {label: defaultdict(list) for label in LABELS}
    disputed = 0
    for same in copies.values():
        # A person's move outranks where a filter left another copy.
        best = [specimen for specimen in same if not specimen.presumed] or same
        if len({specimen.label for specimen in best}) > 1 or _is_a_matter_of_taste(best[0], same):
            disputed += 1
        else:
            pools[best[0].label][best[0].account].append(best[0])

    def taken(label: Label, total: int) -> list[Specimen]:
        pool = pools[label]
        shares = fair_shares({name: len(mail) for name, mail in pool.items()}, total, 2 * min_lessons)
        return [
            specimen
            for name, mail in pool.items()
            for specimen in heapq.nlargest(shares[name], mail, key=_worth)
        ]

    scarcer = min(len(taken(label, messages // 2)) for label in LABELS)
    per_class = min(messages // 2, max(_TIMES_THE_OTHER_CLASS * scarcer, 2 * min_lessons))
    to_learn, later = [], []
    for label in LABELS:
        chosen = sorted(
            taken(label, per_class), key=lambda specimen: (specimen.received, specimen.material.digest)
        )
        split = max(len(chosen) - len(chosen) // _HELD_BACK_ONE_IN, min_lessons)
        to_learn += chosen[:split]
        later += chosen[split:]
    return Sample(to_learn, _unlike(later, to_learn), disputed)


def _is_a_matter_of_taste(chosen: Specimen, copies: list[Specimen]) -> bool:
    """One person's Junk must not teach the site against what a colleague keeps."""
    return chosen.label == "spam" and any(specimen.label == "ham" for specimen in copies)


def _worth(specimen: Specimen) -> tuple[bool, float, bytes]:
    return not specimen.presumed, specimen.received, specimen.material.digest


def _unlike(later: list[Specimen], learned: list[Specimen]) -> list[Specimen]:
    """Copies of what was learned, or of each other, would flatter the measurement."""
    seen, kept = {likeness for specimen in learned for likeness in specimen.likenesses}, []
    for specimen in later:
        if seen.isdisjoint(specimen.likenesses):
            kept.append(specimen)
        seen |= specimen.likenesses
    return kept

"""The snapshot's copy of the reports, arranged so that a message finds its own in a few microseconds."""

import contextlib
import hashlib
import time
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from pathlib import Path

import msgspec
import numpy as np
from numpy.typing import NDArray

from mailguard.campaigns.fingerprint import Fingerprint, as_sketch
from mailguard.campaigns.matching import likeness
from mailguard.campaigns.sketch import QUARTER, Sketch
from mailguard.store.campaigns.reports import REPORT_SECONDS, Report, Reports
from mailguard.store.campaigns.viewpoint import Viewpoint, is_foreign
from mailguard.store.db.database import StoreError
from mailguard.store.snapshot import REPORTS_SUFFIX, LayerFiles, Snapshot
from mailguard.store.table_files import read_sealed, write_sealed
from mailguard.store.words import new_stamp

_LEAST_HITS = 2
_HITS_PER_PROBE = 0.3
_SLOTS_PER_PROBE = 16
_MOST_TRIED, _TRIED_OF_A_REPORTER = 8, 3


class _Probes(msgspec.Struct, dict=True):
    """Sorted hashes, each with the number of its report."""

    keys: bytes
    numbers: bytes

    @classmethod
    def of(cls, packed: Mapping[int, bytes]) -> "_Probes":
        keys = as_sketch(b"".join(packed.values()))
        numbers = np.array(list(packed), "<u4").repeat([len(some) // 4 for some in packed.values()])
        order = keys.argsort()
        return cls(keys[order].tobytes(), numbers[order].tobytes())

    @cached_property
    def _slots(self) -> NDArray[np.bool_]:
        """Whether any probe has these low bits. A glance here saves most phrases a search."""
        keys = as_sketch(self.keys)
        slots = np.zeros(1 << (len(keys) * _SLOTS_PER_PROBE).bit_length(), np.bool_)
        slots[keys & (len(slots) - 1)] = True
        return slots

    def may_have(self, phrases: Sketch) -> NDArray[np.bool_]:
        return self._slots.take(phrases & (len(self._slots) - 1))

    def hits(self, sketch: Sketch) -> Counter[int]:
        keys, found = as_sketch(self.keys), sketch[self.may_have(sketch)]
        found = found[keys.take(keys.searchsorted(found), mode="clip") == found]
        hits: Counter[int] = Counter()
        if len(found):
            numbers, found = as_sketch(self.numbers), np.array(list(set(found.tolist())), "<u4")
            spans = zip(
                keys.searchsorted(found).tolist(), keys.searchsorted(found, "right").tolist(), strict=True
            )
            hits.update(np.concatenate([numbers[start:end] for start, end in spans]).tolist())
        return hits


class _Keys(msgspec.Struct):
    """The part of a fingerprint that the index is built from."""

    probes: bytes
    sketch: bytes


class ReportIndex(msgspec.Struct, dict=True):
    reports: list[Report]
    packed: list[msgspec.Raw]
    needed: list[int]
    """How many of its probes a message must have, to be compared with each report."""
    spam: _Probes
    ham: _Probes
    """A ham lesson's whole sketch, in which the reports' probes are looked for."""

    def __post_init__(self) -> None:
        self._fingerprints: dict[int, Fingerprint] = {}
        self._endings: dict[int, list[Report]] = {}

    @classmethod
    def of(cls, reports: Sequence[Report], packed: Mapping[bytes, bytes | msgspec.Raw]) -> "ReportIndex":
        reports = [report for report in reports if report.digest in packed]
        decode = msgspec.msgpack.Decoder(_Keys).decode
        keys = [decode(packed[report.digest]) for report in reports]
        labels = [report.label for report in reports]
        return cls(
            reports,
            [msgspec.Raw(packed[report.digest]) for report in reports],
            [_hits_needed(some.probes) for some in keys],
            _Probes.of({at: some.probes for at, some in enumerate(keys) if labels[at] == "spam"}),
            _Probes.of({at: some.sketch for at, some in enumerate(keys) if labels[at] == "ham"}),
        )

    def fingerprint(self, number: int) -> Fingerprint:
        if number not in self._fingerprints:
            self._fingerprints[number] = msgspec.msgpack.decode(self.packed[number], type=Fingerprint)
        return self._fingerprints[number]

    def candidates(self, sketch: Sketch, now: float, view: Viewpoint | None = None) -> list[int]:
        """The few spam reports that the message is likeliest a copy of, from as many reporters as can be."""
        if not (hits := self.spam.hits(sketch)):
            return []
        likely = sorted(
            (-count / self.needed[number], number)
            for number, count in hits.items()
            if count >= self.needed[number]
        )
        turns: Counter[tuple[str, bool]] = Counter()
        ranked: list[tuple[bool, bool, int, int]] = []
        for _, number in likely:
            report = view.seen(self.reports[number]) if view else self.reports[number]
            if now - report.time < REPORT_SECONDS:
                turns[reporter := (report.person, report.is_trap)] += 1
                if turns[reporter] <= _TRIED_OF_A_REPORTER:
                    ranked.append((not report.is_administrators, is_foreign(report), len(ranked), number))
        return [number for *_, number in sorted(ranked)[:_MOST_TRIED]]

    def is_near(self, sketch: Sketch) -> bool:
        """Whether a sample of a long text shows enough of a report to be worth reading all of it."""
        return max(self.spam.hits(sketch).values(), default=0) >= _LEAST_HITS

    def endings(self, number: int) -> list[Report]:
        """The ham lessons on copies of a report."""
        if number not in self._endings:
            reported = self.fingerprint(number)
            self._endings[number] = [
                self.reports[ham]
                for ham, count in self.ham.hits(as_sketch(reported.probes)).most_common()
                if count >= self.needed[number] and likeness(reported, self.fingerprint(ham))
            ]
        return self._endings[number]


def _hits_needed(probes: bytes) -> int:
    """A long message's sketch can have only those in the lowest quarter."""
    sure = int(as_sketch(probes).searchsorted(QUARTER))
    return min(max(_LEAST_HITS, round(sure * _HITS_PER_PROBE)), len(probes) // 4)


def publish_reports(reports: Reports, folder: Path, old: LayerFiles | None) -> LayerFiles | None:
    """Write the file if it has changed. Returns the manifest's entry, unless there are no reports of spam."""
    recent = reports.recent(int(time.time()))
    if not (spam := sum(report.label == "spam" for report in recent)):
        return None
    stamp = hashlib.sha256(msgspec.msgpack.encode(recent)).hexdigest()[:16]
    if old and old.stamp == stamp:
        return old
    packed: dict[bytes, bytes | msgspec.Raw] = {}
    with contextlib.suppress(StoreError, OSError):
        if old:
            earlier = _read(folder, old)
            packed |= zip((report.digest for report in earlier.reports), earlier.packed, strict=True)
    packed |= reports.packed([report.digest for report in recent if report.digest not in packed])
    file = new_stamp() + REPORTS_SUFFIX
    size = write_sealed(folder / file, [msgspec.msgpack.encode(ReportIndex.of(recent, packed))])
    return LayerFiles(spam, len(recent) - spam, stamp, {file: size})


def follow_reports(snapshot: Snapshot) -> Callable[[], ReportIndex | None]:
    """Gives the index as of the snapshot's last refresh."""
    last: tuple[LayerFiles, ReportIndex] | None = None

    def current() -> ReportIndex | None:
        nonlocal last
        while files := snapshot.manifest.reports:
            try:
                if not last or last[0] != files:
                    last = files, _read(snapshot.folder, files)
                return last[1]
            except FileNotFoundError:
                snapshot.refresh()
                if snapshot.manifest.reports == files:
                    raise
        last = None
        return None

    return current


def _read(folder: Path, files: LayerFiles) -> ReportIndex:
    [file] = files.files
    return msgspec.msgpack.decode(read_sealed(folder / file), type=ReportIndex)

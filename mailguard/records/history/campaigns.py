"""The history's entries, grouped into campaigns as they are read. Passing mail pays only for its sketch."""

import functools
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from itertools import starmap
from typing import Any

import msgspec
import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from mailguard.campaigns.fingerprint import as_sketch, fingerprint_of
from mailguard.campaigns.sketch import Sketch, are_twins
from mailguard.core.verdict import RuleCode
from mailguard.records.history.database import History, milliseconds
from mailguard.records.history.kept import Kept
from mailguard.records.history.results import results_in
from mailguard.store.campaigns.index import ReportIndex, follow_reports
from mailguard.store.campaigns.judging import Acquaintance, Finding, find_reports, speaks_for_sender
from mailguard.store.campaigns.regulars import Regulars
from mailguard.store.campaigns.reports import Report, Standing, standing_of
from mailguard.store.campaigns.viewpoint import Viewpoint
from mailguard.store.follower import catch_up
from mailguard.store.lessons import chunks
from mailguard.store.snapshot import Snapshot

MOST_ENTRIES = 200_000
"""Only the newest so many are grouped."""
_MOST_ENDED = 500
"""So many more groups are looked at than are wanted, as the largest may have been taught as ham."""
_ROWS_A_PAGE = 5000
_BAND_MIXERS = np.array([1, 0x85EBCA6B, 0xC2B2AE35, 0x27D4EB2F], np.uint32)
_FIRSTS_OF_A_BAND, _CACHED_FIRSTS = 3, 2000
_FEW_PHRASES = 7
"""Fewer than these make no passage, so sketches that differ by no more are twins at a glance."""
Numbers = NDArray[Any]


class Copy(msgspec.Struct, frozen=True):
    id: str
    time: datetime
    recipients: list[str]
    verdict: str
    is_spared: bool = False
    """No report of spam counts against its sender."""


class Campaign(msgspec.Struct, frozen=True):
    id: str
    """Its first copy's."""
    copies: list[Copy]
    """Oldest first."""
    reports: list[Report]
    standing: Standing


class _Arrival(msgspec.Struct, gc=False):
    seen_at: int
    id: str
    recipients: str
    verdict: str
    digest: bytes
    sender: int
    sketch: bytes
    group: int = -1
    """The same for twins. Negative if it has none."""

    def as_copy(self, is_spared: bool = False) -> Copy:
        recipients = self.recipients.split("\n") if self.recipients else []
        return Copy(
            self.id, datetime.fromtimestamp(self.seen_at / 1000, UTC), recipients, self.verdict, is_spared
        )


def campaigns(history: History, since: float = 0, most_unjudged: int = MOST_ENTRIES) -> list[Campaign]:
    """Those that were reported, and the largest groups of two or more that were not. The largest first."""
    found, groups = _grouped(history, since, is_exact=False)
    largest = sorted(groups, key=len, reverse=True)[: most_unjudged + _MOST_ENDED]
    for campaign in _unreported(history, largest):
        found.append(campaign)
        if not (most_unjudged := most_unjudged - (campaign.standing == "unjudged")):
            break
    return sorted(found, key=lambda campaign: -len(campaign.copies))


def campaign_of(history: History, mail_id: str, is_exact: bool = True) -> Campaign:
    """By the id of any copy. A message that has no others is a campaign of one.

    Unless `is_exact`, one copy's text and sender stand for its twins', which is good enough only to show.
    """
    entry = history.entry(mail_id)
    reported, groups = _grouped(history, 0, is_exact)
    for campaign in reported:
        if any(copy.id == entry.id for copy in campaign.copies):
            return campaign
    alone = Campaign(entry.id, [Copy(entry.id, entry.time, entry.recipients, entry.verdict)], [], "unjudged")
    own = [group for group in groups if any(arrival.id == entry.id for arrival in group)]
    campaign, senders = next(_unreported(history, own), alone), _Senders(history)
    if not is_exact:
        return campaign
    copies = [replace(copy, is_spared=senders.of(copy.id)[0] == "established") for copy in campaign.copies]
    return replace(campaign, copies=copies)


def reported_campaigns(history: History, reported_since: float = 0) -> list[Campaign]:
    """Those with a report of spam that new. If there is none, the history is not read."""

    def has_news(reports: list[Report]) -> bool:
        return any(report.label == "spam" and report.time >= int(reported_since) for report in reports)

    if not (index := _index(history)) or not has_news(index.reports):
        return []
    found = _reported(history, index, _arrivals(history, 0), is_exact=True)
    return [campaign for campaign in found if has_news(campaign.reports)]


def sender_key_of(history: History, mail_id: str) -> int:
    rows = history.database.query("SELECT sender_key FROM sketches WHERE id = ?", [mail_id])
    return int(rows[0][0]) if rows else 0


class _Senders:
    def __init__(self, history: History) -> None:
        self._database, self._regulars = history.database, Regulars.load(history.config.state_dir)

    def of(self, mail_id: str) -> tuple[Acquaintance, bytes]:
        """How well the site knows the message's sender, and the message's packed text."""
        sql = (
            "SELECT grounds, kept, sender_key FROM verdicts JOIN verdict_texts USING (id) "
            "JOIN sketches USING (id) WHERE id = ?"
        )
        for grounds, kept, sender in self._database.query(sql, [mail_id]):
            if any(map(speaks_for_sender, results_in(grounds))):
                return "established", kept
            return self._regulars.acquaintance(sender, time.time()), kept
        return "stranger", b""


def _grouped(history: History, since: float, is_exact: bool) -> tuple[list[Campaign], list[list[_Arrival]]]:
    """The reported campaigns, and the other groups of twins."""
    arrivals, index = _arrivals(history, since), _index(history)
    _group_twins(arrivals)
    reported = _reported(history, index, arrivals, is_exact) if index else []
    taken = {copy.id for campaign in reported for copy in campaign.copies}
    groups: defaultdict[int, list[_Arrival]] = defaultdict(list)
    for arrival in arrivals:
        if arrival.group >= 0 and arrival.id not in taken:
            groups[arrival.group].append(arrival)
    return reported, [group for group in groups.values() if len(group) > 1]


def _view(history: History) -> Viewpoint | None:
    return Viewpoint(history.config.tenancy, history.tenant) if history.tenant else None


def _index(history: History) -> ReportIndex | None:
    catch_up(history.config)
    snapshot = Snapshot(history.config.state_dir)
    snapshot.refresh()
    return follow_reports(snapshot)()


def _arrivals(history: History, since: float) -> list[_Arrival]:
    """Oldest first. No copies are: a deferred attempt, a sign-up in a flood, and our own notices."""
    most = history.page_size(_ROWS_A_PAGE)
    sql = (
        "SELECT seen_at, id, recipients, verdict, digest, sender_key, sketch "
        "FROM verdicts JOIN sketches USING (id) WHERE seen_at >= ? AND (seen_at, id) < (?, ?) "
        "AND status != 'deferred' AND length(sketch) > 0 "
        f"AND rule NOT IN ('{RuleCode.SUBSCRIPTION_BOMB}', '{RuleCode.NOTICE}') "
        f"ORDER BY seen_at DESC, id DESC LIMIT {most}"
    )
    arrivals: list[_Arrival] = []
    last: tuple[object, ...] = (1 << 62, "")
    while len(arrivals) < MOST_ENTRIES and (
        rows := history.database.query(sql, [milliseconds(since), *last])
    ):
        arrivals += starmap(_Arrival, rows)
        if len(rows) < most:
            break
        last = rows[-1][:2]
    return arrivals[::-1]


def _reported(
    history: History, index: ReportIndex, arrivals: list[_Arrival], is_exact: bool
) -> list[Campaign]:
    """Copies that share a report are one campaign."""
    groups: dict[Report, tuple[dict[Report, None], list[Copy]]] = {}
    last: Finding | None = None
    copies: list[Copy] = []
    for arrival, finding in _findings(history, index, arrivals, is_exact):
        if finding == last:
            copies.append(arrival.as_copy(is_spared=not finding.against))
            continue
        last = finding
        spam = [report for report in finding.reports if report.label == "spam"]
        joined = list({id(groups[report]): groups[report] for report in spam if report in groups}.values())
        reports, copies = group = joined[0] if joined else ({}, [])
        for other_reports, other_copies in joined[1:]:
            reports |= other_reports
            copies += other_copies
        reports |= dict.fromkeys(finding.reports)
        copies.append(arrival.as_copy(is_spared=not finding.against))
        groups |= {report: group for report in reports if report.label == "spam"}
    found = []
    for reports, copies in {id(group): group for group in groups.values()}.values():
        copies.sort(key=lambda copy: (copy.time, copy.id))
        in_order = sorted(reports, key=lambda report: report.time)
        found.append(Campaign(copies[0].id, copies, in_order, standing_of(reports)))
    return found


def _findings(
    history: History, index: ReportIndex, arrivals: list[_Arrival], is_exact: bool
) -> Iterator[tuple[_Arrival, Finding]]:
    """As the check would find them now."""
    senders, now = _Senders(history), time.time()
    probes = as_sketch(index.spam.keys)

    def count_hits(phrases: Sketch, starts: Numbers) -> Numbers:
        is_hit = index.spam.may_have(phrases)
        likely = phrases[is_hit]
        is_hit[is_hit.copy()] = probes.take(probes.searchsorted(likely), mode="clip") == likely
        return np.add.reduceat(is_hit, starts, dtype=np.int32)

    hits = _for_each(arrivals, count_hits)
    least = min(
        needed for needed, report in zip(index.needed, index.reports, strict=True) if report.label == "spam"
    )
    of_group: dict[int, Finding] = {}
    for place in np.flatnonzero(hits >= least).tolist():
        arrival = arrivals[place]
        finding = of_group.get(arrival.group)
        if not finding and (candidates := index.candidates(as_sketch(arrival.sketch), now)):
            known, kept = senders.of(arrival.id)
            passages, view = Kept.unpack(kept).passages, _view(history)
            finding = find_reports(index, candidates, passages, known, view=view, sender_key=arrival.sender)
        if finding:
            if arrival.group >= 0 and not is_exact:
                of_group[arrival.group] = finding
            yield arrival, finding


def _for_each(arrivals: list[_Arrival], reduce: Callable[[Sketch, Numbers], Numbers]) -> Numbers:
    """What `reduce` makes of each sketch. It is given a page's phrases, and where each sketch starts."""
    pages = []
    for page in chunks(arrivals, _ROWS_A_PAGE):
        lengths = np.array([len(arrival.sketch) // 4 for arrival in page])
        phrases = as_sketch(b"".join([arrival.sketch for arrival in page]))
        pages.append(reduce(phrases, lengths.cumsum() - lengths))
    return np.concatenate(pages) if pages else np.zeros(0, np.int64)


def _bands(phrases: Sketch, starts: Numbers) -> Numbers:
    """A few numbers for each sketch. Twins nearly always have one of them in common."""
    return np.stack([np.minimum.reduceat(phrases * mixer, starts) for mixer in _BAND_MIXERS], axis=1)


def _group_twins(arrivals: list[_Arrival]) -> None:
    """Most mail shares no band with any other, and is never looked at alone."""
    bands = _for_each(arrivals, _bands)
    if not len(bands):
        return
    _, places, counts = np.unique(bands.ravel(), return_inverse=True, return_counts=True)
    may_have_twin = np.flatnonzero((counts[places] > 1).reshape(bands.shape).any(axis=1))
    firsts: dict[int, list[int]] = {}

    @functools.lru_cache(_CACHED_FIRSTS)
    def phrases_at(place: int) -> frozenset[int]:
        return frozenset(as_sketch(arrivals[place].sketch).tolist())

    for place, own_bands in zip(may_have_twin.tolist(), bands[may_have_twin].tolist(), strict=True):
        arrival = arrivals[place]
        phrases = set((sketch := as_sketch(arrival.sketch)).tolist())
        for first in dict.fromkeys([first for band in own_bands for first in firsts.get(band, ())]):
            is_all_but_same = len(phrases ^ phrases_at(first)) < min(_FEW_PHRASES, len(phrases) // 4)
            if is_all_but_same or are_twins(as_sketch(arrivals[first].sketch), sketch):
                arrival.group = arrivals[first].group = first
                break
        else:
            for band in own_bands:
                firsts[band] = [place, *firsts.get(band, [])[: _FIRSTS_OF_A_BAND - 1]]


def _unreported(history: History, groups: list[list[_Arrival]]) -> Iterator[Campaign]:
    """They have no report of spam, but may have been taught as ham."""
    lessons = history.lessons([arrival.digest for group in groups for arrival in group])
    for group in groups:
        # A few words above the same disclaimer look alike in a sketch.
        if not fingerprint_of(history.text(group[0].id)[1]).is_short:
            reports = [
                Report(arrival.digest, "ham", lesson.user, lesson.teacher, int(lesson.time.timestamp()))
                for arrival in group
                for lesson in lessons.get(arrival.digest, ())
                if lesson.label == "ham" and not lesson.presumed
            ]
            reports = view.counting(reports) if (view := _view(history)) else reports
            yield Campaign(
                group[0].id, [arrival.as_copy() for arrival in group], reports, standing_of(reports)
            )

"""The history's entries, grouped into campaigns as they are read. Mail that passes pays only for its sketch."""

import time
from collections import defaultdict
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import NamedTuple

import msgspec

from mailguard.campaigns.fingerprint import as_sketch, fingerprint_of
from mailguard.campaigns.sketch import Sketch, are_twins, bands_of
from mailguard.records.history.database import History, milliseconds
from mailguard.records.history.kept import Kept
from mailguard.records.history.results import results_in
from mailguard.store.campaigns.index import ReportIndex, follow_reports
from mailguard.store.campaigns.judging import Finding, find_reports, speaks_for_sender
from mailguard.store.campaigns.regulars import Regulars
from mailguard.store.campaigns.reports import Report, Standing, standing_of
from mailguard.store.follower import catch_up
from mailguard.store.snapshot import Snapshot

MOST_ENTRIES = 200_000
"""Only the newest so many are grouped."""
_ROWS_A_PAGE = 5000
_FIRSTS_OF_A_BAND = 3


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


class _Arrival(NamedTuple):
    seen_at: int
    id: str
    recipients: str
    verdict: str
    sender: int
    sketch: bytes

    def as_copy(self, is_spared: bool = False) -> Copy:
        recipients = self.recipients.split("\n") if self.recipients else []
        return Copy(
            self.id, datetime.fromtimestamp(self.seen_at / 1000, UTC), recipients, self.verdict, is_spared
        )


def campaigns(history: History, since: float = 0) -> list[Campaign]:
    """Those that were reported, and the groups of two or more that were not. The largest first."""
    arrivals, index = _arrivals(history, since), _index(history)
    reported = _reported(history, index, arrivals) if index else []
    taken = {copy.id for campaign in reported for copy in campaign.copies}
    others = _unreported(history, [arrival for arrival in arrivals if arrival.id not in taken])
    return sorted([*reported, *others], key=lambda campaign: -len(campaign.copies))


def campaign_of(history: History, mail_id: str) -> Campaign:
    """By the id of any copy. A message that has no others is a campaign of one."""
    entry = history.entry(mail_id)
    for campaign in campaigns(history):
        if any(copy.id == entry.id for copy in campaign.copies):
            return campaign
    return Campaign(entry.id, [Copy(entry.id, entry.time, entry.recipients, entry.verdict)], [], "unjudged")


def reported_campaigns(history: History, reported_since: float = 0) -> list[Campaign]:
    """Those with a report that new. If there is none, the history is not read."""
    index = _index(history)
    if not index or all(report.time < int(reported_since) for report in index.reports):
        return []
    found = _reported(history, index, _arrivals(history, 0))
    return [campaign for campaign in found if any(r.time >= int(reported_since) for r in campaign.reports)]


def _index(history: History) -> ReportIndex | None:
    catch_up(history.config)
    snapshot = Snapshot(history.config.state_dir)
    snapshot.refresh()
    return follow_reports(snapshot)()


def _arrivals(history: History, since: float) -> list[_Arrival]:
    """Oldest first. An attempt that was deferred is no copy."""
    sql = (
        "SELECT seen_at, id, recipients, verdict, sender_key, sketch FROM verdicts JOIN sketches USING (id) "
        "WHERE seen_at >= ? AND (seen_at, id) < (?, ?) AND status != 'deferred' "
        f"ORDER BY seen_at DESC, id DESC LIMIT {_ROWS_A_PAGE}"
    )
    arrivals: list[_Arrival] = []
    last: tuple[object, ...] = (1 << 62, "")
    while len(arrivals) < MOST_ENTRIES and (
        rows := history.database.query(sql, [milliseconds(since), *last])
    ):
        arrivals += map(_Arrival._make, rows)
        last = rows[-1][:2]
    return arrivals[::-1]


def _reported(history: History, index: ReportIndex, arrivals: list[_Arrival]) -> list[Campaign]:
    """Copies that share a report are one campaign."""
    groups: dict[Report, tuple[dict[Report, None], list[Copy]]] = {}
    for arrival, finding in _findings(history, index, arrivals):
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
    history: History, index: ReportIndex, arrivals: list[_Arrival]
) -> Iterator[tuple[_Arrival, Finding]]:
    """As the check would find them now."""
    regulars, now = Regulars.load(history.config.state_dir), time.time()
    sql = "SELECT grounds, kept FROM verdicts JOIN verdict_texts USING (id) WHERE id = ?"
    for arrival in arrivals:
        if candidates := index.candidates(as_sketch(arrival.sketch), now):
            for grounds, kept in history.database.query(sql, [arrival.id]):
                is_vouched_for = any(map(speaks_for_sender, results_in(grounds)))
                known = "established" if is_vouched_for else regulars.acquaintance(arrival.sender, now)
                if finding := find_reports(index, candidates, Kept.unpack(kept).passages, known):
                    yield arrival, finding


def _unreported(history: History, arrivals: list[_Arrival]) -> Iterator[Campaign]:
    firsts: defaultdict[int, list[tuple[Sketch, list[_Arrival]]]] = defaultdict(list)
    groups = []
    for arrival in arrivals:
        bands = bands_of(sketch := as_sketch(arrival.sketch))
        near = {id(group): (first, group) for band in bands for first, group in firsts.get(band, ())}
        if group := next((group for first, group in near.values() if are_twins(first, sketch)), None):
            group.append(arrival)
            continue
        groups.append(group := [arrival])
        for band in bands:
            firsts[band] = [(sketch, group), *firsts[band][: _FIRSTS_OF_A_BAND - 1]]
    for group in groups:
        # A few words above the same disclaimer look alike in a sketch.
        if len(group) > 1 and not fingerprint_of(history.text(group[0].id)[1]).is_short:
            yield Campaign(group[0].id, [arrival.as_copy() for arrival in group], [], "unjudged")

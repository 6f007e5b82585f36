"""Which reports a message is a copy of, and whether they count against its sender."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np

from mailguard.campaigns.fingerprint import SHORT_PHRASES, Fingerprint, fingerprint_of, payload_probes
from mailguard.campaigns.matching import Likeness, likeness, shares_plain_spam
from mailguard.campaigns.sketch import Sketch
from mailguard.core.verdict import CheckResult, RuleCode
from mailguard.message.features.headers import Passage
from mailguard.store.campaigns.index import ReportIndex
from mailguard.store.campaigns.reports import Report, Standing, standing_of
from mailguard.store.campaigns.viewpoint import Viewpoint

Acquaintance = Literal["stranger", "seen", "established"]
"""`established` takes a good record or a long clean history, and `seen` clean mail before today."""


class Finding(NamedTuple):
    reports: list[Report]
    """Of spam, and of ham if that has ended the campaign."""
    against: list[Report]
    """Those of spam that count against this sender."""

    @property
    def standing(self) -> Standing:
        """For this copy: `unjudged` if its sender is spared."""
        return "ham" if standing_of(self.reports) == "ham" else standing_of(self.against)


def speaks_for_sender(result: CheckResult) -> bool:
    """Whether it shows a good record at the site, which spares a sender as a long history does."""
    return not result.person and result.rule in (RuleCode.GOOD_SENDER, RuleCode.GOOD_DOMAIN)


def with_payload(sketch: Sketch, passages: Sequence[Passage]) -> Sketch:
    """A message that may say too little is also looked for by its links or files."""
    if len(sketch) > SHORT_PHRASES or not (probes := payload_probes(passages)):
        return sketch
    return np.concatenate((sketch, np.array(probes, np.uint32)))


def find_reports(
    index: ReportIndex,
    candidates: Sequence[int],
    passages: Sequence[Passage],
    known: Acquaintance,
    is_for_verdict: bool = False,
    view: Viewpoint | None = None,
) -> Finding | None:
    """`is_for_verdict` passes over the further reports of those who have been heard."""
    message, alike, heard = fingerprint_of(passages), {}, set[tuple[str, bool]]()
    seen = {
        number: view.seen(index.reports[number]) if view else index.reports[number] for number in candidates
    }
    for number in candidates:
        reporter = seen[number].person, seen[number].is_trap
        if is_for_verdict and known == "stranger" and (reporter in heard or len(heard) > 2):
            continue
        if how := likeness(index.fingerprint(number), message):
            alike[number] = how
            heard.add(reporter)
    endings = list(dict.fromkeys(ending for number in alike for ending in index.endings(number)))
    if view:
        counting = view.counting([*(index.reports[number] for number in alike), *endings])
        alike = {number: how for number, how in alike.items() if seen[number] in counting}
        endings = [report for report in counting if report.label == "ham"]
    if not alike:
        return None
    reports = [seen[number] for number in alike]
    is_lone = standing_of(reports) == "marked"
    against = [
        report
        for report, (number, how) in zip(reports, alike.items(), strict=True)
        if not _spares(report, index.fingerprint(number), message, how, known, is_lone)
    ]
    return Finding([*reports, *endings], against)


def _spares(
    report: Report,
    reported: Fingerprint,
    message: Fingerprint,
    how: Likeness,
    known: Acquaintance,
    is_lone: bool,
) -> bool:
    if known == "established":
        is_theirs = message.sender == reported.sender and message.author == reported.author
        return not (report.is_administrators and is_theirs)
    links_home = message.domain in message.hosts
    is_honest_notice = reported.is_notice and bool(message.domain) and (links_home or not message.hosts)
    if message.sender and is_honest_notice and is_lone:
        # Somebody may have reported a real receipt, or a password reset that they did not ask for.
        return True
    if message.sender and (links_home or is_honest_notice) and reported.domain != message.domain:
        # It is a firm's own mail, of which somebody else sent a copy.
        return True
    if not report.is_trap:
        return False
    # Anybody can send a trap a copy of good mail, or give its address to an honest firm.
    if known == "seen" or message.sender or is_honest_notice:
        return True
    may_be_good = links_home or message.is_bulk or reported.is_notice or how != Likeness.TWIN
    return may_be_good and not shares_plain_spam(reported, message)

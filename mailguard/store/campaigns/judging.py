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
) -> Finding | None:
    message = fingerprint_of(passages)
    alike = {number: how for number in candidates if (how := likeness(index.fingerprint(number), message))}
    if not alike:
        return None
    reports = [index.reports[number] for number in alike]
    is_lone = standing_of(reports) == "marked"
    against = [
        report
        for report, (number, how) in zip(reports, alike.items(), strict=True)
        if not _spares(report, index.fingerprint(number), message, how, known, is_lone)
    ]
    endings = dict.fromkeys(ending for number in alike for ending in index.endings(number))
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
    if (
        message.sender
        and links_home
        and (reported.domain != message.domain or (is_lone and reported.is_notice))
    ):
        # A firm's own mail, which was copied by somebody else or reported by one who did not want it.
        return True
    if not report.is_trap:
        return False
    # Anybody can send a trap a copy of good mail, or give its address to an honest firm.
    may_be_good = message.sender or links_home or message.is_bulk or how != Likeness.TWIN
    return known == "seen" or bool(may_be_good and not shares_plain_spam(reported, message))

"""Which reports a message is a copy of, and whether they count against its sender."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np

from mailguard.campaigns.fingerprint import SHORT_PHRASES, Fingerprint, fingerprint_of, payload_probes
from mailguard.campaigns.matching import (
    Likeness,
    is_harmless_notice,
    is_padded_copy,
    likeness,
    may_be_original,
    shares_plain_spam,
)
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
    sender_key: int = 0,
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
        if not _spares(report, index.fingerprint(number), message, how, known, is_lone, sender_key)
    ]
    return Finding([*reports, *endings], against)


def _spares(
    report: Report,
    reported: Fingerprint,
    message: Fingerprint,
    how: Likeness,
    known: Acquaintance,
    is_lone: bool,
    sender_key: int,
) -> bool:
    if known == "established":
        # Anybody can send mail with their address in From.
        is_theirs = sender_key and sender_key in (reported.sender, reported.sender_key)
        return not (report.is_administrators and is_theirs and message.author == reported.author)
    links_home, is_honest_notice = message.domain in message.hosts, _is_honest_notice(reported, message)
    if is_honest_notice and (is_lone or (message.sender and not reported.sender)):
        # Somebody may have reported a password reset that they did not ask for, or a forgery of one.
        return True
    is_doctored = how == Likeness.PART and is_lone and is_padded_copy(reported, message)
    if is_doctored and message.sender and (links_home or message.has_own_name):
        # Padding hides what kind of mail the report was made from.
        return True
    is_imitated = links_home and (message.domain in reported.hosts or may_be_original(reported, message))
    if message.sender and reported.domain != message.domain and (is_honest_notice or is_imitated):
        # It is a firm's own mail, of which somebody else sent a copy.
        return True
    if not report.is_trap:
        return False
    # Anybody can send a trap a copy of good mail, or give its address to an honest firm.
    if known == "seen" or message.sender or is_honest_notice:
        return True
    may_be_good = links_home or message.is_bulk or reported.is_notice or message.author == reported.author
    return (may_be_good or how != Likeness.TWIN) and not shares_plain_spam(reported, message)


def _is_honest_notice(reported: Fingerprint, message: Fingerprint) -> bool:
    if not message.domain or not is_harmless_notice(reported, message):
        return False
    if message.sender:
        is_named = message.has_own_name or (message.has_named_host and message.author == reported.author)
        return is_named or message.domain in message.hosts or not message.hosts
    # A forger would gain nothing by it, as it leads nowhere else.
    return message.author == reported.author and message.hosts <= {message.domain} and not message.files

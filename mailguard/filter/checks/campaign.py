"""Whether a message is a copy of one that was reported. It runs after scoring, whose keys it reuses."""

import time

from mailguard.authentication.sender import sender_in
from mailguard.campaigns.own_text import long_texts, uncut
from mailguard.campaigns.sketch import sketch_of
from mailguard.core.verdict import CheckResult, RuleCode
from mailguard.filter.checks.check import CAMPAIGN, Mail, Results, Site
from mailguard.filter.checks.origin import origin_of
from mailguard.message.features.passages import Passage
from mailguard.message.features.tokens import Keys, Scan
from mailguard.store.campaigns.index import follow_reports
from mailguard.store.campaigns.judging import Acquaintance, find_reports, speaks_for_sender, with_payload
from mailguard.store.campaigns.regulars import RegularsFile, sender_key


class CampaignCheck:
    def __init__(self, site: Site) -> None:
        self._config, self._index = site.config, follow_reports(site.snapshot)
        self._regulars = RegularsFile(site.config.state_dir)

    def prepare(self, mail: Mail, passages: list[Passage]) -> list[bytes] | None:
        """Call while the mail is parsed. Returns its texts, if only a sample of them is scored."""
        if not _is_outgoing(mail):
            mail.sender_key = sender_key(passages, origin_of(mail, self._config).ip)
        return long_texts(mail.message)

    def run(self, mail: Mail, passages: list[Passage], words: Keys, texts: list[bytes] | None) -> Results:
        if _is_outgoing(mail):
            return ()
        sketch = with_payload(sketch_of(words), passages)
        mail.sketch = sketch.astype("<u4", copy=False).tobytes()
        if not (index := self._index()):
            return ()
        if texts and index.is_near(sketch):
            passages = uncut(passages, texts)
            sketch = sketch_of(Scan([passages]).word_keys)
        if not (candidates := index.candidates(sketch, now := time.time())):
            return ()
        known = self._acquaintance(mail, passages, now)
        if not (finding := find_reports(index, candidates, passages, known, is_for_verdict=True)):
            return ()
        match finding.standing:
            case "spam":
                return [CheckResult(CAMPAIGN, "spam", None, "condemn", RuleCode.CAMPAIGN)]
            case "marked":
                by_traps = all(report.is_trap for report in finding.against)
                return [
                    CheckResult(
                        CAMPAIGN, "trapped" if by_traps else "reported", None, "mark", RuleCode.CAMPAIGN
                    )
                ]
            case standing:
                return [CheckResult(CAMPAIGN, "ended" if standing == "ham" else "spared")]

    def _acquaintance(self, mail: Mail, passages: list[Passage], now: float) -> Acquaintance:
        if any(map(speaks_for_sender, mail.all_results())):
            return "established"
        if not self._config.history.enabled and sender_in(passages).address:
            # Nothing can tell such a sender from one who has written for years.
            return "established"
        return self._regulars.current().acquaintance(mail.sender_key, now)


def _is_outgoing(mail: Mail) -> bool:
    """A user who passes a spam on for advice must not be taken for its sender."""
    return bool(mail.envelope.login or mail.envelope.leaves)

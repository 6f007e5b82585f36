"""Whether a message is a copy of one that was reported. It runs after scoring, whose keys it reuses."""

import time
from collections.abc import Sequence

from mailguard.authentication.sender import sender_in
from mailguard.campaigns.own_text import long_texts, uncut
from mailguard.campaigns.sketch import Sketch, sketch_of
from mailguard.core.verdict import CheckResult, RuleCode
from mailguard.filter.checks.check import CAMPAIGN, Mail, Results, Site
from mailguard.filter.checks.origin import origin_of
from mailguard.filter.parts import joined
from mailguard.filter.recipients import results_for
from mailguard.message.features.passages import Passage
from mailguard.message.features.tokens import Keys, Scan
from mailguard.store.campaigns.index import ReportIndex, follow_reports
from mailguard.store.campaigns.judging import Acquaintance, find_reports, speaks_for_sender, with_payload
from mailguard.store.campaigns.regulars import RegularsFile, sender_key
from mailguard.store.campaigns.viewpoint import Viewpoint


class CampaignCheck:
    def __init__(self, site: Site) -> None:
        self._config, self._index = site.config, follow_reports(site.snapshot)
        self._regulars = RegularsFile(site.config.state_dir)

    def prepare(self, mail: Mail, passages: list[Passage]) -> list[bytes] | None:
        """Call while the mail is parsed. Returns its texts, if only a sample of them is scored."""
        if self._tenants_of(mail):
            mail.sender_key = sender_key(passages, origin_of(mail, self._config).ip)
        return long_texts(mail.message)

    def run(self, mail: Mail, passages: list[Passage], words: Keys, texts: list[bytes] | None) -> Results:
        if not (tenants := self._tenants_of(mail)):
            return ()
        sketch = with_payload(sketch_of(words), passages)
        mail.sketch = sketch.astype("<u4", copy=False).tobytes()
        if not (index := self._index()):
            return ()
        if texts and index.is_near(sketch):
            passages = uncut(passages, texts)
            sketch = sketch_of(Scan([passages]).word_keys)
        found = {tenant: self._for_tenant(tenant, mail, index, sketch, passages) for tenant in tenants}
        return joined(dict.fromkeys(mail.parts, ()) | found) if mail.parts else found[mail.tenant]

    def _tenants_of(self, mail: Mail) -> Sequence[str]:
        """A user who passes a spam on for advice must not be taken for its sender."""
        envelope = mail.envelope
        if envelope.login or envelope.leaves:
            return [
                tenant for tenant in mail.parts if self._config.tenancy.is_neighbour(envelope.login, tenant)
            ]
        return mail.parts or (mail.tenant,)

    def _for_tenant(
        self, tenant: str, mail: Mail, index: ReportIndex, sketch: Sketch, passages: list[Passage]
    ) -> Results:
        view = Viewpoint(self._config.tenancy, tenant) if self._config.tenants else None
        if not (candidates := index.candidates(sketch, now := time.time(), view)):
            return ()
        known = self._acquaintance(tenant, mail, passages, now)
        finding = find_reports(
            index, candidates, passages, known, is_for_verdict=True, view=view, sender_key=mail.sender_key
        )
        if not finding:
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

    def _acquaintance(self, tenant: str, mail: Mail, passages: list[Passage], now: float) -> Acquaintance:
        if any(map(speaks_for_sender, results_for("", mail.all_results(), tenant))):
            return "established"
        if not self._config.history.enabled and sender_in(passages).address:
            # Nothing can tell such a sender from one who has written for years.
            return "established"
        return self._regulars.current().acquaintance(mail.sender_key, now)

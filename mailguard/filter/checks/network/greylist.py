"""Whether this is a sender's first attempt. `filter/checks/stranger.py` says whether that matters."""

from mailguard.core.addresses import parse_ip
from mailguard.core.verdict import GREYLIST, CheckResult
from mailguard.filter.checks.check import Mail, Results, Site, Stage
from mailguard.filter.checks.network.dns_check import DnsCheck, results_of
from mailguard.filter.checks.origin import origin_of
from mailguard.store.throttle.client import PATIENCE_SECONDS
from mailguard.store.throttle.greylist import attempt_names, note_attempt, related_names


class Greylist(DnsCheck):
    name = GREYLIST

    def __init__(self, site: Site) -> None:
        super().__init__(site)
        self.deadline_seconds += PATIENCE_SECONDS

    def is_enabled(self) -> bool:
        return self.config.greylist.enabled

    def is_due(self, mail: Mail, stage: Stage) -> bool:
        """Only while the sender's own server waits. Ours would retry for any spammer."""
        envelope = mail.envelope
        is_first_hop = envelope.sees_connection or envelope.arrival != "checked"
        is_before_queue = envelope.in_transaction and is_first_hop and not envelope.is_queued
        if stage < self.stage or not (is_before_queue and envelope.client and envelope.recipients):
            return False
        return origin_of(mail, self.config).ip == parse_ip(envelope.client)

    async def run(self, mail: Mail) -> Results:
        envelope, config = mail.envelope, self.config
        spf_domain = next(
            (result.domain for result in await results_of(mail, "spf") if result.outcome == "pass"), ""
        )
        people = [config.people.person(address) for address in envelope.recipients]
        signers = {found.domain for found in await results_of(mail, "dkim") if found.outcome == "pass"}
        attempt = parse_ip(envelope.client), spf_domain, envelope.sender or "", people, signers
        names, related = attempt_names(*attempt), related_names(*attempt)
        # The attempt is noted before the verdict is known, so none is deferred and then forgotten.
        standing = await self.site.throttle.ask(
            lambda table: note_attempt(table, names, config.greylist.delay_seconds, related)
        )
        return [CheckResult(self.name, standing or "error")]

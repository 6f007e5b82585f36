"""What the DMARC check notes of a message, for the report that its author's domain has asked for."""

import re
import time

from mailguard.authentication.dmarc import DmarcResult, check_dmarc
from mailguard.authentication.dns import Lookups
from mailguard.authentication.reports.aggregate import Proof, Published, Row
from mailguard.authentication.reports.reading import MAX_SIGNATURES
from mailguard.config import Config
from mailguard.core.addresses import canonical_address, is_host_name
from mailguard.delivery.notices import postmaster
from mailguard.filter.checks.check import Mail, Results
from mailguard.filter.checks.dmarc_report import report_recipients
from mailguard.filter.checks.origin import origin_of
from mailguard.records.dmarc.database import day_of
from mailguard.records.dmarc.tallies import Sighting

_REPORT_SUBJECT = re.compile(rb"(?is)report\s+domain:.*submitter:")


async def note_sighting(
    mail: Mail, config: Config, lookups: Lookups, found: DmarcResult, spf: Results
) -> None:
    record, ip = found.record, origin_of(mail, config).ip
    if not (record and record.rua and ip and found.result in ("pass", "fail")) or _is_about_reports(
        mail, config
    ):
        return
    checked = [signature for signature in mail.signatures if is_host_name(signature.domain)]
    checked.sort(key=lambda signature: (signature.result != "pass", signature.domain != found.domain))
    signers = [signature.domain for signature in checked if signature.result == "pass"]
    sender = Proof(spf[0].domain, spf[0].outcome) if spf and spf[0].domain else None
    by_dkim = await check_dmarc(lookups, found.domain, "none", "", signers)
    by_spf = sender and await check_dmarc(lookups, found.domain, sender.result, sender.domain, ())
    is_lowered = found.result == "fail" and record.is_testing
    row = Row(
        str(ip),
        found.domain,
        by_dkim.is_aligned,
        bool(by_spf and by_spf.is_aligned),
        found.policy if found.result == "fail" else "none",
        "policy_test_mode" if is_lowered else "",
        tuple(Proof(key.domain, key.result, key.selector[:63]) for key in checked[:MAX_SIGNATURES]),
        sender,
    )
    published = Published(
        found.owner,
        record.policy,
        record.subdomain_policy,
        record.nonexistent_policy,
        adkim="s" if record.strict_dkim else "r",
        aspf="s" if record.strict_spf else "r",
        testing="y" if record.is_testing else "n",
    )
    mail.sightings += (Sighting(day_of(time.time()), published, row),)


def _is_about_reports(mail: Mail, config: Config) -> bool:
    """A report, or an answer to ours. Two sites would otherwise report on each other for ever."""
    is_automatic = mail.envelope.sender == "" or b"auto-submitted" in mail.message.named
    return bool(
        report_recipients(mail, config)
        or _REPORT_SUBJECT.search(mail.message.subject)
        or (is_automatic and postmaster(config).lower() in map(canonical_address, mail.envelope.recipients))
    )

"""Mail to `dmarc.report_address`: whether it is an aggregate report, and whether that counts."""

import time
from typing import TYPE_CHECKING

from mailguard.config import Config
from mailguard.core.addresses import domain_of, registered_domain
from mailguard.core.reason import about
from mailguard.core.verdict import CheckResult, RuleCode
from mailguard.filter.checks.author import authenticated_author
from mailguard.filter.checks.check import Check, Mail, Results
from mailguard.filter.checks.report import is_among

if TYPE_CHECKING:
    from mailguard.authentication.reports.aggregate import Aggregate
    from mailguard.authentication.reports.enclosed import Enclosed

NAME = "dmarc-report"
_DAY_SECONDS = 86400
# A report that cannot count is read only to see that it is one.
_UNAUTHENTICATED_BYTES = 1024 * 1024


def report_recipients(mail: Mail, config: Config) -> list[str]:
    address = config.dmarc.report_address
    return [to for to in mail.envelope.recipients if is_among(to, [address], config)] if address else []


def read_enclosed(mail: Mail) -> "Enclosed":
    """It can take a second, so the daemon calls it on a thread before the checks run."""
    from mailguard.authentication.reports.enclosed import MAX_BYTES, enclosed_reports

    if mail.enclosed is None:
        cannot_count = "dmarc" in mail.results and not authenticated_author(mail)
        mail.enclosed = enclosed_reports(mail.message, _UNAUTHENTICATED_BYTES if cannot_count else MAX_BYTES)
    return mail.enclosed


def reports_for_site(enclosed: "Enclosed", config: Config) -> "list[tuple[str, Aggregate]]":
    """Those that are about the site's domains and of a date that is kept, each with that domain."""
    from mailguard.records.dmarc.received import site_domain_for

    return [
        (domain, report)
        for report in enclosed.reports
        if (domain := site_domain_for(report.published.domain, config))
        and -1 <= (time.time() - report.begin) / _DAY_SECONDS <= config.dmarc.days
    ]


class DmarcReport(Check):
    """The outcome `counted` has the reporter in `domain`."""

    name, scope = NAME, "message"

    def is_enabled(self) -> bool:
        return self.config.dmarc.report_address is not None

    def run(self, mail: Mail) -> Results:
        if not (recipients := report_recipients(mail, self.config)):
            return ()
        from mailguard.records.dmarc.received import reporter_of

        enclosed, effects = read_enclosed(mail), {result.effect for result in mail.all_results()}
        if enclosed.problem:
            return [CheckResult(NAME, "unreadable", about(enclosed.problem))]
        if not enclosed.reports or effects & {"deny", "stop"}:
            return ()
        if not reports_for_site(enclosed, self.config):
            return [CheckResult(NAME, "foreign")]
        if author := authenticated_author(mail):
            found = CheckResult(NAME, "counted", about(reporter := reporter_of(author)), domain=reporter)
        else:
            found = CheckResult(NAME, "unauthenticated")
        if not self._is_only_a_report(mail, enclosed) or (not author and "suspect" in effects):
            return [found]
        spared = found._replace(effect="bounce", rule=RuleCode.DMARC_REPORT)
        return [
            spared._replace(person=person)
            for person in sorted(set(map(self.config.people.person, recipients)))
        ]

    def _is_only_a_report(self, mail: Mail, enclosed: "Enclosed") -> bool:
        """Attaching a report must not be a way to have other files, links or text pass unjudged."""
        from mailguard.records.dmarc.received import site_domain_for

        authors = {registered_domain(domain_of(author)) for author in mail.message.authors[:1]}
        return not enclosed.has_more and all(
            registered_domain(host) in authors or site_domain_for(host, self.config)
            for host in enclosed.linked_hosts
        )

"""See who sends as the site's domains, by the DMARC reports that came in."""

import contextlib
import time

from mailguard.core.addresses import canonical_domain
from mailguard.core.errors import MailguardError
from mailguard.core.safetext import printable
from mailguard.records.dmarc.database import day_of, open_reports
from mailguard.records.dmarc.received import Received, reports_since, site_domain_for, site_domains
from mailguard.records.dmarc.summary import DomainSummary, summarise
from mailguard.services.actor import Actor, Needs, Operator
from mailguard.store.db.database import NoStoreError

USUAL_DAYS, MOST_DAYS = 30, 3650


class UnknownDomainError(MailguardError):
    """That is none of the site's domains."""


@Needs("see", tenants=True)
def summaries(actor: Actor, domain: str = "", days: int = USUAL_DAYS) -> list[DomainSummary]:
    """For that domain, or else for each that has reports in those days."""
    config, today = actor.config, day_of(time.time())
    wanted = [site_domain_for(canonical_domain(domain), config)] if domain else sorted(site_domains(config))
    if isinstance(actor, Operator) and actor.tenant:
        wanted = [name for name in wanted if config.tenancy.of_domain(name) == actor.tenant]
    if domain and not any(wanted):
        raise UnknownDomainError(f"{printable(domain, 100)} is not one of your domains in the config")
    period = range(today - days, today + 1)
    reports: dict[str, list[Received]] = {name: [] for name in wanted}
    with contextlib.suppress(NoStoreError), open_reports(config, create=False) as database:
        reports = {name: list(reports_since(database, name, period.start)) for name in wanted}
    networks = [*config.signing.networks, *config.server.trusted_networks]
    return [summarise(name, theirs, period, networks) for name, theirs in reports.items() if theirs or domain]

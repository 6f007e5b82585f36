"""Reports as they count for one tenant's mail, or for that of recipients who have no tenant."""

from collections.abc import Iterable
from typing import NamedTuple

from msgspec.structs import replace

from mailguard.config.tenants import TENANT_PREFIX, Tenancy, owner_of
from mailguard.store.campaigns.reports import Report


class Viewpoint(NamedTuple):
    tenancy: Tenancy
    tenant: str

    def seen(self, report: Report) -> Report:
        """The tenant's own operators are as administrators, and each other tenant is one reporter."""
        whose = self.tenancy.of_owner(report.person)
        if whose == self.tenant:
            return replace(report, person="") if report.person == owner_of(whose) else report
        return replace(report, person=owner_of(whose)) if whose else report

    def counting(self, reports: Iterable[Report]) -> list[Report]:
        """As they are seen. Another tenant's report counts only if somebody else says the same."""
        seen = list(map(self.seen, reports))
        recanted = {report.person for report in seen if report.label == "ham" and is_foreign(report)}
        seen = [report for report in seen if report.label == "ham" or report.person not in recanted]
        return [
            report
            for report in seen
            if not is_foreign(report) or any(_bears_out(other, report) for other in seen)
        ]


def is_foreign(seen: Report) -> bool:
    return seen.person.startswith(TENANT_PREFIX)


def _bears_out(other: Report, report: Report) -> bool:
    """Anybody can feed a trap, so a trap bears out only another."""
    return other.person != report.person and (other.label, other.is_trap) == (report.label, report.is_trap)

"""Keeps the reports that come in: each once, and only so much from each reporter."""

import time
from collections import Counter
from collections.abc import Iterator
from typing import Literal, NamedTuple

from msgspec import msgpack

from mailguard.authentication.reports.aggregate import Aggregate, Row
from mailguard.config import Config
from mailguard.core.addresses import domain_of, is_within, registered_domain, without_detail
from mailguard.core.free_mail import is_free_mail
from mailguard.records.dmarc.database import day_of
from mailguard.store.db.database import Database

MAX_ROWS = 2000
REPORTER_BYTES = 512 * 1024
DOMAIN_BYTES = 8 * REPORTER_BYTES
"""These two are for one domain and day. Reporters of a week's standing have as much again."""
_STANDING_DAYS = 7
_OVERHEAD_BYTES = 256


class Received(NamedTuple):
    reporter: str
    day: int
    policy: str
    counts: list[tuple[Row, int]]
    was_last: bool = False
    """Its reporter's next report found no room."""


def site_domains(config: Config) -> set[str]:
    tenants = [domain for tenant in config.tenants.values() for domain in tenant.domains]
    named = {domain.name for domain in (*config.server.local_domains, *config.protect.domains, *tenants)}
    address = config.dmarc.report_address
    return named | config.signing.names | ({domain_of(address.address)} if address else set())


def site_domain_for(name: str, config: Config) -> str:
    """The nearest of the site's domains that this name is, or lies below. Empty if there is none."""
    return max((domain for domain in site_domains(config) if is_within(name, domain)), key=len, default="")


def reporter_of(author: str) -> str:
    """Subdomains cost nothing, so they are one reporter. A free-mail account speaks only for itself."""
    domain = domain_of(author)
    return without_detail(author)[-320:] if is_free_mail(domain) else registered_domain(domain)


def keep(
    database: Database, domain: str, reporter: str, report: Aggregate
) -> Literal["kept", "known", "full"]:
    today, packed = day_of(time.time()), msgpack.encode(_largest(report.counts))
    key, size = [domain, reporter, report.report_id, day_of(report.begin)], len(packed) + _OVERHEAD_BYTES
    theirs = "domain = ? AND reporter = ?"
    with database.writing():
        if database.query(f"SELECT 1 FROM received WHERE {theirs} AND report_id = ? AND day = ?", key):
            return "known"
        sql = (
            "SELECT reporter, sum(size) FROM received WHERE domain = ? AND received_day = ? GROUP BY reporter"
        )
        used = {name: int(total) for name, total in database.query(sql, [domain, today])}
        sql = f"SELECT 1 FROM received WHERE {theirs} AND received_day <= ? LIMIT 1"
        room = DOMAIN_BYTES * (2 if database.query(sql, [domain, reporter, today - _STANDING_DAYS]) else 1)
        if used.get(reporter, 0) + size > REPORTER_BYTES or sum(used.values()) + size > room:
            latest = f"SELECT max(day) FROM received WHERE {theirs}"
            database.query(
                f"UPDATE received SET was_last = 1 WHERE {theirs} AND day = ({latest})", key[:2] * 2
            )
            return "full"
        policy = report.published.p if report.published.domain == domain else ""
        columns = "domain, reporter, report_id, day, received_day, policy, size, was_last, counts"
        database.insert("received", columns, [(*key, today, policy, size, 0, packed)])
    return "kept"


def reports_since(database: Database, domain: str, first_day: int) -> Iterator[Received]:
    """Oldest first."""
    sql = "SELECT reporter, day, policy, counts, was_last FROM received WHERE domain = ? AND day >= ?"
    for reporter, day, policy, packed, was_last in database.query(f"{sql} ORDER BY day", [domain, first_day]):
        counts = msgpack.decode(packed, type=list[tuple[Row, int]])
        yield Received(reporter, day, policy, counts, bool(was_last))


def _largest(counts: dict[Row, int]) -> list[tuple[Row, int]]:
    """The smallest rows of a long report keep only their results, so that the totals stay right."""
    ranked = Counter(counts).most_common()
    rest: Counter[Row] = Counter()
    for row, count in ranked[MAX_ROWS:]:
        rest[Row("", "", row.dkim_aligned, row.spf_aligned, override=row.override)] += count
    return [*ranked[:MAX_ROWS], *rest.items()]

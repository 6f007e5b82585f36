"""A message to several tenants is checked in parts, one for each tenant and one for the site.

The parts' results are then kept together. One that not all parts have names its tenant in place of a person.
"""

from collections import defaultdict
from ipaddress import IPv4Address

from msgspec import structs

from mailguard.config import Config
from mailguard.config.tenants import TENANT_PREFIX
from mailguard.core.addresses import parse_ip
from mailguard.core.envelope import Envelope
from mailguard.core.verdict import CheckResult
from mailguard.filter.checks.check import Check, Mail, Results
from mailguard.filter.checks.origin import Origin
from mailguard.filter.local_checks import Checks, run_local_checks


def as_from_outside(envelope: Envelope) -> Envelope:
    """How a tenant sees mail from another tenant's login."""
    cutoffs = "usual" if envelope.cutoffs == "off" else envelope.cutoffs
    return structs.replace(envelope, login="", leaves=False, cutoffs=cutoffs)


def check_for_tenants(checks: Checks[Check], mail: Mail, config: Config) -> None:
    tenants = list(dict.fromkeys(map(config.tenancy.of, mail.envelope.recipients))) or [""]
    # The site's part alone says whether a login sends spam, so that no recipient can get it suspended.
    if len(tenants) == 1 and not (tenants[0] and mail.envelope.login):
        mail.tenant = tenants[0]
        run_local_checks(checks, mail)
        return
    people = defaultdict(list)
    for person in dict.fromkeys(map(config.people.person, mail.envelope.recipients)):
        people[config.tenancy.of_person(person)].append(person)
    parts = [_part(mail, tenant, people[tenant], config) for tenant in tenants if tenant]
    mail.people = people[""]
    run_local_checks(checks, mail)
    for part in parts:
        run_local_checks(checks, part, whole=mail)
    parts.append(mail)
    names = dict.fromkeys(name for part in parts for name in part.results)
    mail.results = {name: together for name in names if (together := _merged(name, parts))}
    mail.parts, mail.people = tuple(part.tenant for part in parts), None


def joined(by_tenant: dict[str, Results]) -> list[CheckResult]:
    """What one check found for each part, none of it for one person alone."""
    first, *others = map(list, by_tenant.values())
    if all(results == first for results in others):
        return first
    # A lesson takes the first sender among the passages, which should be the most accused.
    in_order = sorted(by_tenant.items(), key=lambda part: [found.passages for found in part[1]], reverse=True)
    return [
        found._replace(person=TENANT_PREFIX + tenant) for tenant, results in in_order for found in results
    ]


def _part(mail: Mail, tenant: str, people: list[str], config: Config) -> Mail:
    part = structs.replace(mail, results=dict(mail.results), tenant=tenant, people=people)
    if config.tenancy.is_neighbour((envelope := mail.envelope).login, tenant):
        part.neighbour, part.envelope = config.tenancy.of(envelope.login), as_from_outside(envelope)
        client = parse_ip(envelope.client) if envelope.client else IPv4Address(0)
        part.stated_origin = Origin(client, envelope.helo, envelope.sender)
    return part


def _merged(name: str, parts: list[Mail]) -> list[CheckResult]:
    common: dict[str, Results] = {}
    personal = []
    for part in parts:
        results, people = part.results.get(name, ()), set(part.people or ())
        common[part.tenant] = [found for found in results if not found.person]
        personal += [found for found in results if found.person in people]
    return joined(common) + personal

"""Tenants: groups of domains, each with its own operators, lessons, lists and settings."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import Annotated, NamedTuple

from msgspec import Meta

from mailguard.config.checks import MailAddress, ProtectSettings
from mailguard.config.console import Organisation
from mailguard.config.people import PeopleSettings, RecipientSettings
from mailguard.config.rules import Rules
from mailguard.config.section import ConflictError
from mailguard.config.server import Domain
from mailguard.core.addresses import domain_of, parse_user, readable
from mailguard.core.errors import MailguardError
from mailguard.core.safetext import printable

TENANT_PREFIX = "tenant:"
"""`parse_user` refuses a colon, so no person's name has this prefix."""
_NAME = re.compile(r"[a-z0-9][a-z0-9._-]{0,62}")


def owner_of(tenant: str) -> str:
    """A tenant as the owner of lessons and list entries. The empty name is the site's in both."""
    return tenant and TENANT_PREFIX + tenant


class TenantSettings(RecipientSettings, frozen=True, kw_only=True):
    domains: Annotated[
        tuple[Domain, ...],
        Meta(min_length=1, description="Its domains, each with the subdomains that no other tenant names."),
    ]
    logins: Annotated[
        tuple[str, ...], Meta(description="Its login names that have no domain, and are no alias.")
    ] = ()
    organisation: Annotated[Organisation, Meta(description="In place of `self_service.organisation`.")] = ""
    protect: ProtectSettings = ProtectSettings()
    rules: Rules = ()


class Protection(NamedTuple):
    """What is guarded against imitation in the mail of one tenant, or of recipients who have none."""

    settings: ProtectSettings
    local_domains: tuple[Domain, ...]


class Tenancy:
    """Which tenant somebody belongs to. Every answer is a tenant's name, or empty for none."""

    def __init__(self, tenants: Mapping[str, TenantSettings], people: PeopleSettings) -> None:
        """Raises ConflictError."""
        self._tenants, self.people = tenants, people
        self._of_address = lru_cache(4096)(lambda address: self.of_person(people.person(address)))
        self._domains: dict[str, str] = {}
        self._logins: dict[str, str] = {}
        for name, tenant in tenants.items():
            if not _NAME.fullmatch(name):
                problem = "expected a name of up to 63 small letters, digits, dots, dashes and underscores"
                raise ConflictError(problem, ("tenants", name))
            for domain in tenant.domains:
                _enter(self._domains, domain.name, name, "domains")
            for login in tenant.logins:
                _enter(self._logins, self._bare_login(login, name), name, "logins")

    def of(self, address: str) -> str:
        """For an address or a login as it was written, after aliases."""
        return self._of_address(address) if self._domains and address else ""

    def of_person(self, person: str) -> str:
        _, at, domain = person.rpartition("@")
        return self.of_domain(domain) if at else self._logins.get(person, "")

    def of_owner(self, owner: str) -> str:
        """For the stored owner of a lesson or a list entry: a person, or what `owner_of` gave."""
        return owner.removeprefix(TENANT_PREFIX) if owner.startswith(TENANT_PREFIX) else self.of(owner)

    def of_domain(self, domain: str) -> str:
        """For a canonical domain."""
        while domain and domain not in self._domains:
            domain = domain.partition(".")[2]
        return self._domains.get(domain, "")

    def settings_of(self, tenant: str) -> TenantSettings:
        """Raises MailguardError for a name that the config lacks."""
        if tenant not in self._tenants:
            raise MailguardError(
                f"the config has no tenant {printable(tenant, 70)}; `tenants list` names them"
            )
        return self._tenants[tenant]

    def is_neighbour(self, login: str, tenant: str) -> bool:
        """Whether the login is another tenant's, and so a stranger to this one."""
        return bool(login and tenant) and self.of(login) not in ("", tenant)

    def protections(self, site: ProtectSettings, local_domains: Iterable[Domain]) -> dict[str, Protection]:
        """By tenant. A name or a domain in the site's settings counts only for the tenant that has it."""
        domains, local = self._by_tenant(site.domains), self._by_tenant(local_domains)
        names: defaultdict[str, dict[str, tuple[MailAddress, ...]]] = defaultdict(dict)
        for name, addresses in site.names.items():
            for tenant in {self.of(own.address) for own in addresses} - {""} or {""}:
                names[tenant][name] = addresses

        def for_tenant(tenant: str, own: ProtectSettings) -> Protection:
            settings = ProtectSettings(
                (*domains[""], *(domains[tenant] if tenant else ()), *own.domains),
                names[""] | names[tenant] | own.names,
                site.services + own.services,
                site.brands | own.brands,
            )
            return Protection(settings, (*local[""], *(local[tenant] if tenant else ())))

        owns = {"": ProtectSettings()} | {name: tenant.protect for name, tenant in self._tenants.items()}
        return {tenant: for_tenant(tenant, own) for tenant, own in owns.items()}

    def _by_tenant(self, domains: Iterable[Domain]) -> defaultdict[str, list[Domain]]:
        groups = defaultdict(list)
        for domain in domains:
            groups[self.of_domain(domain.name)].append(domain)
        return groups

    def _bare_login(self, text: str, tenant: str) -> str:
        try:
            login = parse_user(text)
        except ValueError:
            login = ""
        if not login or domain_of(login) or self.people.person(login) != login:
            problem = f"expected a login name that has no domain and is no alias, not {text!r}"
            raise ConflictError(problem, ("tenants", tenant, "logins"))
        return login


def _enter(table: dict[str, str], name: str, tenant: str, key: str) -> None:
    if (first := table.setdefault(name, tenant)) != tenant:
        problem = f"{readable(name)} is in two tenants, {first} and {tenant}"
        raise ConflictError(problem, ("tenants", tenant, key), ("tenants", first, key))

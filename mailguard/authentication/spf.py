"""SPF (RFC 7208): may this client send mail for the envelope's domain?"""

import contextlib
from collections.abc import Sequence
from ipaddress import IPv4Address, IPv6Address
from typing import Any, NamedTuple

from mailguard.authentication.dns import DnsError, Lookups, RecordType
from mailguard.authentication.spf_record import (
    EXPLANATION_LETTERS,
    Directive,
    MacroValues,
    SpfPermanentError,
    SpfRecord,
    has_valid_macros,
    is_spf,
    parse_record,
)
from mailguard.core.addresses import canonical_domain, is_host_name, is_within
from mailguard.core.reason import Reason, because
from mailguard.core.safetext import printable

# Section 4.6.4.
MAX_DNS_TERMS = 10
MAX_VOID_LOOKUPS = 2
MAX_HOSTS = 10

_MAX_EARLY_QUERIES = 10
MAX_QUERIES = 2 + (MAX_DNS_TERMS + 1) * (1 + MAX_HOSTS) + _MAX_EARLY_QUERIES
"""The share of a message's budget that any record within the limits fits in."""


class SpfResult(NamedTuple):
    result: str
    """pass, fail, softfail, neutral, none, temperror or permerror."""
    domain: str
    """Canonical. Empty if there was no valid domain to check."""
    identity: str
    """mailfrom, or helo for the null sender."""
    reason: Reason
    explanation: str = ""
    """The domain's own words for a fail, if they were asked for."""


async def check_spf(
    lookups: Lookups, client: IPv4Address | IPv6Address, sender: str, helo: str, *, explain: bool = False
) -> SpfResult:
    """`sender` is without angle brackets, and empty for the null sender."""
    if isinstance(client, IPv6Address):
        client = client.ipv4_mapped or client
    local_part, at, domain = sender.rpartition("@") if sender else ("", "@", helo)
    identity, domain = "mailfrom" if sender else "helo", canonical_domain(domain)
    if not at or not is_host_name(domain):
        return SpfResult(
            "none", "", identity, because("spf-no-sender-domain" if sender else "spf-no-helo-domain")
        )

    evaluation = _Evaluation(lookups, client, local_part or "postmaster", domain, helo)
    try:
        match = await evaluation.check_host(domain)
    except DnsError as error:
        return SpfResult("temperror", domain, identity, because("spf-unanswered", domain, str(error)))
    except SpfPermanentError as error:
        return SpfResult("permerror", domain, identity, because("spf-broken", domain, error.reason))
    if match is None:
        return SpfResult("none", domain, identity, because("spf-no-record", domain))
    term = printable(match.term, 100) or because("spf-no-term")
    reason = because(f"spf-{match.result}", domain, str(client), term)
    explanation = await evaluation.explain(match) if explain and match.result == "fail" else ""
    return SpfResult(match.result, domain, identity, reason, explanation)


class _Match(NamedTuple):
    result: str
    term: str
    """Empty if no term matches."""
    domain: str
    record: SpfRecord


class _Evaluation:
    def __init__(
        self, lookups: Lookups, client: IPv4Address | IPv6Address, local_part: str, domain: str, helo: str
    ) -> None:
        self._lookups, self._client, self._number = lookups, client, int(client)
        self._local_part, self._sender_domain, self._helo = local_part, domain, helo
        self._is_ip4 = isinstance(client, IPv4Address)
        self._address_type = RecordType.A if self._is_ip4 else RecordType.AAAA
        self._dns_terms = self._void_lookups = self._early_queries = 0
        self._confirmed_names: list[str] | None = None

    async def check_host(self, domain: str) -> _Match | None:
        """None if the domain has no record."""
        record = await self._record_of(domain)
        if record is None:
            return None
        number, is_ip4 = self._number, self._is_ip4
        for at, directive in enumerate(record.directives):
            mechanism = directive.mechanism
            if mechanism == "ip4":
                matches = is_ip4 and number >> directive.ip4_host_bits == directive.network
            elif mechanism == "ip6":
                matches = not is_ip4 and number >> directive.ip6_host_bits == directive.network
            elif mechanism == "all":
                matches = True
            else:
                target = await self._target(directive.domain, domain)
                if self._start(mechanism, target):
                    self._start_early(record.directives[at + 1 :], domain)
                matches = await self._matches(directive, target)
            if matches:
                return _Match(directive.result, directive.text, domain, record)
        if record.redirect:
            return await self._follow(await self._target(record.redirect, domain))
        return _Match("neutral", "", domain, record)

    async def _record_of(self, domain: str) -> SpfRecord | None:
        answer = await self._lookups.answer(domain, RecordType.TXT)
        texts = [text for text in answer.records if is_spf(text)]
        try:
            if len(texts) > 1:
                raise SpfPermanentError(because("spf-several"))
            return parse_record(texts[0]) if texts else None
        except SpfPermanentError as error:
            raise SpfPermanentError(because("spf-in-record", printable(domain), error.reason)) from None

    async def _follow(self, domain: str) -> _Match:
        if match := await self.check_host(domain):
            return match
        raise SpfPermanentError(because("spf-missing-target", printable(domain)))

    async def _target(self, domain_spec: str, domain: str) -> str:
        """The name that a term asks about. The term is counted."""
        self._dns_terms += 1
        if self._dns_terms > MAX_DNS_TERMS:
            raise SpfPermanentError(because("spf-many-lookups", MAX_DNS_TERMS))
        if "%" in domain_spec:
            return (await self._macro_values(domain_spec, domain)).expand_name(domain_spec)
        return domain_spec.removesuffix(".") or domain

    def _start(self, mechanism: str, target: str) -> bool:
        """True if the term's answer has to be waited for."""
        match mechanism:
            case "include":
                return self._lookups.start(target, RecordType.TXT)
            case "a":
                return self._lookups.start(target, self._address_type)
            case "mx":
                return self._lookups.start(target, RecordType.MX)
        return False

    def _start_early(self, directives: Sequence[Directive], domain: str) -> None:
        """One after another, ten slow answers would miss the deadline."""
        for directive in directives:
            if directive.mechanism == "all" or self._early_queries == _MAX_EARLY_QUERIES:
                return
            if directive.mechanism in ("include", "a", "mx") and "%" not in directive.domain:
                self._early_queries += 1
                self._start(directive.mechanism, directive.domain or domain)

    async def _matches(self, directive: Directive, target: str) -> bool:
        match directive.mechanism:
            case "include":
                return (await self._follow(target)).result == "pass"
            case "a":
                return self._is_near(await self._records(target, self._address_type), directive)
            case "mx":
                return await self._is_mail_exchanger(target, directive)
            case "exists":
                return bool(await self._records(target, RecordType.A))
        return any(is_within(name, target.lower()) for name in await self._client_names())

    async def _records(self, name: str, record_type: RecordType) -> Sequence[Any]:
        records = (await self._lookups.answer(name, record_type)).records
        if not records:
            self._void_lookups += 1
            if self._void_lookups > MAX_VOID_LOOKUPS:
                raise SpfPermanentError(because("spf-void-lookups", MAX_VOID_LOOKUPS))
        return records

    def _is_near(self, addresses: Sequence[IPv4Address | IPv6Address], directive: Directive) -> bool:
        host_bits = directive.ip4_host_bits if self._is_ip4 else directive.ip6_host_bits
        return any((int(address) ^ self._number) >> host_bits == 0 for address in addresses)

    async def _is_mail_exchanger(self, domain: str, directive: Directive) -> bool:
        hosts = await self._records(domain, RecordType.MX)
        if len(hosts) > MAX_HOSTS:
            raise SpfPermanentError(because("spf-many-mx", printable(domain), MAX_HOSTS))
        for host in hosts:
            self._lookups.start(host, self._address_type)
        for host in hosts:
            if self._is_near((await self._lookups.answer(host, self._address_type)).records, directive):
                return True
        return False

    async def _client_names(self) -> list[str]:
        """The client's PTR names that resolve back to it. Here a DNS error only means no match (5.5)."""
        if self._confirmed_names is None:
            self._confirmed_names = []
            names = []
            with contextlib.suppress(DnsError):
                names = (await self._lookups.ptr(self._client))[:MAX_HOSTS]
            for name in names:
                self._lookups.start(name, self._address_type)
            for name in names:
                with contextlib.suppress(DnsError):
                    if self._client in (await self._lookups.answer(name, self._address_type)).records:
                        self._confirmed_names.append(name)
            # The client's owner runs those servers, and must not use up the time for the domain's own.
            self._lookups.renew()
        return self._confirmed_names

    async def _macro_values(self, text: str, domain: str) -> MacroValues:
        name = "unknown"
        if "%{p" in text.lower():
            names, own = await self._client_names(), domain.lower()
            name = max(names, key=lambda name: (name == own, is_within(name, own)), default=name)
        return MacroValues(self._client, self._local_part, self._sender_domain, self._helo, domain, name)

    async def explain(self, match: _Match) -> str:
        """Section 6.2. Whatever goes wrong, there is just no explanation."""
        if not (domain_spec := match.record.explanation):
            return ""
        name = (await self._macro_values(domain_spec, match.domain)).expand_name(domain_spec)
        try:
            texts = await self._lookups.txt(name)
        except DnsError:
            return ""
        if len(texts) != 1 or not texts[0].isascii():
            return ""
        text = texts[0].decode()
        if not has_valid_macros(text, EXPLANATION_LETTERS):
            return ""
        return printable((await self._macro_values(text, match.domain)).expand(text), 500)

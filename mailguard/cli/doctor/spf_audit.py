"""Follows a domain's SPF record to its end, as for the last sender that it allows, and mends it."""

from dataclasses import dataclass, field
from ipaddress import IPv4Address, IPv6Address, ip_network

from mailguard.authentication.dns import Lookups
from mailguard.authentication.spf import MAX_DNS_TERMS, MAX_HOSTS, MAX_VOID_LOOKUPS
from mailguard.authentication.spf_record import Directive, SpfPermanentError, is_spf, parse_record
from mailguard.core.reason import because

_DEEPEST = 2 * MAX_DNS_TERMS
_MOST_TERMS = 200


@dataclass
class Term:
    text: str
    lookups: int = 0
    voids: int = 0
    """Look-ups that find nothing."""
    networks: list[str] | None = None
    """Terms that allow the same senders without a look-up, if there are such."""
    fault: str = ""


@dataclass
class Audit:
    lookups: int
    faults: list[str]
    mended: str
    """Empty if no record can be worked out."""
    advice: list[str] = field(default_factory=list)


async def audit_spf(lookups: Lookups, domain: str) -> Audit | None:
    """None if the domain has no record. Raises DnsError."""
    if not (texts := [text for text in await lookups.txt(domain) if is_spf(text)]):
        return None
    words = [word for text in texts for word in text.decode("ascii", "replace").split()[1:]]
    audit = Audit(0, [], "")
    if len(texts) > 1:
        audit.faults.append(f"it has {len(texts)} records, and there may be only one")
        words = sorted(dict.fromkeys(words), key=_is_all)
    else:
        try:
            parse_record(texts[0])
        except SpfPermanentError as error:
            audit.faults.append(f"its record {error.reason}")
    terms = await _Walk(lookups).terms(words, (domain,))
    audit.lookups = sum(term.lookups for term in terms)
    for term in [term for term in terms if term.fault]:
        audit.faults.append(term.fault)
        audit.advice.append(f"{term.text} is left out: put it back, corrected, if a sender needs it")
        terms.remove(term)
    if terms and terms[-1].text.lower() in ("all", "+all"):
        audit.faults.append(f"{terms[-1].text} lets anybody send as the domain")
        terms[-1].text = "~all"
    if sum(term.voids for term in terms) > MAX_VOID_LOOKUPS:
        audit.faults.append(str(because("spf-void-lookups", MAX_VOID_LOOKUPS)))
    if audit.lookups > MAX_DNS_TERMS:
        audit.faults.append(f"it needs {audit.lookups} DNS look-ups, and receivers stop at {MAX_DNS_TERMS}")
    if _flatten(terms, audit.advice):
        audit.mended = " ".join(dict.fromkeys(["v=spf1", *" ".join(term.text for term in terms).split()]))
    audit.faults = list(dict.fromkeys(audit.faults))
    return audit


def _flatten(terms: list[Term], advice: list[str]) -> bool:
    """Puts addresses in the place of as few terms as will do. False if that is not enough."""

    def has_many_voids() -> bool:
        return sum(term.voids for term in terms) > MAX_VOID_LOOKUPS

    def fits() -> bool:
        return sum(term.lookups for term in terms) <= MAX_DNS_TERMS and not has_many_voids()

    # Other people's addresses change without notice, so includes come last.
    for term in sorted(terms, key=lambda term: (not term.voids, "include:" in term.text, -term.lookups)):
        if not fits() and term.lookups and term.networks is not None:
            advice.append(
                f"{term.text} is replaced by today's addresses, so keep those up to date"
                if term.networks
                else f"{term.text} is left out, since it allows no sender"
            )
            term.text, term.lookups, term.voids = " ".join(term.networks), 0, 0
    return fits()


async def addresses_of(lookups: Lookups, host: str) -> list[IPv4Address | IPv6Address]:
    return [*await lookups.a(host), *await lookups.aaaa(host)]


def _is_all(word: str) -> bool:
    return word.lower().lstrip("+-~?") == "all"


class _Walk:
    def __init__(self, lookups: Lookups) -> None:
        self._lookups, self._terms_left = lookups, _MOST_TERMS

    async def terms(self, words: list[str], path: tuple[str, ...]) -> list[Term]:
        """`path` is the domains that led to this record, its own last. What follows `all` is never read."""
        terms, modifiers = [], dict[str, Term]()
        for word in words:
            try:
                record = parse_record(f"v=spf1 {word}".encode())
            except SpfPermanentError as error:
                terms.append(Term(word, fault=f"its record {error.reason}"))
                continue
            if _is_all(word):
                return [*terms, *modifiers.values(), Term(word, networks=None if word[0] in "+aA" else [])]
            if record.directives:
                terms.append(await self._directive(record.directives[0], path))
            elif not record.redirect:
                modifiers.setdefault(word.partition("=")[0].lower(), Term(word, networks=[]))
        for word in [word for word in words if word.lower().startswith("redirect=")][:1]:
            terms.append(await self._referral(word, word.partition("=")[2], path))
        return [*modifiers.values(), *terms]

    async def _directive(self, directive: Directive, path: tuple[str, ...]) -> Term:
        text, target = directive.text, directive.domain or path[-1]
        if directive.mechanism in ("ip4", "ip6"):
            term = Term(text, networks=[text])
        elif directive.mechanism == "include":
            term = await self._referral(text, target, path)
        elif directive.mechanism in ("a", "mx") and "%" not in target:
            term = await self._hosts(directive, target)
        else:
            term = Term(text, 1)
        if directive.result != "pass":
            term.networks = None
        return term

    async def _referral(self, text: str, target: str, path: tuple[str, ...]) -> Term:
        target, self._terms_left = target.lower().removesuffix("."), self._terms_left - 1
        if target in path:
            return Term(text, 1, fault=f"{text} goes round in a loop")
        # A macro's value depends on the sender.
        if "%" in target or len(path) > _DEEPEST or self._terms_left < 0:
            return Term(text, 1)
        self._lookups.renew()
        texts = [record for record in await self._lookups.txt(target) if is_spf(record)]
        if not texts:
            return Term(text, 1, fault=str(because("spf-missing-target", target)))
        try:
            if len(texts) > 1:
                raise SpfPermanentError(because("spf-several"))
            parse_record(texts[0])
        except SpfPermanentError as error:
            return Term(text, 1, fault=str(because("spf-in-record", target, error.reason)))
        inner = await self.terms(texts[0].decode().split()[1:], (*path, target))
        term = Term(text, 1 + sum(part.lookups for part in inner), sum(part.voids for part in inner))
        term.fault = next((part.fault for part in inner if part.fault), "")
        # The site's own redirect also brings the `all`, which addresses would not.
        is_own_redirect = len(path) == 1 and text.lower().startswith("redirect=")
        if all(part.networks is not None for part in inner) and not is_own_redirect:
            term.networks = [network for part in inner for network in part.networks or []]
        return term

    async def _hosts(self, directive: Directive, target: str) -> Term:
        self._lookups.renew()
        hosts = await self._lookups.mx(target) if directive.mechanism == "mx" else [target]
        if len(hosts) > MAX_HOSTS:
            return Term(directive.text, 1, fault=str(because("spf-many-mx", target, MAX_HOSTS)))
        networks = []
        for host in hosts:
            for address in await addresses_of(self._lookups, host):
                host_bits = directive.ip4_host_bits if address.version == 4 else directive.ip6_host_bits
                network = ip_network((address, address.max_prefixlen - host_bits), strict=False)
                networks.append(f"ip{address.version}:{network if host_bits else address}")
        is_void = not (hosts if directive.mechanism == "mx" else networks)
        return Term(directive.text, 1, int(is_void), networks)

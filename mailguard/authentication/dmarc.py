"""DMARC (RFC 9989): did SPF or DKIM vouch for the domain in From, and what does it ask for if not?"""

from collections.abc import Iterable
from typing import NamedTuple

from mailguard.authentication.dmarc_record import POLICIES, DmarcRecord, select_record
from mailguard.authentication.dns import DnsError, Lookups, RecordType
from mailguard.core.addresses import canonical_domain, is_host_name, is_within, registered_domain
from mailguard.core.reason import Reason, because

MAX_WALK = 8
MAX_QUERIES = 4 * MAX_WALK + 1
"""DMARC's share of a message's budget: the longest walks for the author and three others, and one for np."""


class DmarcResult(NamedTuple):
    result: str
    """pass, fail, none, temperror or permerror."""
    domain: str
    """The author's domain, canonical. Empty if it is not valid."""
    organizational_domain: str
    policy: str
    """none, quarantine or reject, after sp, np and t. Empty if there is none. Act on it only after a fail."""
    is_aligned: bool
    """SPF or DKIM vouches for the author's domain, whether or not it has a record."""
    reason: Reason
    owner: str = ""
    """The domain that publishes `record`."""
    record: DmarcRecord | None = None


class _Walk(NamedTuple):
    domain: str
    records: dict[str, DmarcRecord]
    """By domain, the longest first."""
    error: str
    """Why the walk ended early, if it did."""
    organizational_domain: str


class _Identifier(NamedTuple):
    method: str
    domain: str
    has_passed: bool
    """False if SPF or DKIM had a temporary error for the domain."""


async def fetch_policy(lookups: Lookups, from_domain: str) -> bool:
    """Asks for the author's records while SPF and DKIM run. False if they could not be had."""
    domain = canonical_domain(from_domain)
    return is_host_name(domain) and not (await _walk(lookups, domain)).error


async def check_dmarc(
    lookups: Lookups,
    from_domain: str,
    spf_result: str,
    spf_domain: str,
    dkim_domains: Iterable[str],
    dkim_temperror_domains: Iterable[str] = (),
) -> DmarcResult:
    """`dkim_domains` are those of the signatures that passed."""
    domain = canonical_domain(from_domain)
    if not is_host_name(domain):
        return DmarcResult("permerror", "", "", "", False, because("dmarc-no-domain"))
    identifiers = [_Identifier("DKIM", canonical_domain(name), True) for name in dkim_domains]
    if spf_result in ("pass", "temperror"):
        identifiers.append(_Identifier("SPF", canonical_domain(spf_domain), spf_result == "pass"))
    identifiers += [_Identifier("DKIM", canonical_domain(name), False) for name in dkim_temperror_domains]

    walk = await _walk(lookups, domain)
    owner, record = _policy_record(walk)
    aligned, doubt = await _find_aligned(lookups, walk, record, identifiers)

    policy = ""
    if record is None and walk.error:
        result, reason = "temperror", because("dmarc-unanswered", domain, walk.error)
    elif record is None and aligned:
        result, reason = "none", because("dmarc-no-record-aligned", domain, aligned.method, aligned.domain)
    elif record is None:
        result, reason = "none", because("dmarc-no-record", domain)
    elif not record.is_usable:
        result, reason = "permerror", because("dmarc-no-policy", owner)
    else:
        policy = record.policy if owner == domain else record.subdomain_policy
        if owner != domain and not aligned and record.nonexistent_policy != policy:
            policy = await _subdomain_policy(lookups, domain, record)
        if record.is_testing:
            policy = POLICIES[max(0, POLICIES.index(policy) - 1)]
        if aligned:
            result, reason = "pass", because("dmarc-pass", domain, aligned.method, aligned.domain)
        elif doubt:
            result, reason = "temperror", because("dmarc-unanswered", domain, doubt)
        else:
            result, reason = "fail", because("dmarc-fail", domain, owner, because(f"dmarc-asks-{policy}"))
    return DmarcResult(
        result, domain, walk.organizational_domain, policy, aligned is not None, reason, owner, record
    )


def _walk_domains(domain: str) -> list[str]:
    """Section 4.10: the domain, and then its parents of seven labels or fewer."""
    labels = domain.split(".")
    return [domain] + [".".join(labels[-size:]) for size in range(min(len(labels), MAX_WALK) - 1, 0, -1)]


def _start_walk(lookups: Lookups, domain: str) -> None:
    for name in _walk_domains(domain):
        lookups.start("_dmarc." + name, RecordType.TXT)


async def _walk(lookups: Lookups, domain: str) -> _Walk:
    records, error = {}, ""
    for name in _walk_domains(domain):
        texts = lookups.cached("_dmarc." + name, RecordType.TXT)
        if texts is None:
            _start_walk(lookups, name)
            try:
                texts = (await lookups.answer("_dmarc." + name, RecordType.TXT)).records
            except DnsError as failure:
                error = str(failure)
                break
        if texts and (record := select_record(texts)):
            records[name] = record
            if record.psd != "u":
                break
    return _Walk(domain, records, error, _organizational_domain(domain, records, error))


def _organizational_domain(domain: str, records: dict[str, DmarcRecord], error: str) -> str:
    """Section 4.10.2."""
    if not records:
        # DMARC does not apply, so it leaves the matter open. The public suffix list is the next best guide.
        return domain if error else registered_domain(domain)
    highest = next(reversed(records))
    if records[highest].psd == "y" and highest != domain:
        return domain.removesuffix("." + highest).rpartition(".")[2] + "." + highest
    return highest


def _policy_record(walk: _Walk) -> tuple[str, DmarcRecord | None]:
    """Section 4.10.1: the author's own record, or else the organization's, or else the public suffix's."""
    if walk.domain in walk.records:
        return walk.domain, walk.records[walk.domain]
    if walk.error or not walk.records:
        return "", None
    has_own = walk.organizational_domain in walk.records
    owner = walk.organizational_domain if has_own else next(reversed(walk.records))
    return owner, walk.records[owner]


async def _find_aligned(
    lookups: Lookups, author: _Walk, record: DmarcRecord | None, identifiers: list[_Identifier]
) -> tuple[_Identifier | None, str | Reason]:
    """An aligned identifier that passed. Failing that, why there may yet be one."""
    for identifier in identifiers:
        if identifier.has_passed and identifier.domain == author.domain:
            return identifier, ""

    # A stranger's domain is never looked up, so that its failures cannot turn a fail into a temperror.
    family = author.organizational_domain
    if not _declares_boundary(author):
        family = min(family, registered_domain(author.domain), key=len)
    relatives = [
        identifier
        for identifier in identifiers
        if is_within(identifier.domain, family)
        and is_host_name(identifier.domain)
        and (identifier.domain == author.domain or not _is_strict(record, identifier.method))
    ]
    relatives.sort(key=lambda identifier: not identifier.has_passed)
    for identifier in relatives:
        if identifier.has_passed:
            _start_walk(lookups, identifier.domain)

    doubt = ""
    for identifier in relatives:
        if not identifier.has_passed:
            return None, doubt or because("dmarc-identifier-unanswered", identifier.method, identifier.domain)
        walk = await _walk(lookups, identifier.domain)
        if _share_an_organization(author, walk):
            return identifier, ""
        doubt = doubt or author.error or walk.error
    return None, doubt


def _share_an_organization(author: _Walk, other: _Walk) -> bool:
    if author.error or other.error:
        return False
    if other.organizational_domain == author.organizational_domain:
        return True
    # RFC 9989 parts a subdomain from a parent that has no record. Senders rely on RFC 7489, which did not.
    is_one_registration = registered_domain(other.domain) == registered_domain(author.domain)
    return is_one_registration and not _declares_boundary(author) and not _declares_boundary(other)


def _declares_boundary(walk: _Walk) -> bool:
    """Whether a record says, with psd=, where the organization begins."""
    return any(record.psd != "u" for record in walk.records.values())


def _is_strict(record: DmarcRecord | None, method: str) -> bool:
    return record is not None and (record.strict_spf if method == "SPF" else record.strict_dkim)


async def _subdomain_policy(lookups: Lookups, domain: str, record: DmarcRecord) -> str:
    try:
        return record.subdomain_policy if await lookups.exists(domain) else record.nonexistent_policy
    except DnsError:
        return min(record.subdomain_policy, record.nonexistent_policy, key=POLICIES.index)

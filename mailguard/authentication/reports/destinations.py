"""Where a domain's aggregate reports may go: the addresses that it names, if their own domains agree."""

import re
from typing import NamedTuple
from urllib.parse import unquote

from mailguard.authentication.dmarc_record import select_record
from mailguard.authentication.dns import Lookups
from mailguard.core.addresses import canonical_domain, is_host_name, registered_domain

MAX_DESTINATIONS = 2
"""RFC 7489 has receivers serve at least two. More would multiply what one message can cause."""
MAX_QUERIES = 9
_MAILTO = re.compile(r"(?i)mailto:([^!?]+)(?:\?[^!]*)?(?:!([0-9]{1,15})([kmgt]?))?")
# No percent sign or exclamation mark, by which a mail server may route to a third domain.
_LOCAL_PART = re.compile(r"[A-Za-z0-9_][A-Za-z0-9_.+=-]{0,63}")


class Destination(NamedTuple):
    local_part: str
    host: str
    max_bytes: int | None

    @property
    def address(self) -> str:
        return f"{self.local_part}@{self.host}"


async def destinations_of(lookups: Lookups, domain: str) -> list[Destination]:
    """Raises DnsError if that cannot be told for now."""
    record = select_record(await lookups.txt(f"_dmarc.{domain}"))
    agreed: dict[str, Destination] = {}
    for named in _mailboxes(record.rua if record else ())[: MAX_QUERIES - 1]:
        if len(agreed) < MAX_DESTINATIONS:
            agreed |= {found.address.lower(): found for found in await _as_agreed(lookups, domain, named)}
    return list(agreed.values())[:MAX_DESTINATIONS]


async def _as_agreed(lookups: Lookups, domain: str, named: Destination) -> list[Destination]:
    """Another organization must publish its consent, in which it may name other addresses at that host."""
    if registered_domain(named.host) == registered_domain(domain):
        return [named]
    texts = await lookups.txt(f"{domain}._report._dmarc.{named.host}")
    if not (consent := next(filter(None, (select_record([text]) for text in texts)), None)):
        return []
    instead = _mailboxes(consent.rua)
    return [] if any(other.host != named.host for other in instead) else instead or [named]


def _mailboxes(uris: tuple[str, ...]) -> list[Destination]:
    found = []
    for match in filter(None, map(_MAILTO.fullmatch, uris)):
        local_part, _, host = unquote(match[1]).rpartition("@")
        if _LOCAL_PART.fullmatch(local_part) and is_host_name(host := canonical_domain(host)):
            size = int(match[2]) * 1024 ** " kmgt".index(match[3].lower() or " ") if match[2] else None
            found.append(Destination(local_part, host, size))
    return found

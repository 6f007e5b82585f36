"""What DNS shows of the site's own keys, and how long a new record takes to reach every receiver."""

from typing import Literal, NamedTuple

from mailguard.authentication.dns import DnsError, Lookups, RecordType
from mailguard.authentication.keys import read_key
from mailguard.authentication.signing.key_forms import record_of
from mailguard.authentication.tags import NotVerified
from mailguard.core.addresses import is_within, registered_domain

_LONGEST_SPREAD_SECONDS = 86400


class Sighting(NamedTuple):
    outcome: Literal["shown", "missing", "wrong", "unanswered"]
    detail: str
    """A sentence."""
    is_testing: bool = False


async def look_for(lookups: Lookups, name: str, record: str) -> Sighting:
    """Every record at the name must give this key, since a receiver may take any one (RFC 6376, 6.1.2)."""
    try:
        texts = await lookups.txt(name)
    except DnsError as error:
        return Sighting("unanswered", f"DNS could not be asked: {error}.")
    # A wildcard may put some other record there.
    if not any(b"p=" in text for text in texts):
        return Sighting("missing", "DNS does not show its record.")
    try:
        keys = [read_key(text) for text in texts]
    except NotVerified as failure:
        return Sighting("wrong", f"DNS has a record that receivers cannot use. {failure.reason}")
    if any(record_of(key.public) != record for key in keys):
        return Sighting("wrong", "DNS shows another key under its name.")
    return Sighting("shown", "DNS shows its record.", any(key.is_testing for key in keys))


async def seconds_to_spread(lookups: Lookups, domain: str) -> int:
    """By the timers of the zone that holds the domain's keys. Raises DnsError.

    A secondary server may lag by the refresh interval, and a resolver that asked it just before it caught up
    remembers the record's absence for the negative TTL (RFC 2308).
    """
    zone, top = f"_domainkey.{domain}", registered_domain(domain)
    while zone and is_within(zone, top):
        if timers := (await lookups.answer(zone, RecordType.SOA)).records:
            has_secondaries = len((await lookups.answer(zone, RecordType.NS)).records) > 1
            seconds: int = timers[0].refresh * has_secondaries + timers[0].negative_ttl
            return min(seconds, _LONGEST_SPREAD_SECONDS)
        zone = zone.partition(".")[2]
    return 0

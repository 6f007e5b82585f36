"""Who has been asked to try again, and who did."""

import hashlib
import re
from collections.abc import Collection, Iterable, Sequence
from ipaddress import IPv4Address, IPv6Address, ip_network
from itertools import product
from typing import Literal

from mailguard.core.addresses import domain_of, is_within, original_senders, registered_domain, without_detail
from mailguard.store.throttle.table import DAY, RETRIED, WAITING, ThrottleTable

Attempt = Literal["new", "early", "retried"]

_NEIGHBOURHOOD_BITS = {4: 24, 6: 64}
_MOST_RECIPIENTS = 10
_MOST_SOUGHT = 30_000  # SQLite takes 32,766 parameters.
_ANYBODY = "*"
_MADE_FOR_ONE_MESSAGE = re.compile(r"[^@]*[0-9=]|[^@]{21}")


def attempt_names(
    ip: IPv4Address | IPv6Address,
    spf_domain: str,
    sender: str,
    people: Collection[str],
    signers: Collection[str] = (),
) -> list[str]:
    """What an attempt is noted under. `spf_domain` is one that passed, or empty; `signers` passed DKIM."""
    # A row for each of a thousand recipients would soon push every other sender out of the table.
    noted = people if len(set(people)) <= _MOST_RECIPIENTS else [_ANYBODY]
    return _names(_sources(ip, spf_domain, signers), [_lasting_sender(sender, spf_domain)], noted)


def related_names(
    ip: IPv4Address | IPv6Address,
    spf_domain: str,
    sender: str,
    people: Collection[str],
    signers: Collection[str] = (),
) -> list[str]:
    """What an earlier attempt may have been noted under: with other recipients, or by its exact names."""
    sources = {*_sources(ip, spf_domain, signers), spf_domain} - {""}
    return _names(sources, {_lasting_sender(sender, spf_domain), _untagged(sender)}, [*people, _ANYBODY])


def _sources(ip: IPv4Address | IPv6Address, spf_domain: str, signers: Collection[str]) -> set[str]:
    """A pool's hosts may lie in several networks, and each greet with a name of its own."""
    network = str(ip_network((ip, _NEIGHBOURHOOD_BITS[ip.version]), strict=False))
    proven = filter(None, (spf_domain, *sorted(signers)[:2]))
    return {network, *map(registered_domain, proven)}


def _lasting_sender(sender: str, spf_domain: str) -> str:
    """A bulk mailer makes up a bounce address for each message. Its domain stands for it, if it is proven."""
    address, domain = _untagged(sender), registered_domain(spf_domain) if spf_domain else ""
    is_made_up = domain and is_within(domain_of(address), domain) and _MADE_FOR_ONE_MESSAGE.match(address)
    return f"@{domain}" if is_made_up else address


def _untagged(sender: str) -> str:
    """Some servers tag the sender anew for each attempt."""
    return without_detail(original_senders(sender)[-1])


def _names(sources: Iterable[str], senders: Iterable[str], people: Iterable[str]) -> list[str]:
    triples = sorted(set(product(sources, senders, people)))
    return [hashlib.blake2b(ascii(triple).encode(), digest_size=10).hexdigest() for triple in triples]


def note_attempt(
    table: ThrottleTable, names: list[str], delay_seconds: float, related: Sequence[str] = ()
) -> Attempt:
    """It is a retry if an earlier attempt was noted under any of the names, or of the related ones."""
    sought = list(dict.fromkeys([*names, *related]))[:_MOST_SOUGHT]
    known = table.totals(RETRIED, sought)
    waiting = {} if known else table.totals(WAITING, sought)
    due = [name for name, total in waiting.items() if table.now - total.first >= 1000 * delay_seconds]
    if not (known or due):
        table.add(WAITING, [name for name in names if name not in waiting])
        return "early" if waiting else "new"
    # What was waiting is kept as retried too, since its other recipients may follow one by one.
    fresh = {name for name, total in known.items() if total.last >= table.now - DAY}
    renewed = sorted({*names, *known, *due} - fresh)
    table.remove(WAITING, list(waiting))
    table.remove(RETRIED, renewed)
    table.add(RETRIED, renewed)
    return "retried"

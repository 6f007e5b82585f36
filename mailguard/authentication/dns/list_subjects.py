"""What a DNS list is asked about an address or a host, and what it must never be asked."""

import functools
import random
from collections import Counter
from collections.abc import Iterable, Sequence
from ipaddress import IPv4Address, IPv6Address, ip_network
from typing import NamedTuple, TypeVar

from mailguard.core.addresses import MAX_NAME, canonical_domain, is_host_name, registered_domain

MAX_DOMAINS = 30
"""New questions to each list for one message."""
_KEPT_FOR_HOSTS = 6
"""Of those, however many domains there are."""
MAX_HOSTS = 20_000
_MAX_HOST = 120
"""A longer one may leave no room for a list's zone."""
MAX_UNICODE_HOSTS = 30
"""Punycode can take milliseconds for one."""

# They give nothing away, and are what a trial of a list uses.
_DOCUMENTATION = tuple(
    map(ip_network, ["192.0.2.0/24", "198.51.100.0/24", "203.0.113.0/24", "2001:db8::/32"])
)
_PRIVATE_TOP_LABELS = frozenset(
    [
        "alt",
        "arpa",
        "corp",
        "home",
        "internal",
        "intranet",
        "invalid",
        "lan",
        "local",
        "localdomain",
        "localhost",
        "onion",
    ]
)
_random = random.SystemRandom()
Item = TypeVar("Item")


class Subject(NamedTuple):
    text: str
    """A domain, a host or an address, for people."""
    labels: str
    """What goes in front of the list's zone."""
    within: str = ""
    """For a host, its registered domain."""


@functools.lru_cache(maxsize=2048)
def address_subject(address: IPv4Address | IPv6Address) -> Subject | None:
    """None for a private or reserved address."""
    if isinstance(address, IPv6Address):
        address = address.ipv4_mapped or IPv6Address(address.packed)
    is_site_local = isinstance(address, IPv6Address) and address.is_site_local
    is_public = address.is_global and not (address.is_multicast or address.is_reserved or is_site_local)
    if not is_public and not any(address in network for network in _DOCUMENTATION):
        return None
    return Subject(str(address), address.reverse_pointer.rsplit(".", 2)[0])


def host_subjects(hosts: Iterable[str]) -> tuple[list[Subject], int]:
    """The domains, hosts and IPv4 addresses, in order and once each, and how many hosts were too many."""
    # Only the end matters, so nothing that is put in front of a domain can hide it.
    distinct = list(dict.fromkeys([host[-MAX_NAME:] for host in hosts]))
    kept = choose(distinct, MAX_HOSTS)
    in_unicode = [host for host in kept if not host.isascii()]
    if len(in_unicode) > MAX_UNICODE_HOSTS:
        chosen = set(choose(in_unicode, MAX_UNICODE_HOSTS))
        kept = [host for host in kept if host.isascii() or host in chosen]
    subjects = [subject for host in kept for subject in _subjects_of(host)]
    return list(dict.fromkeys(subjects)), len(distinct) - len(kept)


@functools.lru_cache(maxsize=2048)
def _subjects_of(host: str) -> tuple[Subject, ...]:
    """Lists name one customer of a shared host, such as x.weebly.com, and do not name the host's domain."""
    labels = canonical_domain(host).split(".")[-7:]
    if labels[-1].isdecimal():
        try:
            subject = address_subject(IPv4Address(".".join(labels)))
        except ValueError:
            return ()
        return (subject,) if subject else ()
    if labels[-1] in _PRIVATE_TOP_LABELS:
        return ()
    while labels and not is_host_name(".".join(labels)):
        del labels[0]
    if not labels:
        return ()
    domain = registered_domain(whole := ".".join(labels))
    customer = ".".join(labels[-domain.count(".") - 2 :])
    names = [name for name in (customer, whole.removeprefix("www.")) if name.removeprefix("www.") != domain]
    hosts = [Subject(name, name, domain) for name in names if len(domain) < len(name) <= _MAX_HOST]
    return Subject(domain, domain), *hosts


def within_budget(subjects: Sequence[Subject]) -> list[Subject]:
    """Domains come first. Hosts are drawn by lot, each domain's in turn, so that none takes every place."""
    if len(subjects) <= MAX_DOMAINS:
        return list(subjects)
    hosts = [subject for subject in subjects if subject.within]
    domains = [subject for subject in subjects if not subject.within]
    domains = choose(domains, MAX_DOMAINS - min(len(hosts), _KEPT_FOR_HOSTS))
    _random.shuffle(hosts)
    drawn: Counter[str] = Counter()
    turns = {}
    for host in hosts:
        drawn[host.within] += 1
        turns[host] = drawn[host.within]
    return domains + sorted(hosts, key=turns.__getitem__)[: MAX_DOMAINS - len(domains)]


def choose(candidates: Sequence[Item], limit: int) -> list[Item]:
    """The first ones, the last ones, and the rest by lot, so that no place is safe from being checked."""
    if len(candidates) <= limit:
        return list(candidates)
    first, last = limit // 3, limit // 6
    drawn = _random.sample(candidates[first:-last], limit - first - last)
    return [*candidates[:first], *drawn, *candidates[-last:]]

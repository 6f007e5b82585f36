"""Where a message came from: outside the site, inside it, or somewhere that cannot be told."""

from ipaddress import IPv4Address, IPv6Address, ip_network
from typing import NamedTuple

from mailguard.config import Config
from mailguard.core.addresses import is_within, parse_ip
from mailguard.core.envelope import Envelope
from mailguard.filter.checks.check import Mail
from mailguard.message.headers.received import Hop, is_ours, outside_hop, return_path

# Such a client is a relay, a gateway that translates addresses, or a user: SPF would fail them all wrongly.
_PRIVATE = tuple(
    map(
        ip_network,
        [
            "10.0.0.0/8",
            "172.16.0.0/12",
            "192.168.0.0/16",
            "100.64.0.0/10",
            "169.254.0.0/16",
            "fc00::/7",
            "fe80::/10",
        ],
    )
)


class Origin(NamedTuple):
    ip: IPv4Address | IPv6Address | None = None
    """Set only for a client that is known to be outside the site."""
    helo: str = ""
    sender: str | None = None
    is_ours: bool = False
    """One of our users or hosts sent it."""


_OURS, _UNKNOWN = Origin(is_ours=True), Origin()


def needs_headers(envelope: Envelope) -> bool:
    """Whether the origin may have to be read from the message."""
    return envelope.arrival != "direct" and not envelope.sees_connection


def origin_of(mail: Mail, config: Config) -> Origin:
    """Before the message stage, mail from a gateway passes for our own."""
    if mail.stated_origin:
        return mail.stated_origin
    if not mail.parsed:
        return _find_origin(mail, config)
    mail.origin = mail.origin or _find_origin(mail, config)
    return mail.origin


def _find_origin(mail: Mail, config: Config) -> Origin:
    envelope, trusted = mail.envelope, config.own_networks
    told = parse_ip(envelope.client) if envelope.client else None
    if envelope.login:
        return _OURS
    if envelope.arrival == "direct":
        return _as_told(mail, told, config) if told else _UNKNOWN
    if told and not is_ours(told, trusted):
        return _as_told(mail, told, config)
    # The mail server names no client for what a program on its own host hands in.
    if told.is_loopback if told else envelope.in_transaction:
        return _OURS
    hop = outside_hop(mail.parsed.fields, trusted) if mail.parsed else None
    if not hop:
        return _OURS if told else _UNKNOWN
    if not hop.ip or not (told or _was_written_here(hop, config)):
        return _UNKNOWN
    return _OURS if hop.logged_in else _outside(hop.ip, hop.helo, _sender(mail, hop))


def _as_told(mail: Mail, ip: IPv4Address | IPv6Address, config: Config) -> Origin:
    if not needs_headers(mail.envelope):
        return _outside(ip, mail.envelope.helo, mail.envelope.sender)
    hop = outside_hop(mail.message.fields, config.server.trusted_networks)
    # The mail server's own Received header says whether this client logged in.
    if hop and hop.ip == ip and hop.logged_in:
        return _OURS
    return _outside(ip, mail.envelope.helo, _sender(mail, hop))


def _outside(ip: IPv4Address | IPv6Address, helo: str, sender: str | None) -> Origin:
    return _UNKNOWN if is_private(ip) else Origin(ip, helo, sender)


def is_private(ip: IPv4Address | IPv6Address) -> bool:
    return any(ip in network for network in _PRIVATE)


def _sender(mail: Mail, hop: Hop | None) -> str | None:
    told = mail.envelope.sender
    return return_path(mail.message.fields, hop) if told is None and hop else told


def _was_written_here(hop: Hop, config: Config) -> bool:
    """In mail that was fetched from a provider, the topmost hops are between the provider's own hosts."""
    server = config.server
    if server.trusted_networks or hop.by in config.people.server_names:
        return True
    domains = (*server.local_domains, *config.protect.domains)
    ours, theirs = server.name.lower(), hop.by
    is_our_name = is_within(theirs, ours) or theirs.startswith(ours + ".") or ours.partition(".")[0] == theirs
    return is_our_name or any(is_within(theirs, domain.name) for domain in domains)

"""Where a message came from: outside the site, inside it, or somewhere that cannot be told."""

from ipaddress import IPv4Address, IPv6Address, ip_network
from typing import NamedTuple

from mailguard.addresses import parse_ip
from mailguard.checks.check import Mail
from mailguard.config import Config
from mailguard.envelope import Envelope
from mailguard.message.received import is_ours, outside_hop, return_path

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
_TOLD_THE_CLIENT = ("smtp", "lmtp", "milter")


class Origin(NamedTuple):
    ip: IPv4Address | IPv6Address | None = None
    """Of a client that is known to be outside the site."""
    helo: str = ""
    sender: str | None = None
    is_ours: bool = False
    """One of our users or hosts sent it."""


_OURS, _UNKNOWN = Origin(is_ours=True), Origin()


def needs_headers(envelope: Envelope) -> bool:
    """Whether the origin can be found only in the message."""
    return envelope.via not in _TOLD_THE_CLIENT and (not envelope.client or envelope.sender is None)


def origin_of(mail: Mail, config: Config) -> Origin:
    envelope, trusted = mail.envelope, config.server.trusted_networks
    ip, helo, sender = parse_ip(envelope.client) if envelope.client else None, envelope.helo, envelope.sender
    if envelope.login:
        return _OURS
    if needs_headers(envelope):
        hop = outside_hop(mail.message.fields, trusted)
        if sender is None and hop:
            sender = return_path(mail.message.fields, hop)
        if not ip:
            if not hop or not hop.ip or hop.logged_in:
                return _OURS if hop and hop.logged_in else _UNKNOWN
            ip, helo = hop.ip, hop.helo
    # The mail server names no client for what a program on its own host hands in.
    if not ip or (envelope.arrival != "direct" and is_ours(ip, trusted)):
        return _OURS
    return _UNKNOWN if any(ip in network for network in _PRIVATE) else Origin(ip, helo, sender)

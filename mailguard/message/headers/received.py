"""Received headers: where a message entered the site."""

import re
from collections.abc import Iterator, Sequence
from ipaddress import IPv4Address, IPv6Address
from typing import NamedTuple

from mailguard.config.server import Network
from mailguard.core.addresses import parse_ip
from mailguard.core.envelope import UNNAMED_LOGIN
from mailguard.message.headers.fields import Field

_READ_BYTES = 1000
THIS_HOST = (IPv4Address("127.0.0.1"), IPv6Address("::1"))

# A client chooses its HELO name, which may look like an address. So only these whole forms are read.
_NAME = r"[^\s()]+"
_IP = r"(?:ipv6:)?(?P<ip>[0-9a-f.:]+)"
_REVERSE_NAME = r"(?![he]{2}lo )[^\s()\[\]=]+"
_EXIM_NOTES = rf"(?:port=\d+ ?)?(?:helo=(?P<helo>{_NAME}))?"
_FORMS = (
    # Postfix and Sendmail: from HELO (name [ip]). Exim: from name ([ip]:port helo=HELO).
    rf"from (?P<name>{_NAME}) \((?:{_REVERSE_NAME} )?\[{_IP}\](?::\d+)? ?{_EXIM_NOTES}",
    # Exim, for a client without a name: from [ip] (port=N helo=HELO).
    rf"from (?P<name>\[{_IP}\]) (?:by |\((?=port=|helo=|ident=){_EXIM_NOTES})",
    # Exchange: from HELO (ip).
    rf"from (?P<name>{_NAME}) \({_IP}\) by ",
)
# Addresses and comments hold the sender's own text, so the clauses are read by their place, after those.
_COMMENT = r"\((?:[^()]|\([^()]*\))*\)"
_COMMENTS = rf"(?: {_COMMENT})*"
_CLAUSES = rf"from \S+(?: \[{_IP}\])?{_COMMENTS} by (?P<by>{_NAME}){_COMMENTS}(?: with (?P<with>[\w-]+))?"
# A program on the host handed it in, or a delivery agent took it over a Unix socket.
_WITHIN_A_HOST = ("local", "lmtp")
_FETCHED = ("pop3", "imap")
_AFTER_LOGIN = ("esmtpa", "esmtpsa", "utf8smtpa", "utf8smtpsa")
# Postfix, with smtpd_sasl_authenticated_header.
_LOGIN_NAME = r"(?i)\(authenticated sender: (.+)\)"
_TOPMOST = re.compile(rb"(?im)^(?:received:(.*(?:\n[ \t].*)*)|\r?$)")
_TOPMOST_WITHIN_BYTES = 32 * 1024
_ENVELOPE_FROM = r"\s\(envelope-from\s+<([^<>\s]*)>\)"


class Hop(NamedTuple):
    """The first Received header, from the top, whose client is not one of ours."""

    place: int
    """Its index among the fields. The sender may have written anything below it."""
    ip: IPv4Address | IPv6Address | None
    """None if the header does not say who brought the message, in a form that we can rely on."""
    helo: str = ""
    logged_in: bool = False
    by: str = ""
    """The server that wrote the header."""


def is_ours(ip: IPv4Address | IPv6Address, trusted: Sequence[Network]) -> bool:
    return ip in THIS_HOST or any(ip in network.range for network in trusted)


def outside_hop(fields: list[Field], trusted: Sequence[Network]) -> Hop | None:
    """None if the message has only ever been on our own hosts."""
    for place, text in _received(fields):
        if (hop := _read(place, text)) and not (hop.ip and is_ours(hop.ip, trusted)):
            return hop
    return None


def began_within(fields: list[Field], networks: Sequence[Network]) -> bool:
    """Whether the message has only ever come from these networks or their own hosts, and from no login."""
    hops = filter(None, (_read(place, text) for place, text in _received(fields)))
    return all(hop.ip and is_ours(hop.ip, networks) and not hop.logged_in for hop in hops)


def login_in(fields: list[Field], trusted: Sequence[Network]) -> str | None:
    """Who logged in to hand the message to our servers: empty if they do not say, and None if nobody did."""
    for place, text in _received(fields):
        # Below a program's own hand-over, the headers are that program's word.
        if not (hop := _read(place, text)) or not hop.ip:
            return None
        if hop.logged_in:
            return _login_name(text)
        if not is_ours(hop.ip, trusted):
            return None
    return None


def _received(fields: list[Field]) -> Iterator[tuple[int, str]]:
    for place, (name, value) in enumerate(fields):
        if name == b"received":
            yield place, " ".join(value[:_READ_BYTES].decode("ascii", "replace").lower().split())


def topmost_login(raw: bytes, client: str) -> str:
    """Who logged in, by the topmost Received header, which the server that took it from `client` wrote."""
    topmost = _TOPMOST.search(raw, 0, _TOPMOST_WITHIN_BYTES)
    if not topmost or not topmost[1] or (b"SMTPA" not in topmost[1] and b"SMTPSA" not in topmost[1]):
        return ""
    text = " ".join(topmost[1][: 2 * _READ_BYTES].decode(errors="replace").split())
    hop = _read(0, text.lower())
    if not (hop and hop.logged_in and str(hop.ip) == client):
        return ""
    return _login_name(text) or UNNAMED_LOGIN


def _login_name(text: str) -> str:
    """Postfix names the login last. An earlier comment may quote the client's certificate."""
    clauses = re.match(_CLAUSES, text, re.IGNORECASE)
    comments = re.findall(_COMMENT, text[: clauses.start("by")]) if clauses else []
    return named[1] if comments and (named := re.fullmatch(_LOGIN_NAME, comments[-1])) else ""


def return_path(fields: list[Field], hop: Hop) -> str | None:
    """The envelope's sender as one of our servers noted it, or None."""
    for name, value in fields[: hop.place + 1]:
        text = value[:_READ_BYTES].decode(errors="replace").strip()
        if name == b"return-path":
            return text.removeprefix("<").removesuffix(">")
        if name == b"received" and (noted := re.search(_ENVELOPE_FROM, text)):
            return noted[1]
    return None


def _read(place: int, text: str) -> Hop | None:
    """None for a step within one host."""
    clauses = re.match(_CLAUSES, text)
    by, protocol = (clauses["by"], clauses["with"] or "") if clauses else ("", "")
    found = next(filter(None, (re.match(form, text) for form in _FORMS)), None)
    if not text.startswith("from ") or (not found and protocol.startswith(_WITHIN_A_HOST)):
        return None
    if not found or protocol.startswith(_FETCHED):
        return Hop(place, None)
    try:
        ip = parse_ip(found["ip"])
    except ValueError:
        return Hop(place, None)
    return Hop(place, ip, found.groupdict().get("helo") or found["name"], protocol in _AFTER_LOGIN, by)

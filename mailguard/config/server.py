"""The daemon: listeners, the next hop, protocol limits and the log."""

import os
import re
from functools import cached_property
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network
from pathlib import Path
from typing import Annotated, Literal

from msgspec import Meta

from mailguard.config.endpoint import Endpoint, RelayEndpoint
from mailguard.config.section import Section
from mailguard.core.addresses import canonical_domain, parse_network, readable

DEFAULT_LISTENER = Endpoint("127.0.0.1:10025")
AFTER_QUEUE_HELO = "after-queue.invalid"
"""A trusted client that greets with this name has accepted its mail already, so none is rejected as spam."""
Count = Annotated[int, Meta(ge=1)]
Seconds = Annotated[float, Meta(gt=0, le=86400)]


class Network:
    """An IP address or a CIDR range."""

    FORM = "an IP address or a network such as 192.0.2.0/24"

    def __init__(self, text: str) -> None:
        try:
            self.range: IPv4Network | IPv6Network = parse_network(str(text))
        except ValueError:
            raise ValueError(f"expected {self.FORM}") from None

    def __str__(self) -> str:
        return str(self.range)


class Domain:
    """A mail domain, in ASCII or Unicode."""

    FORM = "a domain such as example.org, without wildcards"

    def __init__(self, text: str) -> None:
        typed = str(text).strip().lower().removesuffix(".")
        if not all(re.fullmatch(r"[a-z0-9_\-\xa1-\U0010ffff]+", label) for label in typed.split(".")):
            raise ValueError(f"expected {self.FORM}")
        self.name = canonical_domain(str(text))
        if not all(self.name.split(".")):
            raise ValueError(f"expected {self.FORM}")
        self.spellings = {self.name.encode(), readable(self.name).encode(), typed.encode()}

    def __str__(self) -> str:
        return readable(self.name)


class SocketMode:
    """Who may connect to a Unix socket."""

    FORM = "a mode such as 600, 660 or 666"
    _MODES = (0o600, 0o660, 0o666, 0o700, 0o770, 0o777)

    def __init__(self, text: str) -> None:
        # YAML reads 0660 as the number 432. No mode's octal digits are another's decimal ones.
        digits = str(text).lstrip("0o")
        self.bits = next((mode for mode in self._MODES if digits in (f"{mode:o}", str(mode))), 0)
        if not self.bits:
            raise ValueError(f"expected {self.FORM}")

    def __str__(self) -> str:
        return f"{self.bits:o}"


class Proxies(Section, frozen=True):
    listen: Annotated[
        tuple[Network, ...],
        Meta(
            description="Load balancers that open each SMTP connection with a PROXY header (version 1 or 2). "
            "The client that it names is trusted only if it is in `server.trusted_networks`."
        ),
    ] = ()
    lmtp: Annotated[tuple[Network, ...], Meta(description="The same for the LMTP listener.")] = ()
    milter: Annotated[tuple[Network, ...], Meta(description="The same for the milter listener.")] = ()
    spamd: Annotated[tuple[Network, ...], Meta(description="The same for the spamd listener.")] = ()

    def has(self, listener: str, ip: IPv4Address | IPv6Address) -> bool:
        """`listener` is its key under `server`."""
        return any(ip in network.range for network in getattr(self, listener, ()))


class ServerSettings(Section, frozen=True, dict=True):
    listen: Annotated[
        Endpoint | None,
        Meta(description="The SMTP listener. With no listener of any kind named, `127.0.0.1:10025`."),
    ] = None
    lmtp: Annotated[Endpoint | None, Meta(description="The LMTP listener.")] = None
    milter: Annotated[Endpoint | None, Meta(description="The milter listener.")] = None
    spamd: Annotated[Endpoint | None, Meta(description="The listener for SpamAssassin's clients.")] = None
    http: Annotated[
        Endpoint | None, Meta(description="The listener for the console, the API, health and metrics.")
    ] = None
    relay: Annotated[RelayEndpoint, Meta(description="The next hop.")] = RelayEndpoint("127.0.0.1:10026")
    maildir: Annotated[Path | None, Meta(description="Deliver to this Maildir instead of a next hop.")] = None
    workers: Annotated[
        Annotated[int, Meta(ge=1, le=256)] | None,
        Meta(description="How many processes handle mail. Unset, one for each processor, up to 8."),
    ] = None
    hostname: Annotated[
        str,
        Meta(
            pattern=r"^[A-Za-z0-9_.-]{0,253}\Z",
            description="Our name in greetings, Received and Authentication-Results. Unset, the machine's.",
        ),
    ] = ""
    trusted_networks: Annotated[
        tuple[Network, ...],
        Meta(
            description="Clients that may send to anyone, use XFORWARD and use the listeners other than "
            "SMTP. Unset, the clients of a listener on loopback. Once set, loopback counts only if listed."
        ),
    ] = ()
    proxies: Annotated[
        Proxies, Meta(description="For each listener, the addresses that speak the PROXY protocol to it.")
    ] = Proxies()
    local_domains: Annotated[
        tuple[Domain, ...],
        Meta(description="The domains that any SMTP client may send to. Subdomains must be listed too."),
    ] = ()
    postmaster: Annotated[
        str,
        Meta(
            pattern=r"^(?:[\w.+=-]+(?:@[\w.-]+)?)?\Z",
            description="The address that mailguard's own notices come from, and that is told of trouble. "
            "Unset, `postmaster` at the first of `local_domains` or `protect.domains`.",
        ),
    ] = ""
    weekly_report: Annotated[
        bool | None,
        Meta(
            description="Mail last week's report to the postmaster on Mondays at 07:00. Unset, it is sent "
            "only if `postmaster` is set."
        ),
    ] = None
    socket_owner: Annotated[
        str, Meta(description="The owner of our Unix sockets: `user`, `user:group` or `:group`.")
    ] = ""
    socket_mode: Annotated[SocketMode, Meta(description="The mode of our Unix sockets.")] = SocketMode("660")
    tls_certificate: Annotated[
        Path | None, Meta(description="A PEM certificate chain. With it, SMTP and LMTP offer STARTTLS.")
    ] = None
    tls_key: Annotated[
        Path | None, Meta(description="The certificate's private key, unless it is in the same file.")
    ] = None
    relay_tls: Annotated[
        bool, Meta(description="Require STARTTLS and a valid certificate of the next hop.")
    ] = False
    relay_tls_ca: Annotated[
        Path | None, Meta(description="The authorities that vouch for the next hop. Unset, the system's.")
    ] = None
    relay_tls_name: Annotated[
        str, Meta(description="The name that the next hop's certificate must bear. Unset, its host.")
    ] = ""
    milter_score_authenticated: Annotated[
        bool, Meta(description="Have the milter score mail from senders who logged in, too.")
    ] = False
    milter_quarantine_spam: Annotated[
        bool, Meta(description="Have the milter hold all spam that is not rejected in the quarantine.")
    ] = False
    spamd_allow_tell: Annotated[
        bool, Meta(description="Let every spamd client teach and unteach, for the site or for any user.")
    ] = False

    def __post_init__(self) -> None:
        proxies = self.proxies
        for_servers = (*proxies.lmtp, *proxies.milter, *proxies.spamd)
        # A proxy can name any trusted client.
        for key, entries in (
            ("trusted_networks", self.trusted_networks),
            ("proxies", proxies.listen + for_servers),
        ):
            for network in (entry.range for entry in entries):
                if network.prefixlen < (8 if network.version == 4 else 7):
                    raise ValueError(f"{key}: trusting all of {network} would make an open relay")
        if not self.trusted_networks and (for_servers or (proxies.listen and not self.local_domains)):
            raise ValueError(
                "proxies: all their clients would be refused; set trusted_networks, or for SMTP local_domains"
            )
        if self.tls_key and not self.tls_certificate:
            raise ValueError("tls_key needs tls_certificate")
        if (self.relay_tls_ca or self.relay_tls_name) and not self.relay_tls:
            raise ValueError("relay_tls_ca and relay_tls_name need relay_tls: true")
        if self.relay_tls and self.relay.path and not self.relay_tls_name:
            raise ValueError("relay_tls over a Unix socket needs relay_tls_name")

    @property
    def mails_report(self) -> bool:
        """By default only to a configured postmaster: a guessed address may not exist, or may not want it."""
        return bool(self.postmaster) if self.weekly_report is None else self.weekly_report

    @cached_property
    def name(self) -> str:
        return self.hostname or os.uname().nodename


class Limits(Section, frozen=True):
    # Mail past `message_bytes` or `hops` is refused for good, so each has a floor against a slip.
    message_bytes: Annotated[
        int,
        Meta(ge=1000, description="The largest message taken. After the queue, up to `buffered_bytes` is."),
    ] = 50 * 1024 * 1024
    buffered_bytes: Annotated[
        Count,
        Meta(description="How much of large messages a worker holds at once. Further ones are deferred."),
    ] = 256 * 1024 * 1024
    recipients: Annotated[Count, Meta(description="The most recipients of one message.")] = 1000
    hops: Annotated[int, Meta(ge=10, description="A message with more Received headers is in a loop.")] = 50
    connections: Annotated[Count, Meta(description="The most clients at once, over all workers.")] = 2000
    connections_per_client: Annotated[
        Count, Meta(description="The most connections from one untrusted IPv4 address or IPv6 /64.")
    ] = 50
    idle_seconds: Annotated[Seconds, Meta(description="How long a client may stay silent.")] = 300
    data_seconds: Annotated[Seconds, Meta(description="How long a client may take to send a message.")] = 1800
    relay_seconds: Annotated[
        Seconds, Meta(description="How long the next hop may take over each step but the last.")
    ] = 90
    # RFC 5321, 4.5.3.2.6.
    relay_final_seconds: Annotated[
        Seconds,
        Meta(
            description="How long it may take to answer a whole message. Giving up then risks a second copy."
        ),
    ] = 600
    drain_seconds: Annotated[
        Seconds, Meta(description="How long messages under way get to finish when the daemon stops.")
    ] = 30


class LogSettings(Section, frozen=True):
    format: Annotated[
        Literal["text", "json"], Meta(description="With `json`, the daemon logs one JSON object a line.")
    ] = "text"

"""The checks: the resolver, sender authentication, DNS lists, protected names, greylisting and limits."""

from ipaddress import ip_address
from typing import Annotated

from msgspec import Meta, field

from mailguard.config.endpoint import Endpoint
from mailguard.config.section import Section
from mailguard.config.server import Domain
from mailguard.core.addresses import canonical_address, domain_of, parse_user

MAX_LISTS = 16
_Limit = Annotated[int, Meta(ge=1, le=10**9)]


class DnsServer:
    FORM = "an IP address, with or without a port, such as 127.0.0.1, 127.0.0.1:5353 or [::1]:53"

    def __init__(self, text: str) -> None:
        self.text = str(text).strip()
        try:
            has_port = "]:" in self.text or self.text.count(":") == 1
            host = Endpoint(self.text).host if has_port else self.text.strip("[]")
            if host != "localhost":
                ip_address(host)
        except ValueError:
            raise ValueError(f"expected {self.FORM}") from None

    def __str__(self) -> str:
        return self.text


class ListZone:
    FORM = "a list's zone, such as bl.example, or with the codes that count, bl.example=127.0.0.[2..11]"

    def __init__(self, text: str) -> None:
        from mailguard.config.dns_list import DnsListEntry

        self.entry = DnsListEntry(str(text))
        self._codes = "".join(str(text).partition("=")[1:])

    def __str__(self) -> str:
        """Without the key that some lists have in their zone."""
        return self.entry.name + self._codes


class MailAddress:
    FORM = "a mail address"

    def __init__(self, text: str) -> None:
        try:
            self.address = canonical_address(parse_user(str(text)))
            if not domain_of(self.address):
                raise ValueError
        except ValueError:
            raise ValueError(f"expected {self.FORM}") from None

    def __str__(self) -> str:
        return self.address


class DnsSettings(Section, frozen=True):
    servers: Annotated[
        tuple[DnsServer, ...],
        Meta(description="The resolvers to ask. Unset, `$MAILGUARD_DNS_SERVERS`, or else the system's."),
    ] = ()
    timeout_seconds: Annotated[
        float, Meta(gt=0, le=60, description="How long a message may wait for all its look-ups together.")
    ] = 2


class CheckSettings(Section, frozen=True):
    authentication: Annotated[
        bool | None,
        Meta(
            description="Verify SPF, DKIM, DMARC and ARC. Unset, the daemon does, and `filter` does if "
            "`dns.servers` is set."
        ),
    ] = None
    arc_sealers: Annotated[
        tuple[Domain, ...],
        Meta(description="Mailing lists and forwarders whose ARC seal excuses a DMARC failure."),
    ] = ()
    client_lists: Annotated[
        tuple[ListZone, ...],
        Meta(description="DNS lists of IP addresses. Mail from a listed client is spam."),
    ] = ()
    domain_lists: Annotated[
        tuple[ListZone, ...],
        Meta(description="DNS lists of domains. Mail with a listed sender, signer or link is spam."),
    ] = ()
    clamav: Annotated[
        Endpoint | None,
        Meta(
            description="clamd's socket. Infected mail is never delivered, and mail waits while it is down."
        ),
    ] = None
    clamav_timeout_seconds: Annotated[
        float, Meta(gt=0, le=600, description="How long a scan may take before the message is deferred.")
    ] = 45

    def __post_init__(self) -> None:
        if len(self.client_lists) + len(self.domain_lists) > MAX_LISTS:
            raise ValueError(f"expected at most {MAX_LISTS} DNS lists in all")

    @property
    def authenticates(self) -> bool:
        return self.authentication is not False


class ProtectSettings(Section, frozen=True):
    domains: Annotated[
        tuple[Domain, ...],
        Meta(description="Your domains. Unauthenticated outside mail from them, or below them, is spam."),
    ] = ()
    names: Annotated[
        dict[str, tuple[MailAddress, ...]],
        Meta(
            description="People's names, each with their address or addresses. The name on any other is spam."
        ),
    ] = field(default_factory=dict)
    services: Annotated[
        tuple[Domain, ...],
        Meta(description="Domains whose authenticated mail may show those names, such as a code forge's."),
    ] = ()
    brands: Annotated[
        dict[str, tuple[Domain, ...]],
        Meta(description="More brands to guard against imitation, each with its real domain or domains."),
    ] = field(default_factory=dict)

    def __post_init__(self) -> None:
        for name, domains in self.brands.items():
            if not domains or not any(map(str.isalpha, name)):
                raise ValueError(f"brands: expected `A Name: domain`, not {name!r}")
        for name, addresses in self.names.items():
            if not addresses or not any(map(str.isalpha, name)):
                raise ValueError(f"names: expected `A Name: address`, not {name!r}")


class GreylistSettings(Section, frozen=True):
    enabled: Annotated[bool, Meta(description="Have strangers whose mail is doubtful try again later.")] = (
        False
    )
    delay_seconds: Annotated[
        float, Meta(gt=0, le=7200, description="How long after the first attempt a retry is taken.")
    ] = 300


class OutboundSettings(Section, frozen=True):
    recipients_per_hour: Annotated[
        _Limit | None, Meta(description="Defer a login's mail past this many recipients in an hour.")
    ] = None
    suspend_after_spam: Annotated[
        _Limit | None,
        Meta(description="Suspend a login after this many spam messages in a day, and tell the postmaster."),
    ] = None

    @property
    def has_limits(self) -> bool:
        return bool(self.recipients_per_hour or self.suspend_after_spam)

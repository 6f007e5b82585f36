"""The daemon: listeners, the next hop and protocol limits."""

from ipaddress import IPv4Network, IPv6Network, ip_network
from pathlib import Path
from typing import Annotated

from msgspec import Meta

from mailguard.config.section import Section
from mailguard.endpoint import Endpoint, RelayEndpoint


class Network:
    """An IP address or a CIDR range."""

    FORM = "an IP address or a network such as 192.0.2.0/24"

    def __init__(self, text: str) -> None:
        try:
            self.range: IPv4Network | IPv6Network = ip_network(text)
        except ValueError:
            raise ValueError(f"expected {self.FORM}") from None

    def __str__(self) -> str:
        return str(self.range)


class ServerSettings(Section, frozen=True):
    listen: Annotated[
        Endpoint | None,
        Meta(description="The SMTP listener. With no listener of any kind named, `127.0.0.1:10025`."),
    ] = None
    relay: Annotated[RelayEndpoint, Meta(description="The next hop.")] = RelayEndpoint("127.0.0.1:10026")
    maildir: Annotated[Path | None, Meta(description="Deliver to this Maildir instead of a next hop.")] = None
    trusted_networks: Annotated[
        tuple[Network, ...], Meta(description="Clients that may send to anyone and use XFORWARD.")
    ] = ()


class Limits(Section, frozen=True):
    message_bytes: Annotated[int, Meta(ge=1, description="The largest message taken.")] = 50 * 1024 * 1024

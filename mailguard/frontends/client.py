"""An accepted connection, and whether its other end is trusted."""

import functools
import socket
from collections.abc import Callable
from dataclasses import dataclass
from ipaddress import IPv4Address, IPv6Address

from mailguard.config.server import ServerSettings


@dataclass
class Client:
    socket: socket.socket
    """The front end's to use and to close, as with `asyncio.open_connection(sock=...)`."""
    ip: IPv4Address | IPv6Address | None
    """None on a Unix socket."""
    local_listener: bool
    stopping: bool = False
    """The daemon is stopping: finish the message under way, then hang up."""
    on_stop: Callable[[], None] | None = None
    """Set by the front end, to hang up at once if it is between messages when `stopping` is set."""

    @functools.cached_property
    def address(self) -> str:
        return str(self.ip) if self.ip else ""

    def is_trusted(self, settings: ServerSettings) -> bool:
        return self.ip is None or is_trusted(self.ip, self.local_listener, settings)


def is_trusted(ip: IPv4Address | IPv6Address, local_listener: bool, settings: ServerSettings) -> bool:
    if settings.trusted_networks:
        return any(ip in network.range for network in settings.trusted_networks)
    # On a public listener a loopback address proves nothing: port forwarders give it to strangers.
    return local_listener and ip.is_loopback

"""An accepted connection, and whether its other end is trusted."""

import socket
from collections.abc import Callable
from dataclasses import dataclass
from ipaddress import IPv4Address, IPv6Address

from mailguard.config.server import ServerSettings
from mailguard.message.headers.received import THIS_HOST


@dataclass
class Client:
    socket: socket.socket
    """The front end's to use and to close, as with `asyncio.open_connection(sock=...)`."""
    ip: IPv4Address | IPv6Address | None
    """None on a Unix socket. Behind a proxy, the client that it names, or its own if it names none."""
    local_listener: bool
    is_unnamed: bool = False
    """A proxy brought it, and did not say from where."""
    stopping: bool = False
    """The daemon is stopping: finish the message under way, then hang up."""
    on_stop: Callable[[], None] | None = None
    """Set by the front end, to hang up at once if it is between messages when `stopping` is set."""

    def name_by_proxy(self, named: IPv4Address | IPv6Address | None) -> None:
        """From here on, nothing that the proxy may do is granted to its client."""
        assert self.ip
        self.local_listener = False
        # Another host's loopback is not ours.
        self.is_unnamed = not named or named.is_unspecified or (named.is_loopback and not self.ip.is_loopback)
        if not self.is_unnamed:
            self.ip = named

    def address(self, settings: ServerSettings) -> str:
        """Empty if it is unknown. A stranger who seems to be this host came through a port forwarder."""
        if not self.ip or self.is_unnamed or (self.ip in THIS_HOST and not self.is_trusted(settings)):
            return ""
        return str(self.ip)

    def is_trusted(self, settings: ServerSettings) -> bool:
        return self.ip is None or (not self.is_unnamed and is_trusted(self.ip, self.local_listener, settings))


def is_trusted(ip: IPv4Address | IPv6Address, local_listener: bool, settings: ServerSettings) -> bool:
    if settings.trusted_networks:
        return any(ip in network.range for network in settings.trusted_networks)
    # On a public listener a loopback address proves nothing: port forwarders give it to strangers.
    return local_listener and ip.is_loopback

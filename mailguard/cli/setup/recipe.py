"""What the recipes share: the listener to name, and the form in which they are printed."""

from ipaddress import ip_address

from mailguard.config.endpoint import Endpoint
from mailguard.config.server import DEFAULT_LISTENER, ServerSettings
from mailguard.core.errors import MailguardError
from mailguard.server.daemon.listeners import named_endpoints
from mailguard.server.frontends.client import is_trusted

_USUAL = {
    "listen": DEFAULT_LISTENER,
    "lmtp": Endpoint("127.0.0.1:10024"),
    "milter": Endpoint("127.0.0.1:10027"),
    "spamd": Endpoint("127.0.0.1:10783"),
}
_LOOPBACK_FOR = {"0.0.0.0": "127.0.0.1", "::": "[::1]", "localhost": "127.0.0.1"}


def from_this_host(listener: Endpoint) -> Endpoint:
    """The address by which a program on this machine reaches the listener."""
    loopback = _LOOPBACK_FOR.get(listener.host)
    return Endpoint(f"{loopback}:{listener.port}") if loopback else listener


def keep_default_listener(server: ServerSettings) -> str:
    """A comment for a site that is about to name its first listener, which closes the default one."""
    if named_endpoints(server):
        return ""
    return f"# If mail now comes in on {DEFAULT_LISTENER}, keep that open: set server.listen to it too.\n"


class Recipe:
    def __init__(self, summary: str) -> None:
        self._parts = [_comment(summary)]

    def add(self, place: str, lines: str) -> None:
        self._parts.append(f"# ---- {place}\n{lines}")

    def note(self, text: str) -> None:
        self._parts.append(_comment(text))

    def listener(self, server: ServerSettings, setting: str) -> Endpoint:
        """Where the mail server finds us. If that listener is not set, the recipe starts by setting it."""
        listener: Endpoint | None = getattr(server, setting)
        if not listener:
            listener = _USUAL[setting]
            if setting != "listen" or named_endpoints(server):
                lines = f"{keep_default_listener(server)}server:\n  {setting}: {listener}\n"
                self.add("mailguard.yaml (then restart mailguard)", lines)
        address = from_this_host(listener)
        if address.path:
            self.note("The mail server's user must be able to write to the socket: see server.socket_owner.")
        elif address.is_local and not is_trusted(ip_address(address.host), listener.is_local, server):
            raise MailguardError(
                f"a mail server on this machine would not be trusted on {listener}: "
                f"add {address.host} to server.trusted_networks"
            )
        return address

    def __str__(self) -> str:
        return "\n".join(self._parts)


def _comment(text: str) -> str:
    return "".join(f"# {line}\n" for line in text.splitlines())

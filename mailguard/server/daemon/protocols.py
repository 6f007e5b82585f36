"""The protocols that the daemon can listen for."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from mailguard.filter.gateway import Gateway
from mailguard.server.frontends import milter, smtp, spamd
from mailguard.server.frontends.client import Client


@dataclass(frozen=True)
class Protocol:
    name: str
    """In the log, and as the FileDescriptorName of a systemd socket."""
    setting: str
    """The key under `server` that holds its address."""
    serve: Callable[[Gateway, Client], Awaitable[None]] | None
    """Handles one connection to its end, in a worker. HTTP has a process of its own instead."""
    busy: bytes = b""
    """Sent before hanging up on a client that is over a connection limit."""
    untrusted: bytes = b""
    """Sent before hanging up on a client outside the trusted networks."""
    admits_untrusted: bool = False
    """Whether the front end itself limits what an untrusted client can do."""
    client_speaks_first: bool = False


SMTP = Protocol("smtp", "listen", smtp.serve_smtp, smtp.BUSY, admits_untrusted=True)
HTTP = Protocol("http", "http", None, admits_untrusted=True)
PROTOCOLS = (
    SMTP,
    Protocol("lmtp", "lmtp", smtp.serve_lmtp, smtp.BUSY, smtp.UNTRUSTED),
    Protocol("milter", "milter", milter.serve),
    Protocol("spamd", "spamd", spamd.serve, spamd.BUSY, spamd.UNTRUSTED, client_speaks_first=True),
    HTTP,
)

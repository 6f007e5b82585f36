"""The protocols that the daemon listens for, and their sockets. None may let untrusted clients in."""

import contextlib
import errno
import os
import shutil
import socket
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from pathlib import Path

from mailguard.config.endpoint import Endpoint
from mailguard.config.server import DEFAULT_LISTENER, ServerSettings
from mailguard.core.addresses import parse_ip
from mailguard.core.errors import MailguardError
from mailguard.filter.gateway import Gateway
from mailguard.server.daemon import systemd
from mailguard.server.frontends import milter, smtp, spamd
from mailguard.server.frontends.client import Client

_BACKLOG = 1024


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


@dataclass(frozen=True)
class Listener:
    protocol: Protocol
    socket: socket.socket
    endpoint: Endpoint
    own_file: Path | None = None
    """A Unix socket's file, unless it is systemd's."""

    def remove(self) -> None:
        self.socket.close()
        if self.own_file:
            with contextlib.suppress(OSError):
                self.own_file.unlink()


def named_endpoints(settings: ServerSettings) -> dict[Protocol, Endpoint]:
    return {protocol: at for protocol in PROTOCOLS if (at := getattr(settings, protocol.setting))}


def open_listeners(settings: ServerSettings) -> list[Listener]:
    """A socket from systemd takes the place of the address configured for its protocol."""
    by_name = {protocol.name: protocol for protocol in PROTOCOLS}
    listeners = [
        Listener(by_name.get(name, SMTP), sock, _bound_to(sock)) for name, sock in systemd.passed_sockets()
    ]
    wanted = named_endpoints(settings) or ({} if listeners else {SMTP: DEFAULT_LISTENER})
    for listener in listeners:
        check_exposure(listener.protocol, listener.endpoint, settings)
        wanted.pop(listener.protocol, None)
    try:
        for protocol, endpoint in wanted.items():
            listeners.append(_open(protocol, endpoint, settings))
    except MailguardError:
        for listener in listeners:
            listener.remove()
        raise
    for listener in listeners:
        listener.socket.setblocking(False)
        if not listener.endpoint.path:
            # Each connection inherits it.
            listener.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listeners


def check_exposure(protocol: Protocol, endpoint: Endpoint, settings: ServerSettings) -> None:
    if protocol is SMTP and not settings.maildir and endpoint == settings.relay:
        raise MailguardError(f"the next hop, {endpoint}, is our own listener, so mail would loop")
    if endpoint.is_local or settings.trusted_networks:
        return
    if protocol is SMTP and not settings.local_domains:
        raise MailguardError(
            f"listening on {endpoint} could make an open relay: set server.local_domains (whose mail is "
            "taken from anyone) or server.trusted_networks (who may send anywhere)"
        )
    if not protocol.admits_untrusted:
        raise MailguardError(
            f"{protocol.name} has no authentication: to listen on {endpoint}, "
            "name its clients in server.trusted_networks"
        )


def _open(protocol: Protocol, endpoint: Endpoint, settings: ServerSettings) -> Listener:
    check_exposure(protocol, endpoint, settings)
    try:
        if endpoint.path:
            path = Path(endpoint.path).absolute()
            return Listener(protocol, _listen_on_file(endpoint.path, settings), endpoint, path)
        # Of a name's addresses, the IPv4 one is what mail servers try first.
        family, *_, address = min(socket.getaddrinfo(endpoint.host, endpoint.port, type=socket.SOCK_STREAM))
        everywhere = endpoint.host == "::"
        sock = socket.create_server(address, family=family, backlog=_BACKLOG, dualstack_ipv6=everywhere)
        if protocol.client_speaks_first:
            # The request is then there when we accept, which saves a wait on each connection.
            sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_DEFER_ACCEPT, 1)
        return Listener(protocol, sock, _bound_to(sock))
    except (OSError, ValueError, LookupError) as error:
        cause = getattr(error, "strerror", None) or str(error)
        raise MailguardError(
            f"cannot listen for {protocol.name} on {endpoint}: {cause.partition(' (while')[0]}"
        ) from None


def _listen_on_file(path: str, settings: ServerSettings) -> socket.socket:
    if Path(path).is_socket():
        with socket.socket(socket.AF_UNIX) as probe:
            probe.setblocking(False)
            if probe.connect_ex(path) == errno.ECONNREFUSED:
                os.unlink(path)
    sock = socket.socket(socket.AF_UNIX)
    umask = os.umask(0o777 & ~settings.socket_mode.bits)
    try:
        sock.bind(path)
    finally:
        os.umask(umask)
    user, _, group = settings.socket_owner.partition(":")
    if user:
        shutil.chown(path, user=int(user) if user.isdecimal() else user)
    if group:
        shutil.chown(path, group=int(group) if group.isdecimal() else group)
    sock.listen(_BACKLOG)
    return sock


def _bound_to(sock: socket.socket) -> Endpoint:
    name = sock.getsockname()
    if sock.family == socket.AF_UNIX:
        return Endpoint(f"unix:{os.fsdecode(name).replace(chr(0), '@')}")
    ip = parse_ip(name[0])
    return Endpoint(f"[{ip}]:{name[1]}" if ip.version == 6 else f"{ip}:{name[1]}")

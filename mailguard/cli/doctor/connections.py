"""The listeners and the next hop, each asked in its own protocol."""

import asyncio
import socket
from collections.abc import Iterator

from mailguard.cli.doctor.finding import Finding
from mailguard.cli.doctor.kept_mail import may_hold
from mailguard.cli.doctor.state import obstacle_to_writing
from mailguard.cli.setup.recipe import from_this_host
from mailguard.config import Config
from mailguard.config.endpoint import Endpoint
from mailguard.config.server import DEFAULT_LISTENER, Proxies
from mailguard.core.addresses import parse_ip
from mailguard.core.errors import MailguardError
from mailguard.delivery.relay import Relay
from mailguard.filter.setup import listener_tls
from mailguard.records.quarantine.sharing import count_at_hand
from mailguard.server.daemon.listeners import SMTP, Protocol, check_exposure, named_endpoints
from mailguard.server.frontends.milter import wire

_PATIENCE_SECONDS = 5
_EVERY_ACTION = 0x1FF
# For each protocol, what to say, and what a sound answer holds.
_PROBES = {
    "smtp": (b"", b" ESMTP mailguard "),
    "lmtp": (b"", b" LMTP mailguard "),
    "milter": (
        wire.packet(wire.NEGOTIATE, wire.OPTIONS.pack(wire.VERSION, _EVERY_ACTION, 0)),
        b"\0\0\0\x0d" + wire.NEGOTIATE,
    ),
    "spamd": (b"PING SPAMC/1.5\r\n\r\n", b" 0 PONG"),
    "http": (b"GET /healthz HTTP/1.0\r\n\r\n", b"Server: mailguard"),
}


def check_certificate(config: Config) -> Iterator[Finding]:
    try:
        if listener_tls(config.server):
            yield Finding("certificate", f"{config.server.tls_certificate} can be used")
    except MailguardError as error:
        yield Finding("certificate", str(error), "correct server.tls_certificate and server.tls_key")


def check_listeners(config: Config) -> Iterator[Finding]:
    for protocol, endpoint in _listeners(config).items():
        try:
            check_exposure(protocol, endpoint, config.server)
        except MailguardError as error:
            yield Finding(protocol.name, str(error), "change that setting; the daemon will not start with it")
        else:
            yield _probe(protocol, endpoint, config.server.proxies)


def _listeners(config: Config) -> dict[Protocol, Endpoint]:
    return named_endpoints(config.server) or {SMTP: DEFAULT_LISTENER}


def _probe(protocol: Protocol, endpoint: Endpoint, proxies: Proxies) -> Finding:
    question, sign = _PROBES.get(protocol.name, (b"", b""))
    try:
        with _connect(from_this_host(endpoint)) as sock:
            if not endpoint.path and proxies.has(protocol.setting, ip := parse_ip(sock.getsockname()[0])):
                question = f"PROXY TCP{ip.version} {ip} {ip} 1 {endpoint.port}\r\n".encode() + question
            try:
                sock.sendall(question)
                answer = sock.recv(1024) if sign else b""
            except OSError:
                answer = b""
    except PermissionError:
        remedy = "see server.socket_owner and server.socket_mode"
        return Finding(protocol.name, f"this user may not connect to {endpoint}", remedy)
    except (OSError, UnicodeError) as error:
        remedy = "start `mailguard serve`, or restart it if this listener is new"
        return Finding(protocol.name, f"nothing listens on {endpoint}: {error}", remedy)
    if sign in answer:
        return Finding(protocol.name, f"answering on {endpoint}")
    return Finding(
        protocol.name,
        f"{endpoint} answers {answer.decode(errors='replace').strip()[:100] or 'nothing'}",
        f"if another program has that address, change server.{protocol.setting}; "
        "otherwise see server.trusted_networks and the daemon's log",
    )


def _connect(endpoint: Endpoint) -> socket.socket:
    if not endpoint.path:
        return socket.create_connection((endpoint.host, endpoint.port), _PATIENCE_SECONDS)
    sock = socket.socket(socket.AF_UNIX)
    try:
        sock.settimeout(_PATIENCE_SECONDS)
        sock.connect(endpoint.path)
    except OSError:
        sock.close()
        raise
    return sock


def check_next_hop(config: Config) -> Iterator[Finding]:
    server = config.server
    relays = any(protocol.name in ("smtp", "lmtp") for protocol in _listeners(config))
    releases = server.milter and (may_hold(config) or count_at_hand(config))
    if not (relays or releases or server.mails_report or config.outbound.suspend_after_spam):
        return
    if server.maildir:
        obstacle = obstacle_to_writing(server.maildir, "server.maildir")
        yield Finding("next hop", *obstacle or (f"the Maildir {server.maildir} can be written", ""))
    elif fault := asyncio.run(_greet_next_hop(config)):
        remedy = "start it, or correct server.relay; `mailguard setup postfix` prints Postfix's side"
        harm = "held mail cannot be released" if releases else "the postmaster cannot be told of a suspension"
        if not (releases or config.outbound.suspend_after_spam):
            harm = "the weekly report cannot be sent"
        yield Finding("next hop", fault if relays else f"{harm}: {fault}", remedy)
    else:
        yield Finding("next hop", f"{server.relay} answers")


async def _greet_next_hop(config: Config) -> str:
    """What went wrong, if anything."""
    try:
        async with asyncio.timeout(_PATIENCE_SECONDS):
            link = await Relay(config, config.server.name).connect()
    except MailguardError as error:
        return str(error)
    except TimeoutError:
        return f"{config.server.relay} does not answer within {_PATIENCE_SECONDS} seconds"
    fault = link.fault.cause if link.fault else ""
    link.quit()
    return fault

"""Which DNS servers to ask."""

import contextlib
import os
import socket
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from mailguard.core.errors import MailguardError

RESOLV_CONF = Path("/etc/resolv.conf")
_PORT = "53"


class Server(NamedTuple):
    family: int
    address: tuple[Any, ...]


def find_servers(entries: Sequence[str], resolv_conf: Path = RESOLV_CONF) -> list[Server]:
    """The servers named, or else those in the environment, or else the system's."""
    entries = entries or os.environ.get("MAILGUARD_DNS_SERVERS", "").replace(",", " ").split()
    return list(dict.fromkeys([_parse(entry) for entry in entries] or _system_servers(resolv_conf)))


def _system_servers(resolv_conf: Path) -> list[Server]:
    servers = []
    with contextlib.suppress(OSError):
        for words in map(str.split, resolv_conf.read_text(errors="replace").splitlines()):
            if len(words) > 1 and words[0] == "nameserver":
                with contextlib.suppress(MailguardError):
                    servers.append(_parse(words[1], socket.AI_NUMERICHOST))
    return servers or [_parse("127.0.0.1")]  # As resolv.conf(5) has it.


def _parse(entry: str, flags: int = 0) -> Server:
    host, port = entry.strip(), _PORT
    if "]:" in host or host.count(":") == 1:
        host, _, port = host.rpartition(":")
    host = host.strip("[]")
    if not host or not port.isdecimal() or not 0 < int(port) < 65536:
        raise MailguardError(f"{entry!r} is not a DNS server's address: expected host:port or [v6]:port")
    try:
        found = socket.getaddrinfo(host, int(port), type=socket.SOCK_DGRAM, flags=flags)
    except (OSError, UnicodeError) as error:
        raise MailguardError(f"cannot find the DNS server {entry!r}: {error}") from None
    family, *_, address = min(found, key=lambda choice: choice[0] != socket.AF_INET)
    return Server(family, address)

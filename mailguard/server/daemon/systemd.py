"""What the daemon and systemd tell each other: sd_notify(3) and sd_listen_fds(3)."""

import contextlib
import os
import socket

from mailguard.core.errors import MailguardError

_FIRST_DESCRIPTOR = 3


def notify(state: str) -> None:
    if address := os.environ.get("NOTIFY_SOCKET"):
        with contextlib.suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as channel:
            abstract = address.startswith("@")
            channel.sendto(state.encode(), socket.MSG_DONTWAIT, "\0" + address[1:] if abstract else address)


def watchdog_seconds() -> float | None:
    """How long systemd waits for a sign of life, if it is watching."""
    microseconds = os.environ.get("WATCHDOG_USEC", "")
    return int(microseconds) / 1e6 if microseconds.isdecimal() else None


def passed_sockets() -> list[tuple[str, socket.socket]]:
    """The listening sockets that systemd opened for us, with their names."""
    if os.environ.get("LISTEN_PID") != str(os.getpid()):
        return []
    names = os.environ.get("LISTEN_FDNAMES", "").split(":")
    passed = []
    for place in range(int(os.environ.get("LISTEN_FDS", "0"))):
        sock = socket.socket(fileno=_FIRST_DESCRIPTOR + place)
        if sock.type != socket.SOCK_STREAM or not sock.getsockopt(socket.SOL_SOCKET, socket.SO_ACCEPTCONN):
            raise MailguardError("the socket unit must have ListenStream= and Accept=no")
        passed.append((names[place] if place < len(names) else "", sock))
    return passed

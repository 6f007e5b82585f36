"""Requests in the spamd protocol: as they are typed, and from the real spamc."""

import socket
import subprocess

from tests.support.network import connect
from tests.support.shared import program


def request(verb, raw, headers="", version="1.5"):
    return f"{verb} SPAMC/{version}\r\n{headers}Content-length: {len(raw)}\r\n\r\n".encode() + raw


def ask(address, data):
    """The whole answer."""
    with connect(address) as sock, sock.makefile("rb") as file:
        sock.sendall(data)
        sock.shutdown(socket.SHUT_WR)
        return file.read()


def spamc(address, raw, *options):
    """The finished process."""
    where = ["-d", "127.0.0.1", "-p", str(address)] if isinstance(address, int) else ["-U", address]
    command = [program("spamc"), "-F", "/dev/null", *where, *options]
    return subprocess.run(command, input=raw, capture_output=True, timeout=60)

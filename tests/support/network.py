"""Ports and waiting, for tests that start servers."""

import socket
import time

_held = []


def free_port():
    """A loopback port that no other test is given.

    It stays bound, without listening, so connections to it are refused until a server takes it. Servers
    can, as they set SO_REUSEADDR.
    """
    holder = socket.socket()
    holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    holder.bind(("127.0.0.1", 0))
    _held.append(holder)
    if len(_held) > 200:
        _held.pop(0).close()
    return holder.getsockname()[1]


def wait_until(condition, what="the condition", seconds=30):
    """The condition's first true value. `what` may be a function, called only on failure."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"timed out waiting for {what() if callable(what) else what}"
        time.sleep(0.02)
    return value


def connect(address, source=None):
    """A socket to a loopback port or, given a path, to a Unix socket."""
    if isinstance(address, int):
        return socket.create_connection(("127.0.0.1", address), 30, (source, 0) if source else None)
    sock = socket.socket(socket.AF_UNIX)
    sock.settimeout(30)
    try:
        sock.connect(str(address))
    except OSError:
        sock.close()
        raise
    return sock


def is_listening(address):
    try:
        connect(address).close()
    except OSError:
        return False
    return True

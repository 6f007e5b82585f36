"""Real HAProxy on loopback."""

import contextlib
import subprocess

from tests.support.network import free_port, is_listening, wait_until
from tests.support.shared import program


@contextlib.contextmanager
def haproxy(folder, **routes):
    """Each route is (port, the options of its `server` line). Yields the port that leads to each."""
    ports = {name: free_port() for name in routes}
    (file := folder / "haproxy.cfg").write_text(
        "global\n maxconn 100\n nbthread 1\n"
        "defaults\n mode tcp\n timeout connect 10s\n timeout client 60s\n timeout server 60s\n"
        + "".join(
            f"listen {name}\n bind 127.0.0.1:{ports[name]}\n server mailguard 127.0.0.1:{port} {options}\n"
            for name, (port, options) in routes.items()
        )
    )
    with subprocess.Popen([program("haproxy"), "-db", "-f", file]) as process:
        try:
            wait_until(lambda: all(map(is_listening, ports.values())), "haproxy")
            yield ports
        finally:
            process.terminate()

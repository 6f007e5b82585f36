"""A private PgBouncer on loopback, in front of a private PostgreSQL."""

import contextlib
import os
import subprocess

from tests.support.network import free_port, is_listening, wait_until
from tests.support.postgres import PASSWORD
from tests.support.shared import program


@contextlib.contextmanager
def pooled_url(postgres, **settings):
    """The URL of a new database, through a pooler with these settings."""
    port = free_port()
    users, config = (postgres.folder / f"pgbouncer-{port}.{ending}" for ending in ("users", "ini"))
    users.write_text(f'"mailguard" "{PASSWORD}"\n')
    settings |= {"listen_addr": "127.0.0.1", "listen_port": port, "unix_socket_dir": "", "auth_file": users}
    lines = "".join(f"{name} = {value}\n" for name, value in settings.items())
    config.write_text(f"[databases]\n* = host=127.0.0.1 port={postgres.port}\n[pgbouncer]\n{lines}")
    user = ["-u", "postgres"] if os.geteuid() == 0 else []
    with subprocess.Popen([program("pgbouncer"), "-q", *user, config]) as process:
        try:
            wait_until(lambda: is_listening(port), "PgBouncer")
            yield postgres.new_url().replace(f":{postgres.port}/", f":{port}/")
        finally:
            process.kill()

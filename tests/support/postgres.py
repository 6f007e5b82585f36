"""A private PostgreSQL on loopback."""

import contextlib
import itertools
import os
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

import psycopg
import pytest

from tests.support.network import free_port, wait_until

PASSWORD = "hunter2-zebra"
# A locale that sorts unlike SQLite, so that any dependence on it shows.
_USUAL = "ENCODING 'UTF8' LOCALE_PROVIDER icu ICU_LOCALE 'en-US'"


class Postgres:
    """A context manager. Its databases belong to `mailguard`, an ordinary role with a password."""

    def __init__(self, durable=False):
        if not (found := list(Path("/usr/lib/postgresql").glob("*/bin/initdb"))):
            pytest.skip("PostgreSQL is not installed")
        self._programs, self._durable = max(found).parent, durable
        self._user = {"user": "postgres", "group": "postgres"} if os.geteuid() == 0 else {}
        self.port, self._numbers, self._process = free_port(), itertools.count(), None

    def __enter__(self):
        # Not under pytest's folder, which the postgres user cannot enter.
        self.folder = Path(tempfile.mkdtemp(prefix="mailguard-postgres-"))
        try:
            if self._user:
                shutil.chown(self.folder, **self._user)
            options = "-D data -U postgres --no-sync --locale=C --auth-local=trust --auth-host=scram-sha-256"
            command = [self._programs / "initdb", *options.split()]
            subprocess.run(command, cwd=self.folder, check=True, stdout=subprocess.DEVNULL, **self._user)
            self.start()
            self.administer(f"CREATE ROLE mailguard LOGIN PASSWORD '{PASSWORD}'")
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        if self._process and self._process.poll() is None:
            self._process.send_signal(signal.SIGQUIT)
            self._process.wait()
        shutil.rmtree(self.folder)

    def start(self):
        command = [self._programs / "postgres", "-D", "data", "-h", "127.0.0.1", "-p", str(self.port)]
        command += ["-k", self.folder, "-c", "dynamic_shared_memory_type=mmap"]
        command += [] if self._durable else ["-F"]

        def is_up():
            # After a kill, it refuses to start until the last of the old processes has gone.
            if not self._process or self._process.poll() is not None:
                with (self.folder / "log").open("ab") as log:
                    self._process = subprocess.Popen(command, cwd=self.folder, stderr=log, **self._user)
            with contextlib.suppress(psycopg.OperationalError):
                return self.administer("SELECT 1")

        wait_until(is_up, (self.folder / "log").read_text, 60)

    def kill(self):
        self._signal_all(signal.SIGKILL)
        self._process.wait()

    @contextlib.contextmanager
    def frozen(self):
        """Connections stay open and new ones are taken by the kernel, but nothing answers."""
        stopped = self._signal_all(signal.SIGSTOP)
        try:
            yield
        finally:
            _signal(stopped, signal.SIGCONT)

    def administer(self, sql):
        where = {"host": str(self.folder), "port": self.port, "user": "postgres"}
        with psycopg.connect(**where, autocommit=True) as connection:
            cursor = connection.execute(sql)
            return cursor.fetchall() if cursor.description else []

    def new_url(self, options=_USUAL):
        """Of a new, empty database."""
        name = f"site{next(self._numbers)}"
        self.administer(f"CREATE DATABASE {name} OWNER mailguard TEMPLATE template0 {options}")
        return f"postgresql://mailguard:{PASSWORD}@127.0.0.1:{self.port}/{name}"

    def _signal_all(self, number):
        """Each child has a process group of its own, so they are found by their parent, held still."""
        parent = self._process.pid
        os.kill(parent, signal.SIGSTOP)
        family = [parent]
        for stat in Path("/proc").glob("[0-9]*/stat"):
            with contextlib.suppress(OSError):
                if stat.read_text().rpartition(")")[2].split()[1] == str(parent):
                    family.append(int(stat.parent.name))
        _signal(family, number)
        return family


def _signal(pids, number):
    for pid in pids:
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, number)

"""Starts the real `mailguard serve`."""

import contextlib
import os
import signal
import subprocess
from pathlib import Path

import yaml

from tests.support.command import MAILGUARD
from tests.support.network import free_port, wait_until


class Daemon:
    """A context manager. Its config, log and default state directory are in `folder`.

    It listens for SMTP on `port` unless smtp=False. `relay` is a port or an address; without one, mail goes
    to the Maildir `maildir`. `config` is the config file as a dict, and `options` are added to the command.
    """

    def __init__(
        self,
        folder,
        *options,
        relay=None,
        config=None,
        state_dir=None,
        smtp=True,
        workers=1,
        env=None,
        wrapper=(),
    ):
        self.folder = Path(folder)
        self.folder.mkdir(parents=True, exist_ok=True)
        self.port = free_port()
        self.state_dir = state_dir or self.folder / "state"
        self.maildir = self.folder / "Maildir"
        self.config_file = self.folder / "mailguard.yaml"
        self.log_file = self.folder / "daemon.log"
        self.write_config(config or {})
        relay = f"127.0.0.1:{relay}" if isinstance(relay, int) else relay
        self.command = [
            *wrapper,
            *MAILGUARD,
            "serve",
            "--config",
            self.config_file,
            "--state-dir",
            self.state_dir,
        ]
        self.command += [
            "--workers",
            workers,
            *(["--relay", relay] if relay else ["--maildir", self.maildir]),
        ]
        self.command += [*(["--listen", f"127.0.0.1:{self.port}"] if smtp else []), *options]
        self.env = {**os.environ, **(env or {})}

    def __enter__(self):
        self.launch()
        try:
            self.wait_for_log("ready: ")
        except BaseException:
            self.kill()
            raise
        return self

    def __exit__(self, kind, *_):
        try:
            self.stop()
        finally:
            self.kill()
        assert kind or "Traceback" not in self.log, self.log

    def launch(self):
        """Start it without waiting for it to be ready."""
        with self.log_file.open("wb") as log:
            self.process = subprocess.Popen(
                list(map(str, self.command)), stdout=log, stderr=log, env=self.env, start_new_session=True
            )

    def stop(self):
        self.process.terminate()
        return self.process.wait(45)

    def kill(self):
        """SIGKILL for the supervisor and all its children."""
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()

    @property
    def log(self):
        return self.log_file.read_text(errors="replace")

    def wait_for_log(self, text, count=1):
        wait_until(lambda: self.log.count(text) >= count or self.process.poll() is not None, lambda: self.log)
        assert self.log.count(text) >= count, self.log

    def write_config(self, config):
        self.config_file.write_text(config if isinstance(config, str) else yaml.safe_dump(config))

    def reload(self, config):
        """Returns once the new config is in force everywhere, or has been refused."""
        before = self.log.count("reloaded")
        self.write_config(config)
        self.process.send_signal(signal.SIGHUP)
        self.wait_for_log("reloaded", before + 1)

    def children(self):
        """Process ids, oldest first. Until one is replaced, that is the housekeeper and then the workers."""
        pid = self.process.pid
        stats = {}
        for stat in Path("/proc").glob("[0-9]*/stat"):
            with contextlib.suppress(OSError):
                stats[int(stat.parent.name)] = stat.read_text().rpartition(")")[2].split()
        ours = [(int(row[19]), child) for child, row in stats.items() if row[1] == str(pid) and row[0] != "Z"]
        return [child for _, child in sorted(ours)]

    def delivered(self):
        """The messages in the Maildir, oldest first."""
        return [path.read_bytes() for path in sorted((self.maildir / "new").iterdir())]

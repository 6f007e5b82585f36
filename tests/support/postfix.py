"""A private Postfix on loopback, whose every route ends at one sink."""

import os
import shutil
import subprocess
import tempfile
import time
from pathlib import Path

from tests.support.network import free_port, is_listening, wait_until
from tests.support.shared import need_root, program

_TRANSPORTS = ("default", "relay", "local", "virtual")
# Name, type, private, wake-up time, process limit; each is run by the program of the same name or that given.
_SERVICES = (
    ("cleanup", "unix", "n", "-", "0"),
    ("qmgr", "unix", "n", "300", "1"),
    ("pickup", "unix", "n", "60", "1"),
    ("showq", "unix", "n", "-", "-"),
    ("flush", "unix", "n", "-", "0"),
    ("rewrite", "unix", "-", "-", "-", "trivial-rewrite"),
    *((name, "unix", "-", "-", "0", "bounce") for name in ("bounce", "defer", "trace")),
    *((name, "unix", "-", "-", "-") for name in ("smtp", "lmtp", "error", "proxymap")),
    *((name, "unix", "-", "-", "1") for name in ("anvil", "scache")),
    ("retry", "unix", "-", "-", "-", "error"),
    ("postlog", "unix-dgram", "n", "-", "1", "postlogd"),
)


def smtpd(port, **settings):
    """The master.cf lines of an SMTP server on a loopback port."""
    options = "".join(f"  -o {name}={value}\n" for name, value in settings.items())
    return f"127.0.0.1:{port} inet n - n - - smtpd\n{options}"


class Postfix:
    """A context manager. It takes mail for example.test on `port`, and delivers everything to `sink_port`.

    `main` and `master` are added to main.cf and master.cf, where later lines win, and `port_options` to the
    service on `port`. With a `submission` port, a service there has `submission_options`.
    The shell then runs `script`. All may be set until it is entered.
    Postfix's user can reach `folder`, so sockets for it belong there.
    """

    def __init__(self, sink_port, main="", master=""):
        need_root("to start Postfix")
        self.postfix = program("postfix")
        self.sink_port, self.main, self.master = sink_port, main, master
        self.port, self.port_options, self.script = free_port(), "", ""
        self.submission, self.submission_options = None, ""
        self.folder = Path(tempfile.mkdtemp(prefix="postfix-"))
        self.folder.chmod(0o755)
        self.etc = self.folder / "etc"
        self.env = {**os.environ, "MAIL_CONFIG": str(self.etc), "PATH": f"{os.environ['PATH']}:/usr/sbin"}

    def __enter__(self):
        for name in ("etc", "spool", "data"):
            (self.folder / name).mkdir()
        shutil.chown(self.folder / "data", "postfix")
        services = "".join(
            f"{name} {kind} {private} - n {wake} {limit} {command[0] if command else name}\n"
            for name, kind, private, wake, limit, *command in _SERVICES
        )
        master = smtpd(self.port) + self.port_options + services + self.master
        if self.submission:
            master += smtpd(self.submission) + self.submission_options
        for name, text in {"main.cf": self._main() + self.main, "master.cf": master}.items():
            (self.etc / name).write_text(text + "\n")
        self._backdate()
        if self.script:
            subprocess.run(["sh", "-ec", self.script], env=self.env, check=True)
            self._backdate()
        started = subprocess.run([self.postfix, "-c", self.etc, "start"], capture_output=True, text=True)
        assert started.returncode == 0, started.stderr + self.log
        return self

    def __exit__(self, *_):
        subprocess.run([self.postfix, "-c", self.etc, "abort"], capture_output=True)
        wait_until(lambda: not is_listening(self.port), "Postfix to stop")
        shutil.rmtree(self.folder, ignore_errors=True)

    @property
    def log(self):
        path = self.folder / "maillog"
        return path.read_text(errors="replace") if path.exists() else ""

    def queued(self, queues=("incoming", "active", "deferred", "hold")):
        """The files of the messages that Postfix still has."""
        return [
            name for queue in queues for *_, names in os.walk(self.folder / "spool" / queue) for name in names
        ]

    def wait_until_empty(self):
        # A message that moves between queues can slip past one look.
        wait_until(lambda: not (self.queued() or self.queued()), lambda: self.log[-3000:], 120)

    def flush(self):
        subprocess.run([program("postqueue"), "-c", self.etc, "-f"], check=True)

    def sendmail(self, raw, sender, recipient):
        command = [program("sendmail"), "-C", self.etc, "-f", sender, recipient]
        subprocess.run(command, input=raw.replace(b"\r\n", b"\n"), check=True)

    def _backdate(self):
        # Postfix will not read a file until it has been left alone for a while.
        for file in self.etc.iterdir():
            os.utime(file, (time.time() - 60,) * 2)

    def _main(self):
        sink = f"[127.0.0.1]:{self.sink_port}"
        settings = {
            "compatibility_level": "3.6",
            "queue_directory": self.folder / "spool",
            "data_directory": self.folder / "data",
            "maillog_file": self.folder / "maillog",
            "maillog_file_prefixes": self.folder,
            "myhostname": "mx.example.test",
            "relay_domains": "example.test",
            "mynetworks": "127.0.0.1/32",
            "inet_interfaces": "127.0.0.1",
            "inet_protocols": "ipv4",
            "smtpd_peername_lookup": "no",
            "smtp_dns_support_level": "disabled",
            "in_flow_delay": "0",
            "milter_default_action": "tempfail",
            "relayhost": sink,
            **{f"{name}_transport": f"smtp:{sink}" for name in _TRANSPORTS},
            **dict.fromkeys(("mydestination", "alias_maps", "alias_database", "local_recipient_maps"), ""),
        }
        return "".join(f"{name} = {value}\n" for name, value in settings.items())

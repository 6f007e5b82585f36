"""The daemon under test, with all that surrounds it."""

import contextlib
import os
import random
import signal
import subprocess
import threading
from pathlib import Path

from mailguard.config import load_config
from mailguard.store.store import open_store
from mailguard.training.backup import verify
from tests.soak.disk import Disk
from tests.soak.hop import Hop
from tests.soak.ledger import Ledger
from tests.soak.traffic import Traffic
from tests.support.command import MAILGUARD
from tests.support.daemon import Daemon
from tests.support.dns import EmptyServer
from tests.support.mail import train_on_samples, write_samples
from tests.support.network import wait_until

WORKERS = 2


class PipedDaemon(Daemon):
    """Its log comes through a pipe, which can be left unread or closed, or else goes to `log_to`."""

    def __init__(self, folder):
        super().__init__(folder, workers=WORKERS)
        # The config file names the destination, so that a reload can change it.
        at = self.command.index("--maildir")
        del self.command[at : at + 2]
        self.reading = threading.Event()
        self.remarks = []
        """The lines of the log that are not about one message."""

    @property
    def log(self):
        return "".join(self.remarks)

    def launch(self, log_to=subprocess.PIPE):
        self.process = subprocess.Popen(list(map(str, self.command)), stderr=log_to, start_new_session=True)
        self.close_log = False
        self.reading.set()
        if self.process.stderr:
            threading.Thread(target=self._read_log, args=(self.process.stderr,), daemon=True).start()

    def _read_log(self, pipe):
        with pipe:
            while self.reading.wait() and not self.close_log and (line := pipe.readline()):
                if b" via=smtp " not in line and b" not taken: " not in line:
                    self.remarks.append(line.decode(errors="replace"))

    @contextlib.contextmanager
    def logging(self, text):
        """What happens in the block must lead to this in the log."""
        before = len(self.remarks)
        yield
        wait_until(lambda: any(text in line for line in self.remarks[before:]), f"{text!r} in the log")

    def survivors(self):
        """Whether any process of the daemon's group still runs."""
        for stat in Path("/proc").glob("[0-9]*/stat"):
            with contextlib.suppress(OSError):
                state, _, group, *_ = stat.read_text().rpartition(")")[2].split()
                if state != "Z" and int(group) == self.process.pid:
                    return True
        return False

    def roles(self):
        """The process ids of the housekeeper, which runs at a lower priority, and of the workers."""

        def complete():
            with contextlib.suppress(ProcessLookupError):
                ours = os.getpriority(os.PRIO_PROCESS, self.process.pid)
                is_low = {pid: os.getpriority(os.PRIO_PROCESS, pid) > ours for pid in self.children()}
                if sorted(is_low.values()) == [False] * WORKERS + [True]:
                    return sorted(is_low, key=is_low.get, reverse=True)
            return None

        housekeeper, *workers = wait_until(complete, "all of the daemon's processes")
        return housekeeper, workers


class Rig:
    def __init__(self, folder, seed, stack):
        self.folder, self.chance, self.ledger = folder, random.Random(seed), Ledger(seed)
        # Not in the config file, which some faults replace.
        os.environ["MAILGUARD_DNS_SERVERS"] = stack.enter_context(EmptyServer()).address
        self.daemon, self.hop = PipedDaemon(folder), Hop(self.ledger)
        self.state = self.daemon.state_dir
        self.disks = {}
        for name, path, megabytes in (
            ("state directory", self.state, 256),
            ("quarantine", self.state / "quarantine", 32),
            ("Maildir", self.daemon.maildir, 32),
            ("log", folder / "log", 4),
        ):
            self.disks[name] = stack.enter_context(contextlib.closing(Disk(path, megabytes)))
        train_on_samples(self.state, folder / "first", count=100)
        self.lessons, self._next_sample = 200, 100
        self.daemon.write_config(self.settings())
        self.config = load_config(self.daemon.config_file)
        stack.callback(self.daemon.kill)
        self.start()
        self.traffic = Traffic(self.daemon.port, self.ledger)

    def settings(self, **server):
        return {
            "state_dir": str(self.state),
            "server": server or {"relay": f"127.0.0.1:{self.hop.port}"},
            "filter": {"quarantine_above": 0.9},
            "limits": {"relay_seconds": 1, "relay_final_seconds": 1, "drain_seconds": 5},
            "history": {"max_bytes": 5_000_000},
        }

    def start(self):
        with self.daemon.logging("ready: "):
            self.daemon.launch()

    def stop(self):
        assert (status := self.daemon.stop()) == 0, f"SIGTERM led to the exit status {status}"

    def reload(self, settings, outcome="mailguard: reloaded"):
        with self.daemon.logging(outcome):
            self.daemon.write_config(settings)
            self.daemon.process.send_signal(signal.SIGHUP)

    def expect(self, *events, times=1):
        """Wait until these have happened that many more times, between them."""
        tally = self.ledger.events
        goal = sum(tally[event] for event in events) + times
        wait_until(
            lambda: self.ledger.problems or sum(tally[event] for event in events) >= goal,
            f"mail to be {' or '.join(events)}",
        )
        assert not self.ledger.problems, self.ledger.problems[0]

    def expect_service(self):
        """Spam is held only while the model works and the settings are in force."""
        self.expect("passed on", times=2)
        self.expect("held")

    def new_lessons(self, count):
        """Arguments for `train`, with that many unseen messages of each class."""
        numbers = range(self._next_sample, self._next_sample + count)
        self._next_sample += count
        folder = self.folder / f"lessons-{numbers[0]}"
        spam, ham = (write_samples(folder / label, label, numbers) for label in ("spam", "ham"))
        return "--spam", spam, "--ham", ham

    def spawn(self, *arguments):
        command = [*MAILGUARD, *map(str, arguments), "--config", str(self.daemon.config_file)]
        return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)

    def finish(self, process):
        """Whether the command succeeded."""
        self.said = process.communicate(timeout=120)[0]
        assert "Traceback" not in self.said and process.returncode >= 0, self.said
        return process.returncode == 0

    def run(self, *arguments):
        assert self.finish(self.spawn(*arguments)), self.said

    def check_store(self, *gains):
        """Its counts must equal its lessons, of which it must have gained one of these numbers."""
        with open_store(self.config) as store:
            lessons = verify(store)
        assert lessons - self.lessons in gains, f"the store went from {self.lessons} lessons to {lessons}"
        self.lessons = lessons

    def collect(self):
        """Enter the files of the quarantine and the Maildir in the ledger, and make room for more."""
        for path in self.disks["quarantine"].path.glob("[0-9a-f]*"):
            self.ledger.quarantined(path.read_bytes().partition(b"\n")[2])
            path.unlink()
        for path in self.daemon.maildir.glob("new/*"):
            self.ledger.delivered(path.read_bytes())
            path.unlink()


def footprint(pid):
    """A process's own memory in MB, without mapped files, and its open descriptors."""
    status = dict(line.split(":", 1) for line in Path(f"/proc/{pid}/status").read_text().splitlines())
    return int(status["RssAnon"].split()[0]) / 1024, len(os.listdir(f"/proc/{pid}/fd"))

"""The daemon under test, with all that surrounds it."""

import contextlib
import os
import random
import signal
import subprocess
import threading
from pathlib import Path

import yaml

from mailguard.config import load_config
from mailguard.learning.training.backup import verify
from mailguard.store.store import open_store
from tests.soak.clients import HELD, LATER, Lmtp
from tests.soak.disk import Disk
from tests.soak.hop import Hop
from tests.soak.keeper import Keeper
from tests.soak.ledger import DENIED_SENDER, INFECTED, Ledger
from tests.soak.patience import SECONDS, wait_until
from tests.soak.surroundings import UNDER_FAKETIME, Clock, Resolver
from tests.soak.traffic import Traffic
from tests.support.clamav import Clamd
from tests.support.command import MAILGUARD
from tests.support.daemon import Daemon
from tests.support.mail import train_on_samples, write_samples
from tests.support.network import free_port
from tests.support.postgres import Postgres

WORKERS = 2
STORES = SQLITE, POSTGRESQL = "sqlite", "postgresql"
_HELD_AT_ONCE = 100


class PipedDaemon(Daemon):
    """Its log comes through a pipe, which can be left unread or closed, or else goes to `log_to`."""

    def __init__(self, folder, env):
        super().__init__(folder, workers=WORKERS, env=env)
        # The config file names the destination, so that a reload can change it.
        at = self.command.index("--maildir")
        del self.command[at : at + 2]
        self.command[1:3] = "-c", UNDER_FAKETIME
        self.reading = threading.Event()
        self.remarks = []
        """The lines of the log that are not about one message."""

    @property
    def log(self):
        return "".join(self.remarks)

    def launch(self, log_to=subprocess.PIPE):
        self.process = subprocess.Popen(
            list(map(str, self.command)), stderr=log_to, env=self.env, start_new_session=True
        )
        self.close_log = False
        self.reading.set()
        if self.process.stderr:
            threading.Thread(target=self._read_log, args=(self.process.stderr,), daemon=True).start()

    def _read_log(self, pipe):
        with pipe:
            while self.reading.wait() and not self.close_log and (line := pipe.readline()):
                if b" via=" not in line and b" not taken: " not in line:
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

    def children(self):
        pid = self.process.pid
        return list(map(int, Path(f"/proc/{pid}/task/{pid}/children").read_text().split()))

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
    def __init__(self, folder, seed, store, stack):
        self.folder, self.chance, self.ledger = folder, random.Random(seed), Ledger(seed)
        self.resolver, self.clock, self._stack = (
            stack.enter_context(Resolver(self.ledger)),
            Clock(folder),
            stack,
        )
        # Not in the config file, which some faults replace.
        os.environ["MAILGUARD_DNS_SERVERS"] = self.resolver.address
        self.daemon, self.hop = PipedDaemon(folder, self.clock.environment), Hop(self.ledger)
        self.ports = {name: free_port() for name in ("lmtp", "milter", "spamd")}
        self.postgres = stack.enter_context(Postgres()) if store == POSTGRESQL else None
        self._store = {"url": self.postgres.new_url()} if self.postgres else {}
        self.clamd, self._is_scanning, self._held_before = None, False, 0
        self.state = self.daemon.state_dir
        # A process that is killed leaves libfaketime's files there.
        Disk(Path("/dev/shm"), 64, mode="1777")
        self.disks = {}
        for name, path, megabytes in (
            ("state directory", self.state, 256),
            ("quarantine", self.state / "quarantine", 128),
            ("Maildir", self.daemon.maildir, 128),
            ("log", folder / "log", 4),
        ):
            self.disks[name] = stack.enter_context(contextlib.closing(Disk(path, megabytes)))
        # Commands have a file of their own, which no fault spoils.
        self._commands_file = folder / "commands.yaml"
        self._configure_commands()
        train_on_samples(self.state, folder / "first", "--config", self._commands_file, count=100)
        self.lessons, self._next_sample = 200, 100
        self.daemon.write_config(self.settings())
        stack.callback(self.daemon.kill)
        self.start()
        self.keeper = Keeper(self)
        self.traffic = Traffic(
            {"smtp": self.daemon.port, "pipe": self._commands_file, **self.ports}, self.ledger
        )

    def settings(self, **destination):
        listeners = {name: f"127.0.0.1:{port}" for name, port in self.ports.items()}
        scanner = {"clamav": self.clamd.address, "clamav_timeout_seconds": 1} if self._is_scanning else {}
        return {
            "state_dir": str(self.state),
            "store": self._store,
            "server": listeners | (destination or {"relay": f"127.0.0.1:{self.hop.port}"}),
            "filter": {"quarantine_above": 0.9},
            "rules": [{"name": "barred", "subject": "^Barred", "action": "quarantine"}],
            "people": {"deny": [DENIED_SENDER]},
            "checks": scanner,
            "dns": {"timeout_seconds": 0.2},
            "limits": {"relay_seconds": 1, "relay_final_seconds": 1},
            "history": {"max_bytes": 5_000_000},
        }

    def _configure_commands(self):
        (draft := self.folder / "commands.new").write_text(yaml.safe_dump(self.settings()))
        self.config = load_config(draft.replace(self._commands_file))

    def set_scanning(self, is_wanted):
        """Infected mail is sent only while the scanner is on."""
        if is_wanted == self._is_scanning:
            return
        self.clamd = self.clamd or self._stack.enter_context(Clamd())
        self.ledger.shares[INFECTED] = 0
        self.traffic.pause()
        self._is_scanning = is_wanted
        self._configure_commands()
        self.reload(self.settings())
        self.ledger.shares[INFECTED] = 0.02 * is_wanted
        self.traffic.resume()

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
        self.wait_until(lambda: sum(tally[event] for event in events) >= goal, " or ".join(events))

    def wait_until(self, condition, what):
        wait_until(lambda: self.ledger.problems or condition(), what)
        assert not self.ledger.problems, self.ledger.problems[0]

    def expect_service(self):
        """Spam is held only while the model works and the settings are in force."""
        before = self.ledger.events.copy()
        events = "held", "by smtp", "by lmtp", "by milter", "by spamd"
        self.wait_until(lambda: all(self.ledger.events[one] > before[one] for one in events), "service")

    def send_one(self, kind):
        """By LMTP, and only once."""
        (number, raw), fate = self.ledger.compose(kind), LATER
        with (
            contextlib.suppress(OSError),
            contextlib.closing(Lmtp(self.ports["lmtp"], self.ledger)) as client,
        ):
            fate = client.send(raw)
        if fate != LATER:
            self.ledger.acknowledge(number, "by lmtp", fate)
        assert not self.ledger.problems, self.ledger.problems[0]
        return fate

    def new_lessons(self, count):
        """Arguments for `train`, with that many unseen messages of each class."""
        numbers = range(self._next_sample, self._next_sample + count)
        self._next_sample += count
        folder = self.folder / f"lessons-{numbers[0]}"
        spam, ham = (write_samples(folder / label, label, numbers) for label in ("spam", "ham"))
        return "--spam", spam, "--ham", ham

    def spawn(self, *arguments):
        command = [*MAILGUARD, *map(str, arguments), "--config", str(self._commands_file)]
        process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
        self.traffic.commands.add(process)
        return process

    def finish(self, process):
        """Whether the command succeeded."""
        self.said = process.communicate(timeout=SECONDS)[0]
        self.traffic.commands.discard(process)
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
        """Enter what is in the quarantine and the Maildir in the ledger, and make room for more."""
        self.collect_maildir()
        if self.ledger.events[HELD] >= self._held_before + _HELD_AT_ONCE:
            self._held_before = self.ledger.events[HELD]
            self.keeper.clear()

    def collect_maildir(self):
        for path in self.daemon.maildir.glob("new/*"):
            self.ledger.delivered(path.read_bytes())
            path.unlink()

"""Times each way of asking for a verdict, one message at a time, beside rspamd with its stock rules."""

import base64
import contextlib
import json
import os
import random
import sqlite3
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

from benchmarks import traffic
from benchmarks.meter import MAILGUARD, cost_of, cpu_so_far, in_turns, row
from benchmarks.peers import free_port
from benchmarks.rspamd import Rspamd
from benchmarks.servers import server
from benchmarks.streams import Stream, by_label, halves, unpack
from tests.support.daemon import Daemon

PRESENT_DAY = ("driverdev", "notices", "usrp")
TURNS, WARM_UP, PIPED = 10, 200, 10
LONG_BYTES, ATTACHED_BYTES = 50_000, 3_000_000
HISTORY_ENTRIES = 200_000
_HISTORY_DELAY_SECONDS = 1.2


class Contestant(NamedTuple):
    pid: int
    """Of the server, all of whose processes are counted."""
    ask: Callable[[bytes], object]


def cpu_in_turns(messages: Sequence[bytes], *contestants: Contestant) -> list[float]:
    """The seconds that each takes for a message. In turns, a slow spell of the machine falls on all."""
    before = [cpu_so_far([contestant.pid]) for contestant in contestants]
    for turn in range(TURNS):
        for contestant in contestants:
            for raw in messages[turn::TURNS]:
                contestant.ask(raw)
    time.sleep(_HISTORY_DELAY_SECONDS)
    after = [cpu_so_far([contestant.pid]) for contestant in contestants]
    return [(end - start) / len(messages) for start, end in zip(before, after, strict=True)]


def with_attachment(number: int) -> bytes:
    attachment = base64.encodebytes(random.Random(number).randbytes(ATTACHED_BYTES))
    return (
        b"From: a@example.org\nSubject: Recording %d\nContent-Type: multipart/mixed; boundary=b\n\n"
        b"--b\n\nSee the file.\n--b\nContent-Type: application/octet-stream; name=samples.dat\n"
        b"Content-Transfer-Encoding: base64\n\n%b--b--\n" % (number, attachment)
    )


def with_crlf(raw: bytes) -> bytes:
    return b"\r\n".join([*raw.splitlines(), b""])


class FrontEnds:
    """mailguard learns the earlier half of each stream, and both filters are asked about the later half."""

    def __init__(self, corpora: Path, scratch: Path) -> None:
        self.scratch, self.state = scratch, scratch / "present-day-state"
        earlier: Stream = []
        later: Stream = []
        for name in PRESENT_DAY:
            first, second = halves(unpack(corpora, name, scratch))
            earlier += first
            later += second
        cost_of([*MAILGUARD, "train", "--state-dir", self.state, *by_label(earlier, scratch / "present-day")])
        self.warm_up = [with_crlf(path.read_bytes()) for _, path in earlier[:: len(earlier) // WARM_UP]]
        self.mail = [with_crlf(path.read_bytes()) for _, path in later]

    @contextlib.contextmanager
    def running(self, starter: bool = True) -> Iterator[None]:
        self.ports = {name: free_port() for name in ("spamd", "milter", "lmtp", "http")}
        listeners = [f"--{name}=127.0.0.1:{port}" for name, port in self.ports.items()]
        sink, config = free_port(), {"checks": {"authentication": False}, "filter": {"starter": starter}}
        with (
            server(sink, sys.executable, "-m", "benchmarks.sink", sink),
            Daemon(
                self.scratch / "daemon", *listeners, relay=sink, config=config, state_dir=self.state
            ) as ours,
            Rspamd(os.environ["MAILGUARD_DNS_SERVERS"]) as self.rspamd,
        ):
            self.daemon = ours
            yield
        if not ("verdict=spam" in ours.log and "verdict=ham" in ours.log):
            raise RuntimeError("mailguard did not judge by words")

    def socket(self) -> None:
        for work, starter in {"Over a socket": True, "Over a socket, without the starter": False}.items():
            with self.running(starter):
                self._compare(work, self._spamd(), self._rspamd_http(), {"": self.mail * 2})

    def protocols(self) -> None:
        long = [raw for raw in self.mail if len(raw) > LONG_BYTES]
        large = {
            f", over {LONG_BYTES // 1000} kB": long * (200 // len(long)),
            f", with {ATTACHED_BYTES // 1_000_000} MB attached": [
                with_crlf(with_attachment(n)) for n in range(30)
            ],
        }
        every = {"": self.mail, **large}
        with self.running():
            pid = self.daemon.process.pid
            their_milter = Contestant(self.rspamd.pid, partial(traffic.milter_ask, self.rspamd.milter_port))
            milter = Contestant(pid, partial(traffic.milter_ask, self.ports["milter"]))
            api = Contestant(pid, partial(self._api, "check", self._login()))
            self._compare("Over a socket", self._spamd(), self._rspamd_http(), large)
            self._compare("Milter", milter, their_milter, every)
            self._compare("LMTP", Contestant(pid, self._deliver), their_milter, every)
            self._compare("The API's `check`", api, self._rspamd_http(), every)
            self._pipes()
            self._search()

    def _spamd(self) -> Contestant:
        return Contestant(self.daemon.process.pid, partial(traffic.spamd_check, self.ports["spamd"]))

    def _rspamd_http(self) -> Contestant:
        return Contestant(self.rspamd.pid, self.rspamd.symbols)

    def _deliver(self, raw: bytes) -> None:
        with contextlib.closing(traffic.SmtpClient(self.ports["lmtp"], b"LHLO")) as client:
            client.send(traffic.on_the_wire(raw))

    def _api(self, operation: str, login: dict[str, str], body: bytes | None = None) -> dict:
        answer = json.loads(traffic.http_ask(self.ports["http"], f"/api/v1/{operation}", body, login))
        if "error" in answer:
            raise RuntimeError(answer)
        return answer

    def _login(self) -> dict[str, str]:
        command = [*MAILGUARD, "console", "--secret", "--state-dir", self.state]
        return {"Authorization": "Bearer " + subprocess.check_output(command, text=True).strip()}

    def _compare(
        self, work: str, ours: Contestant, theirs: Contestant, kinds: dict[str, list[bytes]]
    ) -> None:
        cpu_in_turns(self.warm_up, ours, theirs)
        for kind, messages in kinds.items():
            _row(work + kind, *cpu_in_turns(messages, ours, theirs))

    def _pipes(self) -> None:
        """The client's CPU time counts too."""

        def cpu(command: Sequence[object], pid: int, raw: bytes) -> list[float]:
            before = cpu_so_far([pid])
            return [cost_of(command, raw).cpu + cpu_so_far([pid]) - before]

        alone = [*MAILGUARD, "filter", "--state-dir", self.state]
        spamc = ["spamc", "-x", "-s", 2 * ATTACHED_BYTES, "-d", "127.0.0.1", "-p", self.ports["spamd"]]
        pid = self.daemon.process.pid
        median = sorted(self.mail, key=len)[len(self.mail) // 2]
        for kind, raw in {
            "": median,
            f", with {ATTACHED_BYTES // 1_000_000} MB attached": with_attachment(0),
        }.items():
            [ours], [through_daemon], [theirs] = in_turns(
                PIPED,
                partial(cpu, alone, pid, raw),
                partial(cpu, spamc, pid, raw),
                partial(cpu, self.rspamd.pipe(), self.rspamd.pid, raw),
            )
            _row(f"A pipe to `mailguard filter`{kind}", ours, theirs)
            _row(f"A pipe to `spamc`{kind}", through_daemon, theirs)

    def _search(self) -> None:
        _multiply_history(self.state / "history.sqlite")
        login = self._login()

        def search(word: str) -> list[float]:
            started = time.perf_counter()
            self._api(f"verdicts?q={word}", login)
            return [time.perf_counter() - started]

        words = {"a common word": "patch", "an address that none has": "nobody@absent.example"}
        times = in_turns(5, *(partial(search, word) for word in words.values()))
        for title, [seconds] in zip(words, times, strict=True):
            row(
                f"A search of {HISTORY_ENTRIES:,} history entries for {title}",
                f"{1000 * seconds:.0f} ms",
                "",
                "",
            )


def _row(work: str, ours: float, theirs: float) -> None:
    row(work, f"{1000 * ours:.2f} ms", f"rspamd {1000 * theirs:.2f} ms", f"{theirs / ours:.2f}")


def _multiply_history(file: Path) -> None:
    """Copy the entries under new ids. A search does not read their texts, which are left out."""
    with contextlib.closing(sqlite3.connect(file, timeout=30)) as history, history:
        columns = [name for _, name, *_ in history.execute("PRAGMA table_info(verdicts)") if name != "id"]
        names = ", ".join(columns)
        while (count := history.execute("SELECT count(*) FROM verdicts").fetchone()[0]) < HISTORY_ENTRIES:
            history.execute(
                f"INSERT INTO verdicts (id, {names}) "
                f"SELECT hex(randomblob(8)), {names} FROM verdicts LIMIT ?",
                [HISTORY_ENTRIES - count],
            )

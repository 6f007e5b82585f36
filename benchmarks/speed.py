"""Prints the speed tables of docs/reference/figures.md, peers included. Run it with `make speed`."""

import argparse
import base64
import contextlib
import functools
import getpass
import json
import os
import random
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from benchmarks import peers, traffic
from benchmarks.front_ends import FrontEnds
from benchmarks.meter import MAILGUARD, Cost, cost_of, family, in_turns, megabytes, row
from benchmarks.senders import Senders
from benchmarks.servers import default_settings, server
from benchmarks.streams import Stream, add_corpora_option, by_label, files, halves, unpack

RUNS = 7
PROXIED_MESSAGES = 8000
PACED_SECONDS = 6
NEEDS = {
    "socket": [],
    "protocols": ["spamc"],
    "commands": ["bogofilter-bdb"],
    "senders": ["unbound", "rbldnsd"],
    "proxy": ["smtp-source", "smtp-sink"],
    "scale": [],
}
"""The parts, each with the programs that must be installed for it."""
# To Python, a module that is None is not installed.
WITHOUT_EXTRAS = [
    sys.executable,
    "-c",
    "import sys\n"
    "sys.modules.update(dict.fromkeys(['PIL', 'libarchive', 'pypdfium2', 'rarfile', 'zxingcpp']))\n"
    "from mailguard.__main__ import main; main()",
]
_WORD = re.compile(rb"(?<= )[A-Za-z]{4,}(?= )")


def system_tool(name: str) -> str:
    return shutil.which(name) or f"/usr/sbin/{name}"


def smtp_sink(port: int) -> list[object]:
    as_user = ["-u", getpass.getuser()] if os.geteuid() == 0 else []
    return [system_tool("smtp-sink"), *as_user, f"127.0.0.1:{port}", 100]


class Benchmark:
    def __init__(self, stream: Stream, scratch: Path) -> None:
        self.stream, self.scratch = stream, scratch
        self.folder = stream[0][1].parent
        self.earlier, later = halves(stream)
        self.later = [path.read_bytes() for _, path in later]
        self.whole = by_label(stream, scratch / "whole")
        self.half_state = scratch / "half-state"
        self.train(self.half_state, by_label(self.earlier, scratch / "half"))

    def train(self, state: Path, options: Sequence[object]) -> Cost:
        shutil.rmtree(state, ignore_errors=True)
        return cost_of([*MAILGUARD, "train", "--state-dir", state, *options])

    def check(self, state: Path, path: Path, program: Sequence[str] = MAILGUARD) -> Cost:
        return cost_of([*program, "check", "--json", "--state-dir", state, path])

    def commands(self) -> None:
        state, wordlist, count = self.scratch / "state", self.scratch / "wordlist", len(self.stream)

        def bogofilter(option: str, paths: Sequence[Path]) -> Cost:
            command = ["bogofilter-bdb", "--no-config-file", "--bogofilter-dir", wordlist, "-b", option]
            return cost_of(command, b"".join(bytes(path) + b"\n" for path in paths), good=(0, 1, 2))

        def bogofilter_trains() -> list[float]:
            shutil.rmtree(wordlist, ignore_errors=True)
            wordlist.mkdir()
            costs = bogofilter("-s", files(self.stream, True)), bogofilter("-n", files(self.stream, False))
            return [sum(figure) for figure in zip(*costs, strict=True)]

        def compare(work: str, ours: Sequence[float], theirs: Sequence[float]) -> None:
            rates = f"{count / ours[0]:,.0f}", f"bogofilter {count / theirs[0]:,.0f}"
            row(work, *rates, f"{theirs[0] / ours[0]:.2f}")

        training = in_turns(RUNS, lambda: self.train(state, self.whole), bogofilter_trains)
        compare("`train`, messages per CPU second", *training)
        everything = [path for _, path in self.stream]
        plain, with_files, theirs = in_turns(
            2 * RUNS + 1,
            lambda: self.check(state, self.folder, WITHOUT_EXTRAS),
            lambda: self.check(state, self.folder),
            lambda: bogofilter("-T", everything),
        )
        compare("`check`, messages per CPU second", plain, theirs)
        compare("The same with `mailguard[attachments]`", with_files, theirs)
        help_cost, one = in_turns(
            2 * RUNS, lambda: cost_of([*MAILGUARD, "--help"]), lambda: self.check(state, everything[0])
        )
        row("`--help`", f"{1000 * help_cost[1]:.0f} ms", "", "")
        row("`check` of one message", f"{1000 * one[1]:.0f} ms", "", "")

    def daemon(
        self, port: int, *options: object
    ) -> contextlib.AbstractContextManager[subprocess.Popen[bytes]]:
        return server(port, *MAILGUARD, "serve", "--state-dir", self.half_state, "--workers", 2, *options)

    def senders(self) -> None:
        Senders(self.stream, self.scratch).run()

    def typical(self) -> bytes:
        plain = (raw for raw in self.later if raw.isascii() and b"text/html" not in raw)
        return min(plain, key=lambda raw: abs(len(raw) - 6000))

    def proxy(self) -> None:
        raw = self.typical()
        (file := self.scratch / "message").write_bytes(raw)

        def flood(port: int) -> list[float]:
            load = [
                "-d",
                "-s",
                traffic.CONNECTIONS,
                "-m",
                PROXIED_MESSAGES,
                "-F",
                file,
                "-M",
                "client.example",
            ]
            envelope = ["-f", "a@example.org", "-t", "b@example.test", f"127.0.0.1:{port}"]
            return [PROXIED_MESSAGES / cost_of([system_tool("smtp-source"), *load, *envelope]).wall]

        sink, stock, port = peers.free_port(), peers.free_port(), peers.free_port()
        discard = ["-m", "aiosmtpd", "-n", "-c", "aiosmtpd.handlers.Sink", "-l", f"127.0.0.1:{stock}"]
        through = ["--listen", f"127.0.0.1:{port}", "--relay", f"127.0.0.1:{sink}"]
        with (
            server(sink, *smtp_sink(sink)),
            server(stock, sys.executable, *discard),
            self.daemon(port, *through) as daemon,
        ):
            [ours], [theirs] = in_turns(RUNS, lambda: flood(port), lambda: flood(stock))
            memory = max(map(megabytes, family(daemon.pid)[1:]), key=lambda sizes: sizes["Rss"])
        discarded = f"aiosmtpd, discarding, {theirs:,.0f}"
        row("The whole proxy, messages a second", f"{ours:,.0f}", discarded, f"{ours / theirs:.2f}")
        sizes = f"{memory['Rss']:.0f} MB resident, {memory['Private_Dirty']:.0f} MB of it its own"
        row("A worker's memory", sizes, "", "")
        with server(sink, sys.executable, "-m", "benchmarks.sink", sink), self.daemon(port, *through):
            self._delays(port, sink, traffic.on_the_wire(raw), theirs / 2)

    def _delays(self, port: int, sink: int, wire: bytes, per_second: float) -> None:
        def worst(port: int) -> float:
            return 1000 * traffic.percentile_99(traffic.paced_delays(port, wire, per_second, PACED_SECONDS))

        def with_training() -> list[float]:
            with tempfile.TemporaryDirectory(dir=self.scratch) as kept:
                cost_of([*MAILGUARD, "backup", "--state-dir", self.half_state, f"{kept}/copy"])
                command = [*MAILGUARD, "train", "--state-dir", self.half_state, *self.whole]
                with subprocess.Popen(list(map(str, command)), stdout=subprocess.DEVNULL):
                    delay = worst(port)
                cost_of([*MAILGUARD, "restore", "--replace", "--state-dir", self.half_state, f"{kept}/copy"])
            return [delay]

        def with_large_message() -> list[float]:
            sender = traffic.send_later(port, large, PACED_SECONDS / 2)
            delay = worst(port)
            sender.join()
            return [delay]

        attachment = base64.encodebytes(random.Random(0).randbytes(25_000_000 * 57 // 78))
        large = traffic.on_the_wire(
            b"Content-Type: multipart/mixed; boundary=b\n\n--b\n\nSee the file.\n--b\n"
            b"Content-Type: application/pdf\nContent-Transfer-Encoding: base64\n\n" + attachment + b"--b--\n"
        )
        [direct], *delays = in_turns(
            3, lambda: [worst(sink)], lambda: [worst(port)], with_training, with_large_message
        )
        cases = (
            f"at {per_second:,.0f} messages a second",
            "also during a bulk `train`",
            "also with a 25 MB message",
        )
        for case, [delay] in zip(cases, delays, strict=True):
            row(f"Delay added (p99), {case}", f"{delay - direct:.1f} ms", "", "")

    def scale(self) -> None:
        small, large = self.scratch / "state", self.scratch / "large-state"
        small_training = self.train(small, self.whole).cpu
        large_training = self.train(large, self._ten_times_the_mail()).cpu
        stats = subprocess.run(
            [*MAILGUARD, "stats", "--json", "--state-dir", large], capture_output=True, check=True
        )
        learned = json.loads(stats.stdout)
        title = f"{learned['spam'] + learned['ham']:,} lessons and {learned['words']:,} words"

        def compare(work: str, unit: str, big: float, little: float) -> None:
            row(
                work, unit.format(big), "with the stream alone, " + unit.format(little), f"{big / little:.2f}"
            )

        def size(state: Path) -> float:
            return sum(file.stat().st_size for file in state.rglob("*")) / 1e6

        def costs(state: Path) -> list[float]:
            one_lesson = f"Subject: new\n\n{os.urandom(8).hex()} ".encode() + self.later[0]
            return [
                len(self.stream) / self.check(state, self.folder).cpu,
                1000 * self.check(state, self.stream[0][1]).wall,
                1000 * cost_of([*MAILGUARD, "train", "--state-dir", state, "--ham", "-"], one_lesson).wall,
            ]

        compare(f"With {title}: `train`, CPU time", "{:.1f} s", large_training, small_training)
        compare("The same: on disk", "{:.0f} MB", size(large), size(small))
        speed, start, lesson = zip(*in_turns(RUNS, lambda: costs(large), lambda: costs(small)), strict=True)
        compare("The same: `check`, messages per CPU second", "{:,.0f}", *speed)
        compare("The same: `check` of one message", "{:.0f} ms", *start)
        compare("The same: one more lesson", "{:.0f} ms", *lesson)

    def _ten_times_the_mail(self) -> list[object]:
        """The stream, and nine copies in each of which every word of four letters or more is a new one."""
        options = list(self.whole)
        for label in ("spam", "ham"):
            with open(self.scratch / f"{label}.mbox", "wb") as mbox:
                for copy in "abcdefghi":
                    for path in files(self.stream, label == "spam"):
                        raw = _WORD.sub(rb"\g<0>" + copy.encode() * 2, path.read_bytes())
                        quoted = raw.replace(b"\nFrom ", b"\n>From ") + f"\ncopy {copy}\n\n".encode()
                        mbox.write(b"From a@example.org Tue Dec  1 10:00:00 2026\n" + quoted)
            options += [f"--{label}", mbox.name]
        return options


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", action="append", choices=NEEDS, help="measure just this part")
    add_corpora_option(parser)
    options = parser.parse_args()
    parts = options.only or list(NEEDS)
    if missing := [name for part in parts for name in NEEDS[part] if not os.path.exists(system_tool(name))]:
        parser.error(f"it needs {', '.join(missing)}")
    with tempfile.TemporaryDirectory() as name, default_settings():
        scratch = Path(name)
        # Compiled modules, as an installed package has them.
        subprocess.run([sys.executable, "-m", "compileall", "-q", "mailguard"], check=True)
        front_ends = functools.cache(lambda: FrontEnds(options.corpora, scratch))
        others = functools.cache(lambda: Benchmark(unpack(options.corpora, "spamassassin", scratch), scratch))
        row("Work", "mailguard", "Beside", "Ratio")
        print("|---" * 4 + "|")
        for part in parts:
            getattr(front_ends() if hasattr(FrontEnds, part) else others(), part)()


if __name__ == "__main__":
    main()

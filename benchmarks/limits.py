"""Prints the tables on hostile mail in docs/reference/figures.md. Usage: python -m benchmarks.limits"""

import contextlib
import resource
import socket
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path

from benchmarks import traffic
from benchmarks.meter import cpu_so_far, in_turns, peak_megabytes, row
from benchmarks.servers import default_settings, server
from tests.support.daemon import Daemon
from tests.support.mail import sample, train_on_samples
from tests.support.monsters import MONSTERS
from tests.support.network import free_port

RUNS = 3
IDLE_CONNECTIONS = 1000
MESSAGES = 2000
MEMORY_CAP = ("prlimit", f"--data={300 * 1024 * 1024}")
ORDINARY = traffic.on_the_wire(sample("ham", 100))


def timed_send(client: traffic.SmtpClient, wire: bytes) -> float:
    started = time.perf_counter()
    client.send(wire)
    return time.perf_counter() - started


def beside_ordinary_mail(daemon: Daemon, wire: bytes) -> list[float]:
    """Seconds until the monster is answered, and the longest that another message took meanwhile."""
    with (
        contextlib.closing(traffic.SmtpClient(daemon.port)) as client,
        contextlib.closing(traffic.SmtpClient(daemon.port)) as other,
        ThreadPoolExecutor(1) as pool,
    ):
        client.send(ORDINARY)
        monster = pool.submit(timed_send, other, wire)
        delays = [timed_send(client, ORDINARY)]
        while wait([monster], 0.005).not_done:
            delays.append(timed_send(client, ORDINARY))
        return [monster.result(), max(delays)]


@contextlib.contextmanager
def idle_connections(port: int, count: int) -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        for _ in range(count):
            link = stack.enter_context(socket.create_connection(("127.0.0.1", port), 30))
            if not link.recv(1000).startswith(b"220"):
                raise RuntimeError("an idle connection was refused")
        yield


def throughput(daemon: Daemon, idle: int) -> list[float]:
    """Messages a second, and the daemon's processor time for each."""
    with idle_connections(daemon.port, idle), contextlib.closing(traffic.SmtpClient(daemon.port)) as client:
        before = cpu_so_far([daemon.process.pid])
        seconds = sum(timed_send(client, ORDINARY) for _ in range(MESSAGES))
        return [MESSAGES / seconds, (cpu_so_far([daemon.process.pid]) - before) / MESSAGES]


def measure(folder: Path, sink: int) -> None:
    state = train_on_samples(folder / "state", folder)
    row("Message", "Size", "Answered in", "Longest wait of other mail", "Worker's peak memory")
    print("|---" * 5 + "|")
    for name, build in MONSTERS.items():
        wire = build() + b".\r\n"
        with Daemon(folder, relay=sink, state_dir=state, wrapper=MEMORY_CAP) as daemon:
            runs = [beside_ordinary_mail(daemon, wire) for _ in range(RUNS)]
            answer, delay = map(max, zip(*runs, strict=True))
            memory = max(map(peak_megabytes, daemon.children()))
            figures = f"{answer:.2f} s", f"{delay * 1000:.0f} ms", f"{memory:.0f} MB"
            row(name, f"{len(wire) / 1e6:.1f} MB", *figures)
        if "scoring-error" in daemon.log:
            raise RuntimeError(f"{name}: it was not scored")
    print()
    row("Idle connections", "Messages a second", "Processor time for each")
    print("|---" * 3 + "|")
    with Daemon(folder, relay=sink, state_dir=state) as daemon:
        figures = in_turns(7, lambda: throughput(daemon, 0), lambda: throughput(daemon, IDLE_CONNECTIONS))
    for idle, (rate, cpu) in zip((0, IDLE_CONNECTIONS), figures, strict=True):
        row(f"{idle:,}", f"{rate:,.0f}", f"{cpu * 1e6:.0f} µs")


def main() -> None:
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    sink = free_port()
    with (
        default_settings(),
        tempfile.TemporaryDirectory() as folder,
        server(sink, sys.executable, "-m", "benchmarks.sink", sink),
    ):
        measure(Path(folder), sink)


if __name__ == "__main__":
    main()

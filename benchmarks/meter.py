"""Measures the processor time and memory of commands and servers."""

import contextlib
import os
import re
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

MAILGUARD = (sys.executable, "-m", "mailguard")


class Cost(NamedTuple):
    cpu: float
    wall: float


def row(*cells: str) -> None:
    print("| " + " | ".join(cells) + " |", flush=True)


def cost_of(command: Sequence[object], stdin: bytes = b"", good: Iterable[int] = (0,)) -> Cost:
    """In seconds, start-up included."""
    started = time.perf_counter()
    process = subprocess.Popen(list(map(str, command)), stdin=subprocess.PIPE, stdout=subprocess.DEVNULL)
    with process.stdin:
        process.stdin.write(stdin)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode not in good:
        raise RuntimeError(f"{command} ended with {process.returncode}")
    return Cost(usage.ru_utime + usage.ru_stime, time.perf_counter() - started)


def in_turns(runs: int, *contestants: Callable[[], Sequence[float]]) -> list[list[float]]:
    """Each one's median figures. They take turns, so that a slow spell of the machine falls on all."""
    rounds = [[contestant() for contestant in contestants] for _ in range(runs)]
    return [
        [statistics.median(figure) for figure in zip(*own, strict=True)] for own in zip(*rounds, strict=True)
    ]


def family(pid: int) -> list[int]:
    """The process and its descendants."""
    parents = {}
    for stat in Path("/proc").glob("[0-9]*/stat"):
        with contextlib.suppress(OSError):
            parents[int(stat.parent.name)] = int(stat.read_text().rpartition(")")[2].split()[1])
    members = [pid]
    for member in members:
        members += sorted(child for child, parent in parents.items() if parent == member)
    return members


def cpu_so_far(pids: Iterable[int]) -> float:
    """The seconds used by these processes and their descendants, living or reaped."""
    seconds = 0.0
    for pid in [member for root in pids for member in family(root)]:
        with contextlib.suppress(OSError):
            reaped = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[13:15]
            seconds += time.clock_gettime(_cpu_clock(pid)) + sum(map(int, reaped)) / os.sysconf("SC_CLK_TCK")
    return seconds


def _cpu_clock(pid: int) -> int:
    """What clock_getcpuclockid(3) gives on Linux. /proc has the same time only to a hundredth of a second."""
    return ~pid << 3 | 2


def peak_megabytes(pid: int) -> float:
    return int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) / 1024


def megabytes(pid: int) -> dict[str, float]:
    """`Rss` counts shared pages in full; `Anonymous` leaves out mapped files, the model among them."""
    lines = Path(f"/proc/{pid}/smaps_rollup").read_text().splitlines()[1:]
    return {line.split(":")[0]: int(line.split()[1]) / 1024 for line in lines}

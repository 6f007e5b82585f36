"""Hands files to the process in `jailer.py`, and starts one when none is free."""

import atexit
import contextlib
import logging
import os
import signal
import subprocess
import sys
from multiprocessing.connection import Pipe

import msgspec

from mailguard.attachments.report import Line, decode

log = logging.getLogger(__name__)

CPU_SECONDS, WAIT_SECONDS = 3, 15
"""For one attachment. The first is the real cap, so that a busy host reads what an idle one does."""
MEMORY_BYTES = 512 * 1024 * 1024
_START_SECONDS = 10


class _Jailer:
    def __init__(self) -> None:
        self._connection, theirs = Pipe()
        with theirs:
            self.process = subprocess.Popen(
                [sys.executable, "-P", "-m", "mailguard.attachments.jailer"],
                stdin=theirs.fileno(),
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                # It needs to find its code, and none of our secrets.
                env={"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))},
                start_new_session=True,
            )

    def ask(self, name: str, data: bytes, reader: str) -> bytes:
        self._connection.send_bytes(
            msgspec.json.encode((name, reader, CPU_SECONDS, WAIT_SECONDS, MEMORY_BYTES))
        )
        self._connection.send_bytes(data)
        if not self._connection.poll(WAIT_SECONDS + _START_SECONDS):
            raise TimeoutError
        return self._connection.recv_bytes()

    def end(self) -> None:
        self._connection.close()
        if self.process.poll() is None:
            os.killpg(self.process.pid, signal.SIGKILL)
            self.process.wait()


_idle: list[_Jailer] = []
os.register_at_fork(after_in_child=_idle.clear)


@atexit.register
def _end_all() -> None:
    while _idle:
        _idle.pop().end()


def examine(name: str, data: bytes, reader: str) -> list[Line]:
    """Never raises. May be called from several threads."""
    jailer = None
    try:
        jailer = _free_jailer()
        report = jailer.ask(name, data, reader)
    except (OSError, EOFError) as error:
        log.warning("the process that opens attachments failed: %r", error)
        if jailer:
            jailer.end()
        return [Line(problem="unreadable")]
    _idle.append(jailer)
    return decode(report)


def _free_jailer() -> _Jailer:
    with contextlib.suppress(IndexError):
        while (jailer := _idle.pop()).process.poll() is not None:
            jailer.end()
        return jailer
    return _Jailer()

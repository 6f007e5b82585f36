"""Hands files to the process in `jailer.py`, and starts one when none is free."""

import atexit
import contextlib
import logging
import marshal
import os
import signal
import socket
import subprocess
import sys

import msgspec

from mailguard.message.attachments.wire import END_OF_FILE, Line, Request

log = logging.getLogger(__name__)

CPU_SECONDS, WAIT_SECONDS = 3, 15
"""For one process. CPU time is the real cap, so that a busy host reads what an idle one does."""
MEMORY_BYTES = 512 * 1024 * 1024
_START_SECONDS = 10


class _Jailer:
    def __init__(self) -> None:
        ours, theirs = socket.socketpair()
        ours.settimeout(WAIT_SECONDS + _START_SECONDS)
        with ours, theirs:
            self.process = subprocess.Popen(
                [sys.executable, "-P", "-m", "mailguard.message.attachments.jailer"],
                stdin=theirs.fileno(),
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                # It needs to find its code and Tesseract, and none of our secrets.
                env={
                    "PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path)),
                    "PATH": os.pathsep.join(os.get_exec_path()),
                },
                start_new_session=True,
            )
            self._channel = ours.makefile("rwb")

    def ask(self, files: list[Request], reader: str, cpu_seconds: float) -> bytes:
        marshal.dump((files, reader, cpu_seconds, WAIT_SECONDS, MEMORY_BYTES), self._channel)
        self._channel.flush()
        reply: bytes = marshal.load(self._channel)
        return reply

    def end(self) -> None:
        with contextlib.suppress(OSError):
            self._channel.close()
        if self.process.poll() is None:
            os.killpg(self.process.pid, signal.SIGKILL)
            self.process.wait()


_idle: list[_Jailer] = []
os.register_at_fork(after_in_child=_idle.clear)


@atexit.register
def _end_all() -> None:
    while _idle:
        _idle.pop().end()


def examine(files: list[Request], reader: str, cpu_seconds: float | None = None) -> list[list[Line]]:
    """The findings for the first of these files, and on as many more as one process got through.

    Ask again about the rest: a slow file costs no other. Never raises. May be called from several threads.
    """
    jailer = None
    try:
        jailer = _free_jailer()
        output = jailer.ask(files, reader, cpu_seconds or CPU_SECONDS)
    except Exception as error:
        log.warning("the process that opens attachments failed: %r", error)
        if jailer:
            jailer.end()
        return [[Line(problem="unreadable")]]
    _idle.append(jailer)
    *finished, unfinished = output.split(END_OF_FILE, len(files))
    return list(map(_decoded, finished or [unfinished]))


def _decoded(reply: bytes) -> list[Line]:
    lines = []
    for text in filter(None, reply.split(b"\n")):
        try:
            lines.append(msgspec.json.decode(text, type=Line))
        except (msgspec.DecodeError, UnicodeError):
            lines.append(Line(problem="unreadable"))
    return lines


def _free_jailer() -> _Jailer:
    with contextlib.suppress(IndexError):
        while (jailer := _idle.pop()).process.poll() is not None:
            jailer.end()
        return jailer
    return _Jailer()

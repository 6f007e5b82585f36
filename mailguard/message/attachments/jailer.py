"""A process that forks a capped child for each request, and parses nothing itself.

So libraries are loaded once, and no message meets what another has left in memory. It ends with its parent.
`filter` starts one for a single message, so it imports as little as it can.
"""

import contextlib
import marshal
import os
import resource
import signal
from importlib import import_module
from typing import BinaryIO, NoReturn

from mailguard.message.attachments.formats import Reader
from mailguard.message.attachments.walk import Walk
from mailguard.message.attachments.wire import END_OF_FILE, MAX_OUTPUT_BYTES, Line, Request, encode

_OUT_OF_TIME = (-signal.SIGPROF, -signal.SIGXCPU, -signal.SIGALRM, -signal.SIGKILL)


def serve(requests: BinaryIO, replies: BinaryIO) -> None:
    while True:
        files, reader, *caps = marshal.load(requests)
        # A library that cannot be loaded fails again in the child, which says so.
        with contextlib.suppress(Exception):
            import_module(f"mailguard.message.attachments.readers.{reader}")
        marshal.dump(_examine(files, reader, *caps), replies)
        replies.flush()
        del files


def _examine(files: list[Request], reader: Reader, cpu_seconds: float, seconds: int, memory: int) -> bytes:
    reading, writing = os.pipe()
    if not (child := os.fork()):
        _open(files, reader, writing, cpu_seconds, seconds, memory)
    os.close(writing)
    with open(reading, "rb") as pipe:
        lines = pipe.read(MAX_OUTPUT_BYTES)
    # The child has ended by now, unless its output was too long.
    os.kill(child, signal.SIGKILL)
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    if not status:
        return lines
    whole_lines = lines[: max(lines.rfind(b"\n"), lines.rfind(END_OF_FILE)) + 1]
    return whole_lines + encode(Line(problem="limit" if status in _OUT_OF_TIME else "unreadable"))


def _open(
    files: list[Request], reader: Reader, output: int, cpu_seconds: float, seconds: int, memory: int
) -> NoReturn:
    try:
        os.close(0)
        signal.pthread_sigmask(signal.SIG_SETMASK, ())
        signal.alarm(seconds)
        signal.setitimer(signal.ITIMER_PROF, cpu_seconds)
        for kind, cap in (
            (resource.RLIMIT_CPU, int(cpu_seconds) + 1),
            (resource.RLIMIT_AS, memory),
            (resource.RLIMIT_CORE, 0),
            (resource.RLIMIT_FSIZE, 0),
        ):
            # A cap can only be lowered, and the service may have a lower one already.
            with contextlib.suppress(ValueError):
                resource.setrlimit(kind, (cap, cap))
        for file in files:
            Walk(lambda line: os.write(output, encode(line))).run(*file, reader)
            os.write(output, END_OF_FILE)
        os._exit(0)
    finally:
        os._exit(1)


if __name__ == "__main__":
    with contextlib.suppress(EOFError, ConnectionError):
        serve(open(0, "rb"), open(0, "wb", closefd=False))  # noqa: SIM115

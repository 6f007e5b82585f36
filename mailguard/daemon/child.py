"""A place for one supervised process, filled again whenever that process ends."""

import logging
import math
import multiprocessing
import signal
import time
from collections.abc import Callable
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess

log = logging.getLogger(__name__)

# Forking shares the imported code between workers. It is safe because the supervisor has no threads.
_FORK = multiprocessing.get_context("fork")
_RESTART_SECONDS = 1.0
_LAST_SECONDS = 12
SIGNALS = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP)


def end_within(seconds: float) -> None:
    """For a process that is stopping: the supervisor, which would kill it if it hung, may be dead."""
    signal.alarm(math.ceil(seconds) + _LAST_SECONDS)


class Child:
    def __init__(self, name: str, work: Callable[[Connection], None]) -> None:
        self.name = name
        self.process: BaseProcess | None = None
        self.orders: Connection | None = None
        """Our end of a line to the process, which stops when the line closes: also if we are killed."""
        self.awaited = 0
        """Answers that the process owes: one for its start, and one for each order."""
        self.started = -math.inf
        self.was_killed = False
        """Whether the last process ended by a signal, rather than by itself."""
        self._work = work
        self._kill_at = math.inf

    @property
    def is_due(self) -> bool:
        """Whether to start it now. One that keeps dying is started once a second."""
        return not self.process and time.monotonic() - self.started >= _RESTART_SECONDS

    def start(self, close_inherited: Callable[[], None]) -> None:
        self.started, self._kill_at, self.awaited = time.monotonic(), math.inf, 1
        self.orders, theirs = _FORK.Pipe()
        process = _FORK.Process(target=self._run, args=(theirs, close_inherited), name=self.name)
        # A signal must not reach the new process while it still has our handlers.
        signal.pthread_sigmask(signal.SIG_BLOCK, SIGNALS)
        try:
            process.start()
            self.process = process
        except OSError as error:
            log.error("cannot start %s: %s", self.name, error)
            self.close_line()
        finally:
            signal.pthread_sigmask(signal.SIG_UNBLOCK, SIGNALS)
            theirs.close()

    def _run(self, orders: Connection, close_inherited: Callable[[], None]) -> None:
        signal.set_wakeup_fd(-1)
        # A terminal signals the whole group, and the supervisor decides what follows.
        for number in SIGNALS:
            signal.signal(number, signal.SIG_IGN)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, SIGNALS)
        close_inherited()
        self._work(orders)

    def order(self, what: object) -> None:
        if self.orders:
            try:
                self.orders.send(what)
                self.awaited += 1
            except OSError:
                self.close_line()

    def stop(self, grace_seconds: float) -> None:
        self.close_line()
        self._kill_at = min(self._kill_at, time.monotonic() + grace_seconds)

    def close_line(self) -> None:
        if self.orders:
            self.orders.close()
        self.orders = None

    def tend(self) -> bool:
        """Read its answers, and kill it if it is overdue. True if it has just ended."""
        try:
            while self.orders and self.orders.poll():
                self.orders.recv_bytes()
                self.awaited -= 1
        except (EOFError, OSError):
            self.close_line()
        if not self.process:
            return False
        if time.monotonic() >= self._kill_at:
            self.process.kill()
        if (status := self.process.exitcode) is None:
            return False
        self.was_killed = status < 0
        if self._kill_at == math.inf:
            how = f"was killed by signal {-status}" if status < 0 else f"ended with status {status}"
            log.error("%s (pid %s) %s; starting another", self.name, self.process.pid, how)
        self.close_line()
        self.process.close()
        self.process = None
        return True

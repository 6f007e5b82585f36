"""A place for one supervised process, filled again whenever that process ends."""

import logging
import math
import multiprocessing
import signal
import time
from collections.abc import Callable
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess

from mailguard.config import Config

log = logging.getLogger(__name__)

# Forking shares the imported code between workers. It is safe because the supervisor has no threads.
_FORK = multiprocessing.get_context("fork")
_RESTART_SECONDS = 1.0
_EXIT_GRACE_SECONDS = 12
SIGNALS = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP)


def end_within(seconds: float) -> None:
    """For a process that is stopping: the supervisor, which would kill it if it hung, may be dead."""
    signal.alarm(math.ceil(seconds) + _EXIT_GRACE_SECONDS)


class Child:
    def __init__(self, name: str, work: Callable[[Connection], None]) -> None:
        self.name = name
        self.process: BaseProcess | None = None
        self.control: Connection | None = None
        """Our end of a pipe to the process, which stops when the pipe closes: also if we are killed."""
        self.unanswered = 0
        """Answers that the process owes: one for its start, and one for each config sent."""
        self.started = -math.inf
        self.was_killed = False
        """Whether the last process ended by a signal, rather than by itself."""
        self._work = work
        self._kill_at = math.inf

    @property
    def is_due(self) -> bool:
        """Whether to start the process now. One that keeps dying is started once a second."""
        return not self.process and time.monotonic() - self.started >= _RESTART_SECONDS

    def start(self, close_inherited: Callable[[], None]) -> None:
        self.started, self._kill_at, self.unanswered = time.monotonic(), math.inf, 1
        self.control, theirs = _FORK.Pipe()
        process = _FORK.Process(target=self._run, args=(theirs, close_inherited), name=self.name)
        # A signal must not reach the new process while it still has our handlers.
        signal.pthread_sigmask(signal.SIG_BLOCK, SIGNALS)
        try:
            process.start()
            self.process = process
        except OSError as error:
            log.error("cannot start %s: %s", self.name, error)
            self.close_control()
        finally:
            signal.pthread_sigmask(signal.SIG_UNBLOCK, SIGNALS)
            theirs.close()

    def _run(self, control: Connection, close_inherited: Callable[[], None]) -> None:
        signal.set_wakeup_fd(-1)
        # A terminal signals the whole group, and the supervisor decides what follows.
        for number in SIGNALS:
            signal.signal(number, signal.SIG_IGN)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, SIGNALS)
        close_inherited()
        self._work(control)

    def send_config(self, config: Config) -> None:
        if self.control:
            try:
                self.control.send(config)
                self.unanswered += 1
            except OSError:
                self.close_control()

    def stop(self, grace_seconds: float) -> None:
        self.close_control()
        self._kill_at = min(self._kill_at, time.monotonic() + grace_seconds)

    def kill(self) -> None:
        """End it now, and wait until it has gone."""
        self.stop(0)
        if self.process:
            self.process.kill()
            self.process.join()
        self.poll()

    def close_control(self) -> None:
        if self.control:
            self.control.close()
        self.control = None

    def poll(self) -> bool:
        """Read its answers, and kill it if it is overdue. True if it has just ended."""
        try:
            while self.control and self.control.poll():
                self.control.recv_bytes()
                self.unanswered -= 1
        except (EOFError, OSError):
            self.close_control()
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
        self.close_control()
        self.process.close()
        self.process = None
        return True

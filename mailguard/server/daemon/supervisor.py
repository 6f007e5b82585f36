"""The first process: it opens the listeners, keeps its children running, and answers signals."""

import contextlib
import functools
import gc
import logging
import os
import resource
import signal
import socket
import time
from collections.abc import Mapping
from multiprocessing.connection import Connection, wait
from pathlib import Path

from mailguard.config import Config, load_config
from mailguard.config.loader import find_config_file
from mailguard.console.web.secret import read_secret
from mailguard.core.errors import MailguardError
from mailguard.core.part_states import forget_parts, note_part, publish_parts
from mailguard.filter.gateway import Setup
from mailguard.languages.checking import check_languages
from mailguard.learning.training.jobs import mend_if_due
from mailguard.server.daemon import systemd
from mailguard.server.daemon.child import SIGNALS, Child
from mailguard.server.daemon.console import run_console
from mailguard.server.daemon.housekeeper import run_housekeeper
from mailguard.server.daemon.listeners import HTTP, check_exposure, named_endpoints, open_listeners
from mailguard.server.daemon.logs import open_log, use_log_format
from mailguard.server.daemon.reload import check_reload
from mailguard.server.daemon.runfile import write_run_file
from mailguard.server.daemon.worker import run_worker
from mailguard.server.daemon.worker_stats import WorkerStats
from mailguard.store.dkim_keys.watch import prepare_keyring

log = logging.getLogger(__name__)

_MAX_DEFAULT_WORKERS = 8
_STUCK_SECONDS = 60
_EXIT_SECONDS = 3


class Supervisor:
    def __init__(self, config_file: Path | None, overrides: Mapping[str, object]) -> None:
        self._config_file, self._overrides = config_file, overrides
        self._config = self._first_config = self._load_config()
        open_log()
        use_log_format(self._config)
        # Workers inherit this, so that one can be replaced even if a certificate has gone missing since.
        self._setup = Setup(self._config)
        self._listeners = open_listeners(self._config.server)
        count = self._config.server.workers or min(_processors(), _MAX_DEFAULT_WORKERS)
        self._worker_stats = WorkerStats(count)
        self._workers = [Child(f"worker {n}", functools.partial(self._work, n)) for n in range(count)]
        self._housekeeper = Child("the housekeeper", self._run_housekeeper)
        self._http = [listener for listener in self._listeners if listener.protocol is HTTP]
        self._servers = self._workers + [Child("the console", self._serve_http)] * bool(self._http)
        self._children = [self._housekeeper, *self._servers]
        self._signals, self._signal_writer = socket.socketpair()
        self._tick = min(0.5, (systemd.watchdog_seconds() or 2) / 4)
        self._serving = False
        self._ready_message = ""
        """What to log, and tell systemd, once every worker has answered."""

    def run(self) -> None:
        _allow_many_descriptors()
        self._catch_signals()
        self._write_run_file()
        forget_parts(self._config.state_dir)
        mend_if_due(self._config)
        prepare_keyring(self._config)
        if self._http:
            self._prepare_console()
        # The collector's bookkeeping would otherwise copy the pages that the children share.
        gc.freeze()
        addresses = ", ".join(
            f"{listener.protocol.name} on {listener.endpoint}" for listener in self._listeners
        )
        self._ready_message = (
            f"ready: {addresses}; delivering to {self._setup.destination}; workers: {len(self._workers)}"
        )
        try:
            while True:
                self._supervise()
                received = self._wait()
                if signal.SIGTERM in received or signal.SIGINT in received:
                    break
                if signal.SIGHUP in received:
                    self._reload()
        finally:
            self._drain()

    def _load_config(self) -> Config:
        # Once found, the file is kept to: if it goes missing, the defaults must not take its place.
        self._config_file = find_config_file(self._config_file)
        check_languages(config := load_config(self._config_file, self._overrides))
        return config

    def _work(self, number: int, control: Connection) -> None:
        for listener in self._http:
            listener.socket.close()
        for_mail = [listener for listener in self._listeners if listener.protocol is not HTTP]
        run_worker(number, self._setup, for_mail, self._worker_stats, control)

    def _serve_http(self, control: Connection) -> None:
        for listener in self._listeners:
            if listener.protocol is not HTTP:
                listener.socket.close()
        run_console(self._config, [listener.socket for listener in self._http], self._worker_stats, control)

    def _write_run_file(self) -> None:
        write_run_file(self._config, str(self._http[0].endpoint) if self._http else "")

    def _prepare_console(self) -> None:
        try:
            read_secret(self._config.state_dir)
            log.info("`mailguard console` prints a link that signs you in to the console")
        except OSError as error:
            log.error("nobody can sign in to the console, as its secret cannot be kept: %s", error)
        if not all(listener.endpoint.is_local for listener in self._http):
            log.warning("the console speaks plain HTTP beyond this machine: put a TLS proxy in front of it")

    def _run_housekeeper(self, control: Connection) -> None:
        for listener in self._listeners:
            listener.socket.close()
        run_housekeeper(self._config, control)

    def _close_inherited(self) -> None:
        self._signals.close()
        self._signal_writer.close()
        for child in self._children:
            child.close_control()

    def _catch_signals(self) -> None:
        self._signal_writer.setblocking(False)
        signal.set_wakeup_fd(self._signal_writer.fileno())
        for number in SIGNALS:
            signal.signal(number, lambda *_: None)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, SIGNALS)

    def _wait(self) -> bytes:
        """Sleep until something happens. Returns the numbers of the signals that came."""
        systemd.notify("WATCHDOG=1")
        lines = [child.control for child in self._children if child.control]
        ends = [child.process.sentinel for child in self._children if child.process]
        return (
            self._signals.recv(256)
            if self._signals in wait([self._signals, *lines, *ends], self._tick)
            else b""
        )

    def _supervise(self) -> None:
        for child in self._children:
            if child not in self._workers:
                child.poll()
        for number, worker in enumerate(self._workers):
            if worker.poll():
                self._worker_stats.clear(number)
                if not self._serving and not worker.was_killed:
                    raise MailguardError("a worker could not start")
            last_seen = max(self._worker_stats.last_heartbeat(number), worker.started)
            if worker.control and time.monotonic() - last_seen > _STUCK_SECONDS:
                log.error("%s has been stuck for %d seconds; replacing it", worker.name, _STUCK_SECONDS)
                worker.stop(0)
        for child in self._children:
            if child.is_due:
                child.start(self._close_inherited)
        # Mail does not wait for a console that keeps dying.
        unanswered = (
            child.unanswered if child.process else child in self._workers for child in self._servers
        )
        if self._ready_message and not any(unanswered):
            log.info(self._ready_message)
            self._notify_ready()
            self._serving, self._ready_message = True, ""

    def _notify_ready(self) -> None:
        status = "The last reload failed; see the log" if self._worker_stats.reload_failed else ""
        systemd.notify(f"READY=1\nSTATUS={status}")

    def _reload(self) -> None:
        systemd.notify(f"RELOADING=1\nMONOTONIC_USEC={time.monotonic_ns() // 1000}")
        try:
            config = self._load_config()
            for listener in self._listeners:
                check_exposure(listener.protocol, listener.endpoint, config.server)
            check_reload(self._config, config, self._close_inherited)
            setup = Setup(config)
        except Exception as error:
            self._note_reload(str(error) or repr(error))
            log.error("not reloaded, the old settings stay in force: %s", error)
            if self._serving:
                self._notify_ready()
            return
        if _fixed_at_start(config) != _fixed_at_start(self._first_config):
            log.warning("listeners and the number of workers change only with a restart")
        self._config, self._setup = config, setup
        self._note_reload("")
        use_log_format(config)
        self._write_run_file()
        for child in self._servers:
            child.send_config(config)
        self._housekeeper.stop(config.limits.drain_seconds)
        self._ready_message = self._ready_message or "reloaded"

    def _note_reload(self, fault: str) -> None:
        self._worker_stats.reload_failed = bool(fault)
        note_part("reload", fault)
        publish_parts(self._config.state_dir)

    def _drain(self) -> None:
        systemd.notify("STOPPING=1")
        for listener in self._listeners:
            listener.remove()
        self._housekeeper.stop(_EXIT_SECONDS)
        for child in self._servers:
            child.stop(self._config.limits.drain_seconds + _EXIT_SECONDS)
        log.info("stopping once the mail under way is done")
        while any(child.process for child in self._children):
            if signal.SIGINT in self._wait():
                for child in self._children:
                    child.stop(0)
            for child in self._children:
                child.poll()
        log.info("stopped")


def _fixed_at_start(config: Config) -> object:
    server = config.server
    return named_endpoints(server), server.workers, server.socket_owner, server.socket_mode.bits


def _processors() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _allow_many_descriptors() -> None:
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    with contextlib.suppress(OSError, ValueError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))

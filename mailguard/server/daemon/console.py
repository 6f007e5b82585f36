"""The process that answers HTTP. It alone imports the web framework."""

import contextlib
import os
import signal
import socket
import time
from functools import partial
from multiprocessing.connection import Connection

from mailguard.config import Config
from mailguard.console.web.monitoring import DaemonStatus
from mailguard.filter.counters import Counters, Tally
from mailguard.server.daemon.child import end_within
from mailguard.server.daemon.logs import use_log_format
from mailguard.server.daemon.worker_stats import WorkerStats
from mailguard.services.dns_lists import ListWatch

_SILENT_SECONDS = 10


def run_console(
    config: Config, sockets: list[socket.socket], worker_stats: WorkerStats, control: Connection
) -> None:
    """`control` brings a new config on reload, and closes when it is time to stop."""
    from mailguard.console.web.server import WebServer

    # Mail comes first.
    os.nice(5)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    watch = ListWatch(config)
    server = WebServer(config, sockets, lambda: _status(worker_stats, watch))
    with contextlib.suppress(EOFError, OSError):
        while True:
            control.send_bytes(b"ready")
            server.reload(config := control.recv())
            use_log_format(config)
            watch.stop()
            watch = ListWatch(config)
    end_within(config.limits.drain_seconds)
    server.finish(config.limits.drain_seconds)


def _status(worker_stats: WorkerStats, watch: ListWatch) -> DaemonStatus:
    connections, lately = worker_stats.connections(), max(time.monotonic() - _SILENT_SECONDS, 0)
    alive = sum(worker_stats.last_heartbeat(worker) > lately for worker in range(len(connections)))
    counters = worker_stats.counters
    totals, outcomes = Counters.totals(counters), Tally.totals(own.outcomes for own in counters)
    tenants = partial(Tally.totals, [own.tenants for own in counters])
    return DaemonStatus(
        len(connections),
        alive,
        sum(connections),
        totals,
        worker_stats.reload_failed,
        outcomes,
        watch.lists,
        tenants,
    )

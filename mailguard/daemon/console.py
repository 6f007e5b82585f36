"""The process that answers HTTP. It alone imports the web framework."""

import contextlib
import os
import signal
import socket
import time
from multiprocessing.connection import Connection

from mailguard.config import Config
from mailguard.counters import Counters
from mailguard.daemon.board import Board
from mailguard.daemon.child import end_within
from mailguard.daemon.logs import use_log_format
from mailguard.web.monitoring import Vitals

_SILENT_SECONDS = 10


def run_console(config: Config, sockets: list[socket.socket], board: Board, orders: Connection) -> None:
    """`orders` brings a new config on reload, and closes when it is time to stop."""
    from mailguard.web.server import WebServer

    # Mail comes first.
    os.nice(5)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    server = WebServer(config, sockets, lambda: _vitals(board))
    with contextlib.suppress(EOFError, OSError):
        while True:
            orders.send_bytes(b"ready")
            server.reload(config := orders.recv())
            use_log_format(config)
    end_within(config.limits.drain_seconds)
    server.finish(config.limits.drain_seconds)


def _vitals(board: Board) -> Vitals:
    connections, lately = board.connections(), max(time.monotonic() - _SILENT_SECONDS, 0)
    alive = sum(board.last_beat(worker) > lately for worker in range(len(connections)))
    return Vitals(len(connections), alive, sum(connections), Counters.totals(board.counters))

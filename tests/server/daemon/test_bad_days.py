"""Commands and clients that are short of something, or slow."""

import contextlib
import fcntl
import resource
import select
import shutil
import signal
import socket
import subprocess
import threading
from pathlib import Path

import pytest
from waitress.server import create_server

from mailguard.console.web.limits import TimedChannel
from tests.support.command import MAILGUARD, mailguard
from tests.support.daemon import Daemon
from tests.support.mail import GTUBE, message
from tests.support.milter import MilterClient, packet
from tests.support.network import connect, free_port, wait_until

pytestmark = pytest.mark.slow
SPAM = message(GTUBE)


def test_filter_does_not_wait_for_a_suspended_train(tmp_path):
    state = ("--state-dir", tmp_path / "state")
    mailguard("train", *state, "--spam", "-", stdin=SPAM)
    shutil.copytree(snapshot := tmp_path / "state/snapshot", tmp_path / "before")
    mailguard("train", *state, "--ham", "-", stdin=message())
    # As a train leaves it that is stopped between its commit and its new snapshot.
    shutil.rmtree(snapshot)
    shutil.copytree(tmp_path / "before", snapshot)
    with (snapshot / "lock").open() as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        done = mailguard("filter", *state, stdin=SPAM)
    assert done.stdout.endswith(SPAM) and b"is it suspended?" in done.stderr


@pytest.mark.parametrize(
    ("limit", "amount"),
    [(resource.RLIMIT_AS, 40 << 20), (resource.RLIMIT_AS, 110 << 20), (resource.RLIMIT_NOFILE, 5)],
)
def test_filter_that_is_short_of_something_delivers_whole_or_defers(tmp_path, limit, amount):
    done = subprocess.run(
        [*MAILGUARD, "filter", "--state-dir", tmp_path],
        input=SPAM,
        capture_output=True,
        preexec_fn=lambda: resource.setrlimit(limit, (amount, amount)),
    )
    assert done.returncode == 75 or (done.returncode == 0 and done.stdout.endswith(SPAM)), done.stderr


@pytest.mark.parametrize("output", [">&-", ">/dev/full"])
@pytest.mark.parametrize("command", ["check -", "stats", "tokens -"])
def test_output_that_cannot_be_written_is_an_error_in_one_line(tmp_path, command, output):
    shell = ["sh", "-c", f'"$@" {output}', "sh", *MAILGUARD, *command.split(), "--state-dir", tmp_path]
    done = subprocess.run(shell, input=SPAM, capture_output=True)
    assert done.returncode == 1 and done.stderr.splitlines()[-1].startswith(b"mailguard: ")
    assert b"Traceback" not in done.stderr


def test_a_reload_during_the_start_is_carried_out_after_it(tmp_path):
    daemon = Daemon(tmp_path)
    daemon.launch()
    try:
        # Among the first of the slow imports.
        wait_until(lambda: "msgspec" in Path(f"/proc/{daemon.process.pid}/maps").read_text())
        daemon.process.send_signal(signal.SIGHUP)
        daemon.wait_for_log("ready: ")
        assert daemon.stop() == 0
    finally:
        daemon.kill()


def is_cut_off(client, pieces):
    """Whether the server hangs up before the last of them, sent ten a second."""
    with contextlib.suppress(ConnectionError):
        for piece in pieces:
            client.sendall(piece)
            if select.select([client], [], [], 0.1)[0] and not client.recv(1000):
                return True
        return False
    return True


def test_a_milter_client_gains_no_time_by_dripping(tmp_path):
    port, limits = free_port(), {"idle_seconds": 0.5, "data_seconds": 1}
    with Daemon(tmp_path, "--milter", f"127.0.0.1:{port}", config={"limits": limits}):
        with MilterClient(port) as client:
            assert is_cut_off(client.socket, [bytes([byte]) for byte in packet(b"H", b"x" * 200)])
        with MilterClient(port) as client:
            client.begin(message())
            assert is_cut_off(client.socket, [packet(b"B", b"x")] * 200)


def test_an_http_client_gains_no_time_by_dripping():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        server = create_server(lambda *_: [], sockets=[listener], channel_timeout=1, threads=1)
        server.channel_class = TimedChannel
        threading.Thread(target=server.run, daemon=True).start()
        for start in (b"GET / HTTP/1.1\r\nX: ", b"POST / HTTP/1.1\r\nContent-Length: 999\r\n\r\n"):
            with connect(listener.getsockname()[1]) as client:
                assert is_cut_off(client, [start, *[b"x"] * 200])
        server.trigger.pull_trigger(server.close)
        wait_until(lambda: listener.fileno() < 0)

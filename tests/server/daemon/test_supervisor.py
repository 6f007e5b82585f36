"""Reloading, stopping, and processes that die."""

import contextlib
import os
import signal
import threading
from pathlib import Path

import pytest

from tests.support.daemon import Daemon
from tests.support.mail import GTUBE, message
from tests.support.network import is_listening, wait_until
from tests.support.sink import Sink
from tests.support.smtp import Client, send, stuffed, without_our_headers

REJECTING = {"filter": {"reject_above": 0.99}}


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except OSError:
        return False


@contextlib.contextmanager
def paused(pid):
    os.kill(pid, signal.SIGSTOP)
    try:
        yield
    finally:
        os.kill(pid, signal.SIGCONT)


def test_reload_reaches_every_worker_and_spares_open_transactions(tmp_path):
    with Daemon(tmp_path, workers=2) as daemon, Client(daemon.port) as early:
        housekeeper, *workers = daemon.children()
        early.begin()
        daemon.reload(REJECTING)
        early.write(stuffed(message()))
        assert early.reply().startswith("250")
        for worker in workers:
            with paused(worker):
                assert send(daemon.port, message(GTUBE)).startswith("550")
        wait_until(lambda: len(now := daemon.children()) == 3 and housekeeper not in now)
        assert daemon.children()[:2] == workers


@pytest.mark.parametrize(
    "bad",
    ["filter: {reject_above: lots}", "filter: [", "colour: red", "server: {tls_certificate: /absent.pem}"],
)
def test_bad_config_on_reload_keeps_the_old_one(tmp_path, bad):
    with Daemon(tmp_path, config=REJECTING) as daemon:
        daemon.reload(bad)
        assert "not reloaded" in daemon.log
        # A replacement must not read the bad file either.
        os.kill(daemon.children()[-1], signal.SIGKILL)
        daemon.wait_for_log("starting another")
        assert send(daemon.port, message(GTUBE)).startswith("550")


def test_reload_moves_to_a_new_next_hop(tmp_path):
    with Sink() as old, Sink() as new:
        daemon = Daemon(tmp_path, relay=old.port, config={"server": {"relay": f"127.0.0.1:{old.port}"}})
        place = daemon.command.index("--relay")
        del daemon.command[place : place + 2]
        with daemon:
            send(daemon.port, message())
            daemon.reload({"server": {"relay": f"127.0.0.1:{new.port}"}})
            send(daemon.port, message())
        assert (len(old.messages), len(new.messages)) == (1, 1)


def test_every_dead_child_is_replaced_and_its_connections_forgotten(tmp_path):
    with Daemon(tmp_path, workers=2, config={"limits": {"connections": 1}}) as daemon, Client(daemon.port):
        first = daemon.children()
        for pid in first:
            os.kill(pid, signal.SIGKILL)
        wait_until(lambda: len(set(daemon.children()) - set(first)) == 3)
        assert send(daemon.port, message()).startswith("250")
        assert daemon.log.count("was killed by signal 9") == 3


def test_children_end_when_the_supervisor_is_killed(tmp_path):
    with Daemon(tmp_path, workers=2) as daemon:
        children = daemon.children()
        daemon.process.kill()
        wait_until(lambda: not any(map(is_running, children)))
        assert not is_listening(daemon.port)


@pytest.mark.parametrize("whom", ["the supervisor", "the process group"])
@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_stopping_finishes_the_mail_under_way(tmp_path, whom, number):
    release = threading.Event()
    with (
        Sink() as sink,
        Daemon(tmp_path, relay=sink.port, workers=2) as daemon,
        Client(daemon.port) as idle,
        Client(daemon.port) as sending,
        Client(daemon.port) as waiting,
    ):
        sink.script["."] = lambda _: release.wait(30) and None
        sending.begin()
        waiting.begin()
        waiting.write(stuffed(message()))
        (os.kill if whom == "the supervisor" else os.killpg)(daemon.process.pid, number)
        assert idle.reply().startswith("421 4.3.2")
        wait_until(lambda: not is_listening(daemon.port))
        sending.write(stuffed(message()))
        release.set()
        for client in (sending, waiting):
            assert [client.reply()[:3], client.reply()[:3]] == ["250", "421"]
        assert daemon.process.wait(30) == 0
        assert [without_our_headers(got.data) for got in sink.messages] == [message()] * 2


def test_stopping_does_not_wait_for_ever(tmp_path):
    with Daemon(tmp_path, config={"limits": {"drain_seconds": 0.2}}) as daemon, Client(daemon.port) as client:
        client.begin()
        client.write(message())
        assert daemon.stop() == 0
        assert client.reply()[:1] in ("", "4")
        assert not daemon.delivered()


def test_a_worker_killed_while_others_are_still_starting_is_replaced(tmp_path):
    daemon = Daemon(tmp_path, workers=20)
    daemon.launch()
    try:
        os.kill(wait_until(lambda: daemon.children()[1:])[0], signal.SIGKILL)
        daemon.wait_for_log("killed by signal 9")
        daemon.wait_for_log("ready: ")
    finally:
        daemon.kill()

"""Past a limit comes a quick, clear refusal, and the daemon carries on."""

import contextlib
import re
import resource
import select
from pathlib import Path

import pytest

from tests.support.daemon import Daemon
from tests.support.mail import message
from tests.support.network import wait_until
from tests.support.smtp import Client, send, without_our_headers

CONFIG = {"limits": {"message_bytes": 1000, "recipients": 3}}


def test_size(client, sink):
    largest = b"\r\n." + b"x" * 995 + b"\r\n"
    assert client.ask("MAIL FROM:<> size=1001").startswith("552 5.3.4")
    assert client.send(b"x" + largest).startswith("552 5.3.4")
    assert client.send(b"x\r\n" * 1_000_000).startswith("552 5.3.4")
    assert client.send(largest).startswith("250")
    assert [without_our_headers(got.data) for got in sink.messages] == [largest]


def test_only_strangers_are_told_the_size(tmp_path):
    config = {**CONFIG, "server": {"trusted_networks": ["127.0.0.1"], "local_domains": ["example.test"]}}
    with Daemon(tmp_path, config=config) as daemon:
        for source, offer in ("127.0.0.9", "SIZE 1000"), ("127.0.0.1", "SIZE"):
            with Client(daemon.port, source=source) as client:
                assert f"250-{offer}\r\n" in client.offers


def test_recipients(client, sink):
    client.write(b"MAIL FROM:<>\r\n" + b"".join(b"RCPT TO:<%d@x>\r\n" % n for n in range(5)) + b"DATA\r\n")
    assert [client.reply()[:3] for _ in range(7)] == ["250"] * 4 + ["452", "452", "354"]
    client.ask(".")
    assert len(sink.messages[0].rcpts) == 3


def test_command_length(client):
    assert client.ask("NOOP " + "x" * 2000).startswith("250")
    assert client.ask("NOOP " + "x" * 2100).startswith("500")
    client.write(b"x" * 66_000)
    assert client.reply().startswith("500")


def test_commands_without_mail(client):
    client.write(b"NOOP\r\n" * 1100)
    *_, last = iter(client.reply, "")
    assert last.startswith("421 4.7.0")


def test_connections_are_counted_over_all_workers(tmp_path):
    config = {
        "server": {"trusted_networks": ["127.0.0.1"]},
        "limits": {"connections": 7, "connections_per_client": 2},
    }
    with Daemon(tmp_path, config=config, workers=2) as daemon:

        def greeting(stack, source):
            return stack.enter_context(Client(daemon.port, hello=None, source=source)).greeting[:3]

        with contextlib.ExitStack() as stack:
            assert [greeting(stack, "127.0.0.2") for _ in range(3)] == ["220", "220", "421"]
            assert [greeting(stack, "127.0.0.1") for _ in range(6)] == ["220"] * 5 + ["421"]
        with contextlib.ExitStack() as stack:
            wait_until(lambda: greeting(stack, "127.0.0.2") == "220")


@pytest.mark.parametrize("stage", ["greeting", "half a command", "half a message"])
def test_silent_client(tmp_path, stage):
    with Daemon(tmp_path, config={"limits": {"idle_seconds": 0.7}}) as daemon, Client(daemon.port) as client:
        if stage == "half a message":
            client.begin()
        client.write(b"" if stage == "greeting" else b"MAIL")
        assert [client.reply()[:9], client.reply()] == ["421 4.4.2", ""]


def test_slow_client_is_borne_until_the_limit_for_a_message(tmp_path):
    config = {"limits": {"idle_seconds": 1, "data_seconds": 2}}
    with Daemon(tmp_path, config=config) as daemon, Client(daemon.port) as client:
        client.begin()
        for _ in range(100):
            client.write(b"drip\r\n")
            if select.select([client.socket], [], [], 0.1)[0]:
                break
        assert client.reply() == "421 4.4.2 The message took too long to arrive"
        assert not daemon.delivered()


def test_large_mail_is_deferred_when_memory_is_taken(tmp_path):
    large = message(("x" * 98 + "\n") * 5000)
    with Daemon(tmp_path, config={"limits": {"buffered_bytes": 600_000}}) as daemon:
        with Client(daemon.port) as holder:
            holder.begin()
            holder.write(large * 2)
            wait_until(lambda: send(daemon.port, large).startswith("452 4.3.1"))
            assert send(daemon.port, message()).startswith("250")
        wait_until(lambda: send(daemon.port, large * 2).startswith("250"))


def test_tiny_lines_take_memory_in_proportion(tmp_path):
    with Daemon(tmp_path) as daemon:
        status = Path(f"/proc/{daemon.children()[-1]}/status")

        def peak_bytes():
            return int(re.search(r"VmHWM:\s*(\d+)", status.read_text())[1]) * 1024

        send(daemon.port, message())
        before, raw = peak_bytes(), message() + b"a\r\n" * 3_000_000
        assert send(daemon.port, raw).startswith("250")
        assert peak_bytes() - before < 8 * len(raw)
        assert without_our_headers(daemon.delivered()[-1]) == raw


def test_mail_passes_a_thousand_idle_connections(proxy, sink):
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    descriptors = Path(f"/proc/{proxy.children()[-1]}/fd")
    with contextlib.ExitStack() as stack:
        idle = [stack.enter_context(Client(proxy.port, hello=None)) for _ in range(1000)]
        assert {client.greeting[:3] for client in idle} == {"220"}
        assert send(proxy.port, message()).startswith("250")
    wait_until(lambda: len(list(descriptors.iterdir())) < 50)

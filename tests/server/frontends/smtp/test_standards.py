"""Promises that the RFCs, and our own metrics, make to a mail server."""

import time

import pytest

from tests.support.daemon import Daemon
from tests.support.http import WebDaemon
from tests.support.mail import message
from tests.support.network import free_port
from tests.support.sink import EXTENSIONS, Sink
from tests.support.smtp import READER, Client, without_our_headers

CONFIG = {"limits": {"relay_seconds": 0.5, "message_bytes": 2000, "buffered_bytes": 20_000}}
WITHOUT_DSN = tuple(one for one in EXTENSIONS if one != "DSN")


def test_the_answer_to_the_final_dot_may_take_longer_than_a_step(client, sink):
    sink.script["."] = lambda _: time.sleep(1)
    assert client.send(message()).startswith("250")
    assert len(sink.messages) == 1


@pytest.mark.parametrize("hello", ["LHLO mail.example.test", "EHLO after-queue.invalid"])
def test_size_is_no_reason_to_bounce_queued_mail(proxy, sink, hello):
    with Client(proxy.lmtp_port if "LHLO" in hello else proxy.port, hello=None) as client:
        assert "250-SIZE\r\n" in client.ask(hello)
        assert client.send(large := message("long\n" * 1000)).startswith("250")
        assert without_our_headers(sink.messages[0].data) == large
        assert client.send(message("long\n" * 5000)).startswith("452 4.3.4")
        assert client.ask("MAIL FROM:<> SIZE=20001").startswith("452 4.3.4")
        assert client.ask("MAIL FROM:<> SIZE=20000").startswith("250")


def test_mail_with_a_queue_id_counts_as_queued(client):
    assert client.ask("MAIL FROM:<> SIZE=20000").startswith("552")
    client.ask("XFORWARD IDENT=4F2A91C0")
    assert client.ask("MAIL FROM:<> SIZE=20000").startswith("250")


def test_notices_are_offered_only_while_the_next_hop_sends_them(tmp_path):
    with Sink() as sink, Daemon(tmp_path, relay=sink.port) as daemon:
        with Client(daemon.port) as client:
            assert "250-DSN" in client.offers
            # A refusal ends the kept connection, so that the next one sees the change.
            sink.extensions, sink.script["MAIL"] = WITHOUT_DSN, b"550 No"
            client.ask("MAIL FROM:<>")
            sink.script.clear()
            client.ask("MAIL FROM:<ann@example.org>")
            client.ask(f"RCPT TO:<{READER}> NOTIFY=SUCCESS")
            assert client.ask("DATA").startswith("421 4.3.5")
        with Client(daemon.port) as client:
            assert "DSN" not in client.offers
            assert client.send(message()).startswith("250")


def test_a_next_hop_that_is_down_shows_in_the_metrics_and_promises_no_notices(tmp_path):
    series = 'mailguard_messages_total{status="deferred",verdict="none",via="smtp"}'
    with WebDaemon(tmp_path, relay=free_port()) as web, Client(web.port) as client:
        assert "DSN" not in client.offers
        assert f"{series} 0.0\n" in web.request("/metrics").text
        for _ in range(2):
            client.write(b"MAIL FROM:<>\r\nRCPT TO:<a@x>\r\nRCPT TO:<b@x>\r\n")
            assert [client.reply()[:3] for _ in range(3)] == ["451"] * 3
        assert f"{series} 2.0\n" in web.request("/metrics").text

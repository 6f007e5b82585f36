"""One reply for each recipient."""

import asyncio

import pytest

from mailguard.config import load_config
from mailguard.core.envelope import Envelope
from mailguard.core.verdict import Decision
from mailguard.delivery.transaction import Address
from mailguard.filter.acting import carry_out
from mailguard.filter.checks.check import Mail
from mailguard.filter.gateway import Gateway, Setup
from tests.support.daemon import Daemon
from tests.support.mail import GTUBE, message
from tests.support.sink import HANG_UP, Sink
from tests.support.smtp import Client, verdict_of

CONFIG = {"filter": {"reject_above": 0.99}, "limits": {"message_bytes": 1000, "buffered_bytes": 1000}}


@pytest.mark.parametrize(
    ("body", "code"), [("Hello.", "250"), (GTUBE, "550"), ("x" * 1000, "452")], ids=range(3)
)
def test_every_recipient_is_answered(proxy, sink, body, code):
    with Client(proxy.lmtp_port, hello="LHLO") as client:
        first = client.send(message(body), recipients=["a@x", "b@x", "a@x"])
        assert [first[:3], client.reply()[:3], client.reply()[:3]] == [code] * 3
        assert client.ask("EHLO x").startswith("500")
    assert len(sink.messages) == (code == "250")


def test_next_hop_that_hangs_up_between_its_replies(tmp_path):
    path = tmp_path / "lmtp"
    with (
        Sink(lmtp=True) as sink,
        Daemon(tmp_path, "--lmtp", f"unix:{path}", relay=f"lmtp:127.0.0.1:{sink.port}") as daemon,
    ):
        sink.script["."] = lambda rcpt: HANG_UP if b"b@x" in rcpt else None
        with Client(path, hello="LHLO") as client:
            first = client.send(message(), recipients=["a@x", "b@x", "c@x"])
            assert [first[:3], client.reply()[:3], client.reply()[:3]] == ["250", "451", "451"]
        with Client(daemon.port) as client:
            assert client.send(message(), recipients=["a@x", "b@x"]).startswith("451")
        assert daemon.log.count("status=partial") == 2


def test_recipients_with_different_verdicts_get_their_own_copies(sink, tmp_path):
    ham, spam, rejected = Decision("ham", 0.1), Decision("spam", 0.95), Decision("spam", 1, "reject")
    decisions = {"a@x": ham, "b@x": spam, "c@x": rejected, "d@x": ham, "gone@x": spam}

    async def deliver():
        settings = {"server.relay": f"127.0.0.1:{sink.port}", "state_dir": str(tmp_path)}
        gateway = Gateway(Setup(load_config(overrides=settings)))
        transaction = gateway.setup.destination.transaction(Address("s@x"), {}, one_reply=False)
        await transaction.begin([Address(path) for path in decisions])
        sink.script["RCPT"] = lambda line: b"450 4.2.0 Not now" if b"gone" in line else None
        replies = await carry_out(
            gateway, Mail(Envelope(), message()), list(decisions.values()), transaction, b""
        )
        gateway.close()
        return replies

    assert [reply.code for reply in asyncio.run(deliver())] == [250, 250, 550, 250, 450]
    assert [(verdict_of(got.data), got.rcpts) for got in sink.messages] == [
        ("ham", [b"RCPT TO:<a@x>", b"RCPT TO:<d@x>"]),
        ("spam", [b"RCPT TO:<b@x>"]),
    ]

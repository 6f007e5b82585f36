"""A next hop in trouble gives the client a 4xx, and its honest answers are passed on."""

import pytest

from tests.support.daemon import Daemon
from tests.support.mail import message
from tests.support.network import free_port
from tests.support.sink import HANG_UP, STALL, WITHHOLD, Sink
from tests.support.smtp import Client, send

CONFIG = {"limits": {"relay_seconds": 1, "relay_final_seconds": 2}}
STAGES = ["greeting", "EHLO", "MAIL", "RCPT", "DATA", "."]
FAULTS = {
    "hangs up": HANG_UP,
    "stalls": STALL,
    "babbles": b"HTTP/1.1 200 \x1b[31mOK",
    "never ends its line": b"250-" + b"x" * 100_000,
    "never ends its reply": b"250-more\r\n" * 10_000 + b"250-more",
    "shuts down": b"421 4.3.2 Going down",
    "is busy": b"450 4.3.0 Busy",
    "makes no sense": b"334 Password?",
}


@pytest.fixture(autouse=True)
def _no_kept_connection(proxy):
    """A reload closes the connections that are kept for reuse."""
    proxy.reload(CONFIG)


@pytest.mark.parametrize("stage", STAGES)
def test_fault_is_temporary_and_leaves_no_trace(proxy, client, sink, stage):
    for name, fault in FAULTS.items():
        sink.reset()
        sink.script[stage] = fault
        proxy.reload(CONFIG)
        assert client.send(message(), recipients=["first@x"])[:2] == "45", name
        sink.script.clear()
        client.ask("RSET")
        assert client.send(message(), recipients=["second@x"]).startswith("250"), name
        assert [got.rcpts for got in sink.messages] == [[b"RCPT TO:<second@x>"]], name
    assert "\x1b" not in proxy.log


@pytest.mark.parametrize("fault", [HANG_UP, STALL], ids=["hangs up", "stalls"])
def test_fault_in_the_middle_of_a_large_message(client, sink, fault):
    sink.script["body"] = fault
    assert client.send(message(("x" * 998 + "\n") * 20_000)).startswith("451")
    assert not sink.messages


@pytest.mark.parametrize(
    "script",
    [
        {"greeting": b"554 No service"},
        {"EHLO": b"550 Go away", "HELO": b"550 Go away"},
        {"MAIL": b"530 5.7.0 Authentication required"},
        {"RCPT": b"503 5.5.1 Lost track"},
        {"DATA": b"250 Ok"},
        {"DATA": b"354 Go ahead\r\n250 Accepted before it was sent", "body": HANG_UP},
        {"RCPT": b"250 Ok\r\n354 Early\r\n250 Earlier still"},
    ],
    ids="+".join,
)
def test_broken_link_is_neither_acceptance_nor_refusal(client, sink, script):
    sink.script.update(script)
    assert client.send(message()).startswith("451")


@pytest.mark.parametrize("stage", ["MAIL", "RCPT", "DATA", "."])
def test_refusal_is_passed_on_as_text(client, sink, stage):
    sink.script[stage] = b"550-5.7.1 Not \x1b\xffhere\r250 Ok\r\n550 see the policy"
    assert client.send(message()) == "550-5.7.1 Not ??here?250 Ok\r\n550 5.0.0 see the policy"


@pytest.mark.parametrize(("refusal", "codes"), [(b"550 No", "550 503 503"), (b"450 Later", "450 450 450")])
def test_recipients_pipelined_behind_a_refused_sender(client, sink, refusal, codes):
    sink.script["MAIL"] = refusal
    client.write(b"MAIL FROM:<>\r\nRCPT TO:<a@x>\r\nDATA\r\n")
    assert " ".join(client.reply()[:3] for _ in range(3)) == codes
    sink.script.clear()
    client.send(message(), recipients=["b@x"])
    assert [got.rcpts for got in sink.messages] == [[b"RCPT TO:<b@x>"]]


def test_pipelined_envelope_reaches_the_next_hop_before_it_answers(client, sink):
    # With its answer to MAIL and to RCPT held back and given together, only a pipelining client gets on.
    sink.script.update({"MAIL": WITHHOLD, "RCPT": b"250 2.1.0 Sender\r\n250 2.1.5 Recipient"})
    client.write(b"MAIL FROM:<>\r\nRCPT TO:<a@x>\r\n")
    assert [client.reply(), client.reply()] == ["250 2.1.0 Sender", "250 2.1.5 Recipient"]


def test_kept_connection_that_has_gone_is_replaced(client, sink):
    client.send(message())
    answers, sink.connections = [HANG_UP], 0
    sink.script["MAIL"] = lambda _: answers.pop() if answers else None
    assert client.send(message()).startswith("250")
    assert (len(sink.messages), sink.connections) == (2, 1)


def test_next_hop_that_is_down_defers_every_pipelined_command(tmp_path):
    port = free_port()
    with Daemon(tmp_path, relay=port) as daemon, Client(daemon.port) as client:
        client.write(b"MAIL FROM:<>\r\nRCPT TO:<a@x>\r\nDATA\r\n")
        assert [client.reply()[:9] for _ in range(3)] == ["451 4.4.1"] * 3
        assert f"127.0.0.1:{port} cannot be reached" in daemon.log
        with Sink(port):
            assert client.send(message()).startswith("250")


def test_next_hop_that_is_ourselves(tmp_path):
    port = free_port()
    with Daemon(tmp_path, "--listen", f"127.0.0.1:{port}", smtp=False, relay=f"localhost:{port}") as daemon:
        assert send(port, message()).startswith("451")
        assert "mail would loop" in daemon.log

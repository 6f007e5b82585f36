"""What spamc never sends. The real spamc and Exim are in tests/interop."""

import zlib

import pytest

from tests.support.mail import GTUBE, message, sample
from tests.support.network import connect, wait_until
from tests.support.spamd import ask, request

CONFIG = {"limits": {"message_bytes": 1_000_000, "buffered_bytes": 1_000_000}}
SPAM = message(GTUBE)
IS_SPAM = b"SPAMD/1.1 0 EX_OK\r\nSpam: True ; 1000.0 / 5.0\r\n\r\n"
ZLIB = "Compress: zlib\r\n"


@pytest.mark.parametrize(
    "sent",
    [
        request("CHECK", SPAM),
        request("CHECK", SPAM) + b"\r\n",
        request("CHECK", zlib.compress(SPAM + b"a\n" * 100_000), ZLIB),
        b"CHECK SPAMC/1.0\n\n" + SPAM,
    ],
    ids=["plain", "line end after it", "compressed", "no length"],
)
def test_forms_of_a_request(daemon, sent):
    assert ask(daemon.spamd, sent) == IS_SPAM


def test_request_in_single_bytes_needs_no_shutdown(daemon):
    with connect(daemon.spamd) as sock:
        for byte in request("CHECK", SPAM, "User: Bob@example.test\r\n"):
            sock.sendall(bytes([byte]))
        assert sock.makefile("rb").read() == IS_SPAM
    assert " to=<Bob@example.test> verdict=spam " in daemon.log


def test_old_ping_has_no_blank_line(daemon):
    assert ask(daemon.spamd, b"PING SPAMC/1.2\r\n") == b"SPAMD/1.5 0 PONG\r\n"


REFUSALS = {
    "76 Expected a request": b"GET / HTTP/1.1\r\n\r\n",
    "76 The limit for a request's headers": b"CHECK SPAMC/1.5\r\nUser: " + b"x" * 100_000,
    "76 The request ended": b"CHECK SPAMC/1.5\r\nUser: x",
    "76 Content-length must": b"CHECK SPAMC/1.5\r\nContent-length: -1\r\n\r\n",
    "76 The message is cut short": request("PROCESS", SPAM)[:-1],
    "76 The message is longer": request("PROCESS", SPAM) + b"more",
    "76 Compress must": request("CHECK", SPAM, "Compress: rar\r\n"),
    "65 The compressed message is damaged": request("CHECK", SPAM, ZLIB),
    "65 The limit": b"CHECK SPAMC/1.5\r\nContent-length: 9999999999\r\n\r\n",
    "65 The limit for": b"CHECK SPAMC/1.5\r\n\r\n" + b"x" * 3_000_000,
    "65 The limit for a message": request("CHECK", zlib.compress(bytes(20_000_000)), ZLIB),
    "69 TELL is off": request("TELL", SPAM, "Message-class: spam\r\nSet: local\r\n"),
}


@pytest.mark.parametrize("refusal", REFUSALS)
def test_refusal_is_one_line_that_names_the_cause(daemon, refusal):
    (line,) = ask(daemon.spamd, REFUSALS[refusal]).splitlines()
    assert line.startswith(f"SPAMD/1.5 {refusal}".encode())


def test_large_mail_shares_the_workers_room(daemon):
    large = request("CHECK", message("word " * 150_000))
    with connect(daemon.spamd) as holder:
        holder.sendall(large[:-1])
        # Each of these gives the worker a turn at reading what the holder sent.
        for _ in range(30):
            assert b" 0 EX_OK" in ask(daemon.spamd, request("CHECK", sample("ham", 100)))
        assert b" 75 Too much large mail" in ask(daemon.spamd, large)
    wait_until(lambda: b" 0 EX_OK" in ask(daemon.spamd, large))


def test_silent_client_is_sent_away(daemon):
    daemon.reload({"limits": {"idle_seconds": 0.2}})
    try:
        with connect(daemon.spamd) as sock:
            sock.sendall(request("CHECK", SPAM)[:-1])
            assert sock.makefile("rb").read().startswith(b"SPAMD/1.5 75 Timed out")
    finally:
        daemon.reload(CONFIG)

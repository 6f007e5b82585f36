"""What arrives is what was sent, with our headers on top."""

import re
import socket
import subprocess

import dkim
import pytest

from tests.support.daemon import Daemon
from tests.support.mail import GTUBE, message
from tests.support.shared import program
from tests.support.sink import Sink
from tests.support.smtp import Client, send, stuffed, verdict_of, without_our_headers

CONFIG = {"server": {"hostname": "filter.example.test"}}
MESSAGES = {
    "plain": message(),
    "dots": message(".\n..\n.hidden\nend."),
    "long line": message("x" * 100_000),
    "every byte": message() + bytes(set(range(256)) - {10, 13}) + b"\r\n",
    "no body": b"Subject: none\r\n",
    "no headers": b"\r\nonly a body\r\n",
    "dot first": b".odd: header\r\n\r\n.\r\n",
    "empty": b"",
    "large, with dots at every offset": message("..a\n.\n" * 300_000),
}


@pytest.mark.parametrize("kind", MESSAGES)
def test_bytes_are_unchanged(client, sink, kind):
    assert client.send(MESSAGES[kind]) == "250 2.0.0 Queued as SINK1"
    assert [without_our_headers(got.data) for got in sink.messages] == [MESSAGES[kind]]


def test_dkim_signature_survives(client, sink):
    key = subprocess.check_output([program("openssl"), "genrsa", "-traditional", "2048"])
    public = subprocess.run(["openssl", "rsa", "-pubout"], input=key, capture_output=True).stdout
    record = b"v=DKIM1; p=" + b"".join(public.splitlines()[1:-1])
    raw = message("Grüße  \n.\n\n", headers="X-Folded: one\n\t two \n")
    client.send(dkim.sign(raw, b"s", b"example.org", key, canonicalize=(b"simple", b"simple")) + raw)
    arrived = sink.messages[0].data
    assert dkim.verify(arrived, dnsfunc=lambda *_, **__: record)
    assert not dkim.verify(arrived + b"more\r\n", dnsfunc=lambda *_, **__: record)


@pytest.mark.parametrize(
    "path",
    [
        b"",
        b'"a..b"@x.test',
        b'"a> \\"b"@x.test',
        b"=?utf-8?q?bob?=@x.test",
        "jörg@bü.test".encode(),
        b"\xe9@x.test",
    ],
)
def test_addresses_are_not_rewritten(client, sink, path):
    mail, rcpt = b"MAIL FROM:<%b> SMTPUTF8" % path, b"RCPT TO:<%b>" % (path or b"Postmaster")
    assert [client.ask(line)[:3] for line in (mail, rcpt, b"DATA", b".")] == ["250", "250", "354", "250"]
    assert (sink.messages[0].mail, sink.messages[0].rcpts) == (mail, [rcpt])


MAIL = b"MAIL FROM:<a@x.test> SIZE=10 BODY=8BITMIME RET=HDRS ENVID=MixedCase+2B"
RCPT = b"RCPT TO:<b@x.test> NOTIFY=SUCCESS,DELAY ORCPT=rfc822;Bob@x.test"


def test_parameters_pass_as_written(client, sink):
    for line in (MAIL + b" AUTH=<>", RCPT, b"data", b"."):
        client.ask(line)
    assert (sink.messages[0].mail, sink.messages[0].rcpts) == (MAIL, [RCPT])


def test_next_hop_that_only_knows_helo(tmp_path):
    with Sink() as sink, Daemon(tmp_path, relay=sink.port) as daemon, Client(daemon.port, None) as client:
        sink.script["EHLO"] = b"502 What?"
        client.ask("EHLO client.example.org")
        for line in (b"XFORWARD ADDR=192.0.2.1", MAIL, RCPT, b"DATA"):
            client.ask(line)
        assert client.ask(".").startswith("250")
        assert [sink.messages[0].mail, *sink.messages[0].rcpts] == [
            b"MAIL FROM:<a@x.test>",
            b"RCPT TO:<b@x.test>",
        ]


def test_pipelined_messages_keep_their_own_recipients(client, sink):
    sink.script["RCPT"] = lambda line: b"550 5.1.1 No such user" if b"gone" in line else None
    client.write(
        b"MAIL FROM:<>\r\nRCPT TO:<a@x>\r\nRCPT TO:<gone@x>\r\nRCPT nonsense\r\nrcpt to:<b@x>\r\nDATA\r\n"
        b"One: 1\r\n.\r\nMAIL FROM:<>\r\nRCPT TO:<dropped@x>\r\nRSET\r\n"
        b"MAIL FROM:<>\r\nRCPT TO:<c@x>\r\nDATA\r\nTwo: 2\r\n.\r\nQUIT\r\n"
    )
    client.socket.shutdown(socket.SHUT_WR)
    codes = " ".join(reply[:3] for reply in iter(client.reply, ""))
    assert codes == "250 250 550 501 250 354 250 250 250 250 250 250 354 250 221"
    assert [got.rcpts for got in sink.messages] == [[b"RCPT TO:<a@x>", b"RCPT TO:<b@x>"], [b"RCPT TO:<c@x>"]]


def test_one_connection_to_the_next_hop_serves_many_clients(proxy, sink):
    for _ in range(30):
        assert send(proxy.port, message()).startswith("250")
    assert sink.connections <= 2


def test_xforward_is_passed_on_for_one_message(proxy, client, sink):
    assert client.ask("XFORWARD NAME=far.example ADDR=IPv6:2001:DB8::7 PORT=99").startswith("250")
    client.send(message(), sender="forwarded@example.org")
    client.send(message())
    assert [got.xforward for got in sink.messages] == [
        [b"XFORWARD NAME=far.example ADDR=IPv6:2001:DB8::7"],
        [],
    ]
    assert "client=2001:db8::7 from=<forwarded@example.org>" in proxy.log


def test_received_line_and_log_line(proxy, client, sink):
    client.ask("EHLO evil\rX-Injected:(1)")
    client.send(message(GTUBE), sender='"x status=ok\u202e"@example.org')
    data = sink.messages[0].data.decode()
    mail_id = re.match(r"X-Mailguard: spam; score=1.0000; id=(\w+)", data)[1]
    assert (
        "Received: from evil_X-Injected:_1_ ([127.0.0.1])\r\n"
        f"\tby filter.example.test (mailguard) with ESMTP id {mail_id}\r\n\tfor <reader@example.test>; "
    ) in data
    (line,) = (line for line in proxy.log.splitlines() if mail_id in line)
    assert re.sub(r"time=[\d.]+ms", "time=T", line) == (
        rf'mailguard: id={mail_id} via=smtp client=127.0.0.1 from=<"x\x20status=ok\u202e"@example.org> '
        "to=<reader@example.test> verdict=spam score=1.0000 rule=gtube time=T status=delivered "
        "reply=250 2.0.0 Queued as SINK1"
    )


def test_untrained_mail_passes_and_the_log_says_what_is_needed(proxy, client, sink):
    client.send(message())
    assert verdict_of(sink.messages[0].data) == "untrained"
    assert "needs_spam=25 needs_ham=25" in proxy.log


@pytest.mark.parametrize("line_end", [b"\r", b"\n", b"\r\n"])
def test_forged_header_cannot_hide_behind_a_line_end(client, sink, line_end):
    client.send(b"Subject: hi" + line_end + b"x-spam-flag: NO\r\n\r\nbody\r\n")
    assert without_our_headers(sink.messages[0].data) == b"Subject: hi\r\n\r\nbody\r\n"


def test_loops_are_cut(client, sink):
    hop = b"Received: from a by b; Tue, 1 Dec 2026 10:00:00 +0000\r\n"
    assert client.send(hop * 51 + message()).startswith("554 5.4.6")
    assert client.send(hop * 50 + message() + hop * 50).startswith("250")
    assert len(sink.messages) == 1


def test_commands_out_of_order(proxy, sink):
    with Client(proxy.port, hello=None) as client:
        dialogue = [
            ("MAIL FROM:<>", "503"),
            ("HELO there", "250"),
            ("RCPT TO:<a@x>", "503"),
            ("AUTH PLAIN", "500"),
            ("MAIL FROM:<a\0@x>", "501"),
            ("MAIL FROM:<a@x> SIZE=²", "501"),
            ("MAIL FROM: bare@x", "250"),
            ("MAIL FROM:<>", "503"),
            ("XFORWARD ADDR=192.0.2.1", "503"),
            ("RCPT TO:<>", "501"),
            ("RCPT TO:<a@x>\rRCPT TO:<b@x>", "501"),
            ("DATA", "503"),
        ]
        assert [(line, client.ask(line)[:3]) for line, _ in dialogue] == dialogue


def test_rejecting_and_tagging(tmp_path):
    config = {"filter": {"subject_tag": "[SPAM]"}}
    with Daemon(tmp_path, config=config) as daemon, Client(daemon.port) as client:
        assert client.send(message(GTUBE)).startswith("250")
        daemon.reload({"filter": {"reject_above": 0.99}})
        assert client.send(message(GTUBE)).startswith("550 5.7.1")
        assert client.send(message()).startswith("250")
        spam, other = daemon.delivered()
    assert b"X-Spam-Flag: YES\r\n" in spam and b"Subject: [SPAM] Hello\r\n" in spam
    assert without_our_headers(other) == message()
    assert "status=rejected reply=550 5.7.1" in daemon.log


def test_maildir_that_cannot_be_written_defers(tmp_path):
    with Daemon(tmp_path) as daemon:
        (daemon.maildir / "new").rmdir()
        (daemon.maildir / "new").touch()
        assert send(daemon.port, message()).startswith("451")
        (daemon.maildir / "new").unlink()
        assert send(daemon.port, message()).startswith("250")
        assert len(daemon.delivered()) == 1


def test_client_that_vanishes_mid_message_delivers_nothing(proxy, sink):
    with Client(proxy.port) as client:
        client.begin()
        client.write(stuffed(message("cut short"))[:-2])
        client.socket.shutdown(socket.SHUT_WR)
        assert client.reply() == ""
    assert send(proxy.port, message()).startswith("250")
    assert [without_our_headers(got.data) for got in sink.messages] == [message()]

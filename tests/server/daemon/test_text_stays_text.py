"""Mail full of control codes goes through the daemon, and then through each command that shows mail."""

import base64
import logging
import re

import pytest

from mailguard.server.daemon.logs import _TextFormatter
from tests.support.command import json_lines, mailguard
from tests.support.daemon import Daemon
from tests.support.mail import GTUBE, message, train_on_samples
from tests.support.smtp import Client, without_our_headers

CODES = "\x1b[2J\x07\x9b\u202e\u2028"
ENCODED = "=?utf-8?b?{}?=".format(base64.b64encode(f"a{CODES}\r\nmailguard: forged".encode()).decode())


def is_plain(output):
    text = output.decode() if isinstance(output, bytes) else output
    return text.replace("\n", "").replace("\t", "").isprintable() and "\nmailguard: forged" not in text


def hostile(body):
    headers = f"From: {ENCODED} <a{CODES}@example.org>\nMessage-ID: <{CODES}@example.org>\n"
    return message(f"{body} a{CODES}b http://x{CODES}.example/", f"{ENCODED} {CODES}", headers)


@pytest.mark.parametrize("log_format", ["text", "json"])
def test_headers_replies_the_log_and_commands(tmp_path, log_format):
    state = train_on_samples(tmp_path / "state", tmp_path)
    passing, replies = hostile("meeting agenda minutes"), []
    with Daemon(tmp_path, "--quarantine-above", 1, "--log-format", log_format) as daemon:
        for command in (f"MAIL FROM:<a{CODES}@example.org>", f"MAIL FROM:<a@example.org> X{CODES}", CODES):
            with Client(daemon.port) as client:
                replies.append(client.ask(command))
        with Client(daemon.port, hello=None) as client:
            replies.append(client.ask(f"EHLO a{CODES}").replace("\r\n", " "))
            for raw in (passing, hostile(GTUBE)):
                replies.append(client.send(raw, "a\u202e@example.org", ["b\u202e@example.test"]))
    assert [reply[:3] for reply in replies[-2:]] == ["250", "250"]
    assert all(map(is_plain, replies)) and is_plain(daemon.log)
    [delivered] = daemon.delivered()
    assert without_our_headers(delivered) == passing
    assert re.fullmatch(rb"(?:[\t -~]+\r\n)+", delivered.removesuffix(passing))
    [held] = json_lines("quarantine", "list", "--state-dir", state)
    (file := tmp_path / f"mail{CODES}.eml").write_bytes(passing)
    for command in (
        ("history",),
        ("history", "--id", held["id"]),
        ("quarantine", "list"),
        *((name, file) for name in ("check", "explain", "tokens")),
    ):
        done = mailguard(*command, "--state-dir", state)
        assert done.stdout and is_plain(done.stdout + done.stderr), command


def test_an_error_that_quotes_mail_cannot_forge_a_line():
    error = ValueError(f"{CODES}\nmailguard: forged")
    record = logging.makeLogRecord({"msg": "%s", "args": (error,), "exc_info": (ValueError, error, None)})
    assert is_plain(line := _TextFormatter().format(record)) and line.count("forged") == 2

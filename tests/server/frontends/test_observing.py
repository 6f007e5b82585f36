"""With `filter.mode: observe`, every front end records its verdict and leaves the message as it was."""

import re

import pytest

from mailguard.core.envelope import Envelope
from mailguard.filter.checks.check import Mail
from mailguard.message.headers.fields import split_fields
from mailguard.message.headers.other_filters import other_verdict
from tests.server.frontends.test_settings_matrix import (
    CAUTIOUS,
    FRONT_ENDS,
    PEOPLE,
    SPAM,
    by_milter,
    recorded,
)
from tests.support.command import json_lines, mailguard
from tests.support.daemon import Daemon
from tests.support.mail import GTUBE, message, sample
from tests.support.marking import mark
from tests.support.network import free_port
from tests.support.site import Site
from tests.support.smtp import READER
from tests.support.spamd import ask, request

FILTER = {"mode": "observe", "quarantine_above": 0.95, "reject_above": 0.99, "subject_tag": "[SPAM]"}
SETTINGS = {"filter": FILTER, "people": PEOPLE, "limits": {"message_bytes": 50_000}}
RESULTS = b"Received: from a by b\r\nAuthentication-Results: mx.example.test; spf=pass\r\n"
PASSED = b"X-Spam-Status: No, score=0.1\r\n" + RESULTS + SPAM
FLAGGED = b"X-Spam-Flag: YES\r\nX-Spam-Status: Yes, score=9\r\n" + RESULTS + sample("ham", 100)


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    return Site(tmp_path_factory.mktemp("observed"), **SETTINGS).trained()


@pytest.fixture(scope="module")
def daemon(site, tmp_path_factory):
    ports = {name: free_port() for name in ("lmtp", "milter", "spamd")}
    options = [f"--{name}=127.0.0.1:{port}" for name, port in ports.items()]
    with Daemon(tmp_path_factory.mktemp("daemon"), *options, config=SETTINGS, state_dir=site.state) as daemon:
        vars(daemon).update(ports)
        yield daemon


def passed_on(site, daemon, front_end, raw, recipient):
    if front_end == "pipe":
        return mailguard("filter", "--config", site.file, "--user", recipient, stdin=raw).stdout
    if front_end == "spamd":
        return ask(daemon.spamd, request("PROCESS", raw, f"User: {recipient}\r\n")).partition(b"\r\n\r\n")[2]
    action, output = FRONT_ENDS[front_end](daemon, raw, recipient)
    assert action == "deliver"
    return output


@pytest.mark.parametrize("front_end", [*FRONT_ENDS, "pipe"])
def test_only_our_own_header_is_added_and_both_verdicts_are_recorded(site, daemon, front_end):
    harsh = {"after-queue": "quarantine", "pipe": "deliver", "spamd": "deliver"}.get(front_end, "reject")
    for raw, recipient, expected in (
        (PASSED, READER, ("spam", harsh, "ham")),
        (PASSED, CAUTIOUS, ("spam", harsh.replace("reject", "quarantine"), "ham")),
        (FLAGGED, READER, ("ham", "deliver", "spam")),
    ):
        output = passed_on(site, daemon, front_end, b"X-Mailguard: forged\r\n" + raw, recipient)
        output, original = output.replace(b"\r\n", b"\n"), raw.replace(b"\r\n", b"\n")
        assert output.endswith(original)
        added = output.removesuffix(original)
        assert not re.search(rb"(?i)x-spam|authentication-results|forged", added)
        entry = recorded(site, re.search(rb"X-Mailguard: .*id=(\w+); mode=observe", added)[1].decode())
        assert (entry.verdict, entry.would, entry.other_verdict) == expected
        assert (entry.action, entry.fates[0].would) == ("deliver", entry.would)


@pytest.mark.parametrize("verb", ["CHECK", "SYMBOLS", "REPORT", "REPORT_IFSPAM", "HEADERS"])
def test_a_spamd_client_is_never_told_of_spam(daemon, verb):
    answer = ask(daemon.spamd, request(verb, message(GTUBE)))
    assert b"Spam: False ; 0.0 / 5.0" in answer
    assert not re.search(rb"X-Spam|GTUBE|Action: (reject|quarantine)", answer)
    assert verb != "REPORT_IFSPAM" or answer.endswith(b"\r\n\r\n")


def test_the_milter_passes_what_is_too_large_for_it(daemon):
    raw = message("long\n" * 20_000)
    assert by_milter(daemon, raw, READER) == ("deliver", raw)


def test_a_fault_leaves_the_other_filters_headers_too(site, monkeypatch):
    monkeypatch.setattr(site.engine, "_score", lambda mails: 1 / 0)
    decision = site.engine.judge(Mail(Envelope(), FLAGGED)).overall
    assert decision.rule == "scoring-error"
    assert b"".join(mark(FLAGGED, decision, "1")).partition(b"\r\n")[2] == FLAGGED


def test_the_commands_and_the_log_say_so(site, daemon):
    for raw in (PASSED, b"X-Spam: Yes\r\n" + SPAM):
        passed_on(site, daemon, "pipe", b"Message-ID: <listed@test>\r\n" + raw, READER)
    found = json_lines("history", "listed@test", "--disagree", "--config", site.file)
    assert [entry["other_verdict"] for entry in found] == ["ham"]
    addresses = "--listen", f"127.0.0.1:{daemon.port}", "--relay", f"127.0.0.1:{free_port()}"
    report = mailguard("doctor", "--config", site.file, *addresses, succeed=False).stdout
    assert b"mode: filter.mode is observe" in report
    assert "filter.mode is observe" in daemon.log


@pytest.mark.parametrize(
    ("headers", "verdict"),
    [
        (b"X-Spam-Status: No, score=-1.9 required=5.0 tests=BAYES_00", "ham"),
        (b"X-Spam-Status:\r\n\tYes, score=7.1 tagged_above=2 required=6.31", "spam"),
        (b"x-spam-flag: yes\r\nX-Spam-Flag: NO", "spam"),
        (b"X-Spam-Status: No\r\nX-Spam: Yes", "spam"),
        (b"X-Spamd-Result: default: False [7.00 / 15.00];\r\nX-Rspamd-Action: add header", "spam"),
        (b"X-Spamd-Result: default: False [0.10 / 15.00];", "ham"),
        (b"X-Bogosity: Unsure, tests=bogofilter, spamicity=0.52", "unsure"),
        (b"X-Bogosity: Spam, tests=bogofilter", "spam"),
        (b"X-DSPAM-Result: Innocent", "ham"),
        (b"X-Spam: yesterday\r\nX-Spam-Flag:\r\nX-Spam-Level: ****", None),
    ],
)
def test_other_filters_headers(headers, verdict):
    found = other_verdict(dict(reversed(split_fields(headers))))
    assert (found and found.verdict) == verdict

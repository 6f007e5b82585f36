"""Viruses and attachments, through a real Postfix and a real clamd."""

import pytest

from tests.interop.test_postfix_recipes import wired
from tests.support.clamav import INFECTED, MARKER, NAME
from tests.support.command import json_lines, mailguard
from tests.support.dns import DnsServer, Rbldnsd
from tests.support.files import PROGRAM, archived, pdf, qr_code, with_file, word, zipped
from tests.support.mail import GTUBE, message
from tests.support.network import wait_until
from tests.support.smtp import SENDER, Client, send, verdict_of

BEFORE_THE_QUEUE = ("milter", "before-queue")


@pytest.fixture(scope="module", params=[*BEFORE_THE_QUEUE, "after-queue"])
def running(request, tmp_path_factory):
    with wired(tmp_path_factory.mktemp("site"), request.param) as site:
        yield site


@pytest.fixture(scope="module")
def listing():
    with (
        Rbldnsd({"dbl.example": ("dnset", ["test", "prize.example"])}) as lists,
        DnsServer(lists=lists) as dns,
    ):
        yield dns


@pytest.fixture
def site(running, clamd):
    running.sink.reset()
    running.scanning = {"checks": {"clamav": clamd.address}}
    running.options = "--config", running.daemon.config_file, "--state-dir", running.daemon.state_dir
    running.configure(running.scanning)
    return running


def assert_stopped(site, reply, refusal="550 5.7.1 Message rejected: it holds a virus"):
    assert reply.startswith(refusal if site.mode in BEFORE_THE_QUEUE else "250")
    site.postfix.wait_until_empty()
    assert not site.sink.messages and "status=bounced" not in site.postfix.log


def test_infected_mail_is_stopped_whatever_the_allow_list_says(site):
    site.configure(site.scanning | {"people": {"allow": [SENDER]}})
    for raw in (INFECTED, b"Unheard-Of: header\r\n" + with_file("a.zip", zipped({"a": MARKER}))):
        assert_stopped(site, send(site.postfix.port, raw))
    assert f"is infected: {NAME}" in site.daemon.log
    if site.mode == "after-queue":
        held = json_lines("quarantine", "list", *site.options)[0]["id"]
        refused = mailguard("quarantine", "release", held, *site.options, succeed=False)
        assert NAME.encode() in refused.stderr and not site.sink.messages
    assert send(site.postfix.port, message()).startswith("250")
    site.sink.wait_for(1)


def test_so_is_that_of_a_login(site):
    with Client(site.postfix.port) as client:
        assert client.ask("XCLIENT LOGIN=ann ADDR=192.0.2.7").startswith("220")
        client.ask("EHLO client.example.org")
        reply = client.send(INFECTED)
    if site.mode not in BEFORE_THE_QUEUE:
        notice = site.sink.wait_for(1).pop()
        assert notice.rcpts[0].startswith(b"RCPT TO:<ann@") and b"Subject: Held, not delivered" in notice.data
    assert_stopped(site, reply)


def test_mail_waits_while_the_scanner_is_down(site, clamd):
    clamd.stop()
    try:
        reply = send(site.postfix.port, message())
        if site.mode in BEFORE_THE_QUEUE:
            assert reply.startswith("451 4.7.1")
        else:
            wait_until(lambda: site.postfix.queued(["deferred"]), lambda: site.postfix.log)
        assert not site.sink.messages
    finally:
        clamd.start()
    if site.mode in BEFORE_THE_QUEUE:
        assert send(site.postfix.port, message()).startswith("250")
    wait_until(lambda: site.postfix.flush() or site.sink.messages, lambda: site.postfix.log)
    assert "cannot be reached" in site.daemon.log


def test_an_observer_stops_nothing(site):
    site.configure(site.scanning | {"filter": {"mode": "observe"}})
    assert send(site.postfix.port, INFECTED).startswith("250")
    assert b"rule=virus; mode=observe" in site.sink.wait_for(1)[0].data


def test_what_a_document_says_counts_and_the_message_is_unchanged(site):
    raw = with_file("a.pdf", pdf(GTUBE))
    assert send(site.postfix.port, raw).startswith("250")
    data = site.sink.wait_for(1)[0].data
    assert verdict_of(data) == "spam" and data.endswith(raw.partition(b"\r\n\r\n")[2])


def test_rules_see_inside_files(site):
    rules = [
        {"name": "programs", "attachment": "*.exe", "action": "reject"},
        {"name": "locked", "attachment_problem": "encrypted", "action": "reject"},
        {"name": "prizes", "text": "your prize", "action": "reject"},
    ]
    site.configure({"rules": rules})
    nested = zipped({"a": archived({"photo.jpg": PROGRAM}, "7zip")})
    for content in (nested, pdf(locked=True), word("Claim your prize")):
        assert_stopped(site, send(site.postfix.port, with_file("a", content)), "550 5.7.1")
    assert send(site.postfix.port, with_file("a", word("Minutes"))).startswith("250")
    site.sink.wait_for(1)


def test_the_link_in_a_qr_code_is_looked_up(site, listing):
    site.configure({"dns": {"servers": [listing.address]}, "checks": {"domain_lists": ["dbl.example"]}})
    for count, (host, verdict) in enumerate([("prize.example", "spam"), ("fair.example", "untrained")], 1):
        assert send(site.postfix.port, with_file("a.png", qr_code(f"https://{host}/"))).startswith("250")
        assert verdict_of(site.sink.wait_for(count)[-1].data) == verdict

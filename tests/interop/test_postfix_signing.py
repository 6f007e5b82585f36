"""Each Postfix recipe with signing on, as users with real logins and as a forger would try it."""

import base64
import contextlib
import re
from types import SimpleNamespace

import pytest

from tests.support.command import mailguard
from tests.support.daemon import Daemon
from tests.support.dovecot import PASSWORD, Dovecot
from tests.support.mail import GTUBE
from tests.support.network import free_port
from tests.support.postfix import Postfix
from tests.support.recipes import paste_into
from tests.support.sink import Sink
from tests.support.site_keys import give_keys
from tests.support.smtp import READER, Client
from tests.support.verifiers import passed_by_opendkim, seals, signed_by

pytestmark = pytest.mark.slow

CEO, CUSTOMER, ABROAD = "ceo@example.test", "eve@customer.test", "friend@elsewhere.example"
LAPTOP, PRINTER, OUTSIDER = "127.0.0.7", "127.0.0.8", "127.0.0.9"
SIGNED = ["example.test"] * 2
SIGNING = {
    "domains": ["example.test", "customer.test", "bücher.test"],
    "logins": {CEO: ["bücher.test"]},
    "networks": ["127.0.0.1", PRINTER],
    "seal": "example.test",
}


def letter(body="Please pay this today.", author=CEO, headers=""):
    return f"{headers}From: {author}\r\nTo: {READER}, root\r\nSubject: Invoice\r\n\r\n{body}\r\n".encode()


@pytest.fixture(scope="module")
def sasl():
    port = free_port()
    listener = f"service auth {{\n  inet_listener sasl {{\n    port = {port}\n  }}\n}}\n"
    with Dovecot({CEO: "", CUSTOMER: ""}, listener):
        yield f"smtpd_sasl_type = dovecot\nsmtpd_sasl_path = inet:127.0.0.1:{port}\n"


@pytest.fixture(scope="module", params=["milter", "before-queue", "after-queue", "lmtp"])
def running(request, tmp_path_factory, sasl):
    mode = request.param
    # The receiver takes no 8-bit mail, so Postfix would convert it.
    with Sink(extensions=("PIPELINING", "SMTPUTF8")) as sink, Sink(lmtp=True) as mailboxes:
        mailboxes.messages = sink.messages
        main = "relay_domains =\nvirtual_mailbox_domains = example.test\n" if mode == "lmtp" else ""
        postfix = Postfix(sink.port, sasl + main)
        postfix.submission, postfix.submission_options = free_port(), "  -o smtpd_sasl_auth_enable=yes\n"
        server = {name: f"127.0.0.1:{free_port()}" for name in ("listen", "lmtp", "milter", "relay")}
        if mode == "lmtp":
            server["relay"] = f"lmtp:127.0.0.1:{mailboxes.port}"
        rules = [{"name": "hold", "subject": "Hold", "action": "quarantine"}]
        config = {"server": server, "signing": SIGNING, "rules": rules}
        daemon = Daemon(tmp_path_factory.mktemp("site"), relay=server["relay"], smtp=False, config=config)
        records = give_keys(daemon.state_dir, "example.test", "customer.test", "xn--bcher-kva.test")
        paste_into(postfix, "--mode", mode, "--config", daemon.config_file)
        with daemon, postfix:
            yield SimpleNamespace(sink=sink, daemon=daemon, postfix=postfix, records=records, mode=mode)


@pytest.fixture
def site(running):
    running.sink.messages.clear()
    return running


def arrival(site):
    """The sender of held mail is told at a moment of the daemon's choosing, so that notice is passed over."""
    while b"Subject: Held, not delivered" in (data := site.sink.wait_for(1).pop().data):
        pass
    return data


def signers(site):
    return signed_by(arrival(site), site.records)


def submit(site, raw, login=CEO, sender=CEO, source=LAPTOP, to=ABROAD):
    with Client(site.postfix.submission, source=source) as client:
        secret = base64.b64encode(f"\0{login}\0{PASSWORD}".encode()).decode()
        assert client.ask(f"AUTH PLAIN {secret}").startswith("235")
        assert client.send(raw, sender, [to]).startswith("250")


def hand_in(port, raw, source, *commands):
    with Client(port, source=source) as client:
        for command in commands:
            client.ask(command)
        assert client.send(raw, CEO).startswith("250")


@contextlib.contextmanager
def held_and_released(site):
    before = site.daemon.log.count("Quarantined (id ")
    yield
    site.daemon.wait_for_log("Quarantined (id ", before + 1)
    held = re.findall(r"Quarantined \(id (\w+)", site.daemon.log)[-1]
    options = "--config", site.daemon.config_file, "--state-dir", site.daemon.state_dir
    mailguard("quarantine", "release", held, *options)


def test_what_leaves_verifies(site, tmp_path):
    eight_bit = "MIME-Version: 1.0\r\nContent-Type: text/plain\r\nContent-Transfer-Encoding: 8bit\r\n"
    letters = [
        letter(),
        letter("Grüße  \r\n.\r\n\r\n", headers=eight_bit),
        letter("ü" * 3000 + "\r\n" + "word " * 900 + "\r\n." + "x" * 997),
        letter(headers="References: " + "<1234567890@example.test>" * 90 + "\r\n"),
        letter("bare\nline\rends"),
        letter(headers="X-Spam-Flag: YES\r\n"),
        letter(author="Chef <ceo@news.example.test>"),
    ]
    left = []
    for raw in letters:
        submit(site, raw)
        left.append(arrival(site))
        assert signed_by(left[-1], site.records) == SIGNED
    assert all(passed_by_opendkim(tmp_path, site.records, left))
    submit(site, letter(author="Jörg <jörg@bücher.test>"))
    assert signers(site) == ["xn--bcher-kva.test"] * 2
    submit(site, letter(), sender="")
    assert signers(site) == SIGNED


def test_named_networks_are_signed(site):
    hand_in(site.postfix.submission, letter(), PRINTER)
    assert signers(site) == SIGNED
    site.postfix.sendmail(letter(), CEO, ABROAD)
    assert signers(site) == SIGNED
    if site.mode != "lmtp":
        hand_in(site.postfix.port, letter(), "127.0.0.1")
        data = arrival(site)
        assert signed_by(data, site.records) == SIGNED and b"Message-Id: " in data


def test_a_login_signs_only_for_its_own_domain(site):
    submit(site, letter(author=CUSTOMER), CUSTOMER)
    assert signers(site) == ["customer.test"] * 2
    for source in (LAPTOP, "127.0.0.1"):
        submit(site, letter(), CUSTOMER, source=source, to=READER)
        delivered = arrival(site)
        assert not signed_by(delivered, site.records)
        # As a Sieve rule of their own would redirect it.
        site.postfix.sendmail(delivered, CEO, ABROAD)
        assert not signers(site)


def test_a_forger_gets_no_signature(site):
    claim = f"(Authenticated sender: {CEO}) by mx.example.test (Postfix) with ESMTPSA id 1"
    forged = letter(headers=f"Received: from laptop (unknown [{OUTSIDER}]) {claim}\r\n")
    tricks = [
        f"XCLIENT LOGIN={CEO} ADDR={PRINTER}",
        f"XFORWARD ADDR={PRINTER}",
        f"EHLO x ([{PRINTER}]) {claim}",
    ]
    for port in (site.postfix.port, site.postfix.submission):
        hand_in(port, forged, OUTSIDER, *tricks)
        delivered = arrival(site)
        assert not signed_by(delivered, site.records)
    # A forwarder hands it in again from loopback, with our marks or without.
    for raw in (delivered, re.sub(rb"(?m)^X-Mailguard.*\n", b"", delivered)):
        site.postfix.sendmail(raw, CEO, ABROAD)
        assert not signers(site)
        hand_in(site.postfix.port, raw, "127.0.0.1")
        assert not signers(site)


def test_a_release_is_signed_only_if_it_was_ours(site):
    to_hold = letter().replace(b"Invoice", b"Hold")
    with held_and_released(site):
        hand_in(site.postfix.port, to_hold, OUTSIDER)
    data = arrival(site)
    assert not signed_by(data, site.records)
    assert site.mode == "lmtp" or seals(data, site.records) == ("pass", 1)
    with held_and_released(site):
        submit(site, to_hold, to=READER)
    assert signers(site) == SIGNED


def test_incoming_mail_is_sealed(site):
    hand_in(site.postfix.port, letter(GTUBE, ABROAD), OUTSIDER)
    data = arrival(site)
    assert (b"ARC-Seal" not in data) if site.mode == "lmtp" else seals(data, site.records) == ("pass", 1)

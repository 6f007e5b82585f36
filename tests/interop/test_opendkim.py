"""Each Postfix recipe, pasted into a site that already has a real OpenDKIM."""

import contextlib
import re
import subprocess
from types import SimpleNamespace

import pytest

from tests.support.command import MAILGUARD, mailguard
from tests.support.daemon import Daemon
from tests.support.mail import GTUBE
from tests.support.network import free_port
from tests.support.opendkim import OpenDkim
from tests.support.postfix import Postfix, smtpd
from tests.support.recipes import paste_into
from tests.support.sink import Sink
from tests.support.smtp import READER, Client, send

pytestmark = pytest.mark.slow

CEO, ABROAD, OUTSIDER = "ceo@example.test", "friend@elsewhere.example", "127.0.0.9"
MODES = ["milter", "before-queue", "after-queue", "lmtp"]
PEOPLE = {"people": {"allow": [CEO], "authentication_servers": ["mx.example.test"]}}


def from_ceo(body="Please pay this today."):
    date = "Mon, 5 Jan 2026 10:00:00 +0000"
    return f"From: {CEO}\r\nTo: {READER}\r\nDate: {date}\r\nSubject: Invoice\r\n\r\n{body}\r\n".encode()


def signatures(data):
    return data.count(b"DKIM-Signature:")


def results(data):
    return re.findall(rb"(?im)^Authentication-Results: mx.example.test;\s+(\w+=\w+)", data)


@pytest.fixture(scope="module")
def opendkim(tmp_path_factory):
    with OpenDkim(tmp_path_factory.mktemp("opendkim")) as running:
        yield running


@contextlib.contextmanager
def wired(folder, opendkim, mode, amend=lambda postfix: None):
    with Sink() as sink, Sink(lmtp=True) as mailboxes:
        # Both keep what they are sent in one list.
        mailboxes.messages, submission = sink.messages, free_port()
        main = f"smtpd_milters = {opendkim.milter}\nnon_smtpd_milters = {opendkim.milter}\n"
        if mode == "lmtp":
            main += "relay_domains =\nvirtual_mailbox_domains = example.test\n"
        # XCLIENT stands in for a SASL server. OpenDKIM knows that laptop by its login alone.
        master = smtpd(submission, smtpd_authorized_xclient_hosts="127.0.0.1", mynetworks="192.0.2.7")
        postfix = Postfix(sink.port, main, master)
        server = {name: f"127.0.0.1:{free_port()}" for name in ("listen", "lmtp", "milter", "relay")}
        if mode == "lmtp":
            server["relay"] = f"lmtp:127.0.0.1:{mailboxes.port}"
        config = {"server": server, "filter": {"quarantine_above": 0.99}, **PEOPLE}
        daemon = Daemon(folder, relay=server["relay"], smtp=False, config=config)
        amend(paste_into(postfix, "--mode", mode, "--config", daemon.config_file))
        with daemon, postfix:
            yield SimpleNamespace(
                arrivals=sink, daemon=daemon, postfix=postfix, submission=submission, server=server, mode=mode
            )


@pytest.fixture(scope="module")
def running(request, tmp_path_factory, opendkim):
    with wired(tmp_path_factory.mktemp("site"), opendkim, request.param) as site:
        yield site


@pytest.fixture
def site(running):
    running.arrivals.messages.clear()
    return running


def in_modes(*modes):
    return pytest.mark.parametrize("running", modes, indirect=True)


def arrival(site):
    site.arrivals.wait_for(1)
    return site.arrivals.messages.pop().data


def from_outside(site, raw, source=OUTSIDER):
    with Client(site.postfix.port, source=source) as client:
        assert client.send(raw, CEO).startswith("250")


def submit(site):
    with Client(site.submission) as client:
        assert client.ask("XCLIENT LOGIN=ceo ADDR=192.0.2.7").startswith("220")
        client.ask("EHLO laptop.example.org")
        assert client.send(from_ceo(), CEO, [ABROAD]).startswith("250")
    return arrival(site)


def doctor_on_postfix(site):
    command = [
        *MAILGUARD,
        "doctor",
        "--config",
        site.daemon.config_file,
        "--state-dir",
        site.daemon.state_dir,
    ]
    report = subprocess.run(command, env=site.postfix.env, capture_output=True, text=True).stdout
    assert "next hop" in report
    return "".join(re.findall(r"(?m)^\w+ +postfix: .*", report))


@in_modes(*MODES)
def test_forgery_is_verified_and_not_signed(site):
    # Our own mail goes first, so that the forgery follows it down a connection that is kept open.
    assert send(site.postfix.port, from_ceo(), sender=CEO).startswith("250")
    assert signatures(arrival(site)) == 1
    from_outside(site, from_ceo())
    data = arrival(site)
    assert b"X-Mailguard: " in data
    assert (signatures(data), results(data)) == (0, [b"dkim=none"])


@in_modes(*MODES)
def test_own_mail_is_signed_once_and_verifies(site):
    site.postfix.sendmail(from_ceo(), CEO, ABROAD)
    for data in (arrival(site), submit(site)):
        assert signatures(data) == 1
        from_outside(site, data)
        returned = arrival(site)
        assert (signatures(returned), results(returned)) == (1, [b"dkim=pass"])
        # Before the queue, milters read a message only after we have.
        assert (b"rule=allow" in returned) == (site.mode != "before-queue")


@in_modes("milter", "before-queue", "after-queue", "lmtp")
def test_released_forgery_is_not_signed(site):
    from_outside(site, from_ceo(GTUBE))
    site.daemon.wait_for_log("Quarantined (id ")
    held = re.search(r"Quarantined \(id (\w+)", site.daemon.log)[1]
    mailguard("quarantine", "release", held, "--state-dir", site.daemon.state_dir)
    data = arrival(site)
    assert b"rule=released" in data and not signatures(data)


@in_modes("before-queue")
def test_mail_of_unknown_origin_is_not_signed(site):
    assert send(int(site.server["listen"].partition(":")[2]), from_ceo()).startswith("250")
    assert not signatures(arrival(site))


@in_modes("before-queue")
def test_way_back_takes_what_port_25_took_and_no_more(site):
    with Client(site.postfix.port, source=OUTSIDER) as client:
        assert "Relay access denied" in client.send(from_ceo(), CEO, [ABROAD])
    for greeting in ("[127.0.0.9]", "under_score", "a+b=c", "gr\xfc\xdfe two"):
        with Client(site.postfix.port, hello=None, source=OUTSIDER) as client:
            client.ask(f"HELO {greeting}")
            assert client.send(from_ceo(), CEO).startswith("250")
        assert not signatures(arrival(site))
    assert send(site.postfix.port, from_ceo(), sender=CEO, recipients=[ABROAD]).startswith("250")
    assert signatures(arrival(site)) == 1


@in_modes("milter")
def test_milter_comes_last_and_once(site, opendkim):
    script = site.postfix.script + "\npostconf -h smtpd_milters"
    listed = subprocess.check_output(["sh", "-ec", script], env=site.postfix.env, text=True)
    assert re.findall(r"inet:[\d.:]+", listed) == [opendkim.milter, f"inet:{site.server['milter']}"]


@in_modes("before-queue", "after-queue")
def test_doctor_passes_the_recipes(site):
    assert "PROBLEM" not in doctor_on_postfix(site)


def test_doctor_finds_a_way_back_that_signs_forgeries(tmp_path, opendkim):
    def without_banner(postfix):
        postfix.master = re.sub(r".*smtpd_banner.*\n", "", postfix.master)

    with wired(tmp_path, opendkim, "before-queue", without_banner) as site:
        from_outside(site, from_ceo())
        assert signatures(arrival(site)) == 1
        assert re.match("PROBLEM .* forgery", doctor_on_postfix(site))


def test_doctor_finds_logins_that_the_filter_hides(tmp_path, opendkim):
    def with_logins(postfix):
        postfix.port_options += "  -o smtpd_sasl_auth_enable=yes\n"

    with wired(tmp_path, opendkim, "before-queue", with_logins) as site:
        assert re.match(f"PROBLEM .* logins on 127.0.0.1:{site.postfix.port} ", doctor_on_postfix(site))


@in_modes("before-queue")
def test_forged_results_are_not_believed_or_delivered(site):
    # OpenDKIM itself removes only those that speak of DKIM.
    forged = b"Authentication-Results: mx.example.test; dmarc=pass header.from=example.test\r\n"
    foreign = forged.replace(b"mx.example.test", b"lists.example.org")
    from_outside(site, forged + foreign + from_ceo())
    data = arrival(site)
    assert b"rule=allow" not in data and results(data) == [b"dkim=none"] and foreign in data

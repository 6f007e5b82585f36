"""`doctor --follow`, through a real Postfix to a real Dovecot."""

import os
import re
import subprocess
from types import SimpleNamespace

import pytest
import yaml

from mailguard.cli.doctor.postfix import check_milter_is_asked
from mailguard.config import load_config
from tests.support.command import MAILGUARD
from tests.support.daemon import Daemon
from tests.support.dovecot import PASSWORD, Dovecot
from tests.support.mail import message
from tests.support.network import free_port, wait_until
from tests.support.opendkim import OpenDkim
from tests.support.postfix import Postfix, smtpd
from tests.support.recipes import paste_into, paste_into_dovecot
from tests.support.shared import program
from tests.support.sink import Sink
from tests.support.smtp import Client

ANN, BOB, CARL, NO_RULE = (f"{name}@example.test" for name in ("ann", "bob", "carl", "norule"))
JOURNEY = ("door", "filter", "mailbox", "spam")


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("follow")
    dovecot = Dovecot({ANN: "", BOB: "", CARL: "", NO_RULE: "userdb_sieve_before=/nonexistent"})
    filing = paste_into_dovecot(dovecot)
    server = {name: f"127.0.0.1:{free_port()}" for name in ("milter", "relay")}
    people = {"authentication_servers": ["mx.example.test"], "recipients": {CARL: {"quarantine_above": 0.99}}}
    config = {"server": server, "people": people, "state_dir": str(folder / "state")}
    daemon = Daemon(folder, relay=server["relay"], smtp=False, config=config)
    opendkim, unfiltered, no_opendkim = OpenDkim(folder), free_port(), free_port()
    main = (
        "relay_domains =\nvirtual_mailbox_domains = example.test\n"
        "smtpd_authorized_xclient_hosts = 127.0.0.1\n"
        f"virtual_transport = lmtp:inet:127.0.0.1:{dovecot.lmtp_port}\nsmtpd_milters = {opendkim.milter}\n"
        f"virtual_mailbox_maps = inline:{{{', '.join(f'{user}=1' for user in dovecot.users)}}}\n"
    )
    master = smtpd(unfiltered, smtpd_milters="") + smtpd(
        no_opendkim, smtpd_milters=f"inet:{server['milter']}"
    )
    with Sink() as bounces, dovecot, opendkim, daemon:
        dovecot.finish(filing)
        with paste_into(Postfix(bounces.port, main, master), "--config", daemon.config_file) as postfix:
            yield SimpleNamespace(**locals())
        assert not bounces.messages


def doctor(site, *options, **settings):
    """(`ok` or `PROBLEM`, all that is said) by topic. The last of a topic's findings stands."""
    (file := site.folder / "doctor.yaml").write_text(yaml.safe_dump(site.config | settings))
    command = [*MAILGUARD, "doctor", "--config", file, *map(str, options)]
    done = subprocess.run(command, capture_output=True, text=True, env=site.postfix.env)
    assert "Traceback" not in done.stderr, done.stderr
    found = re.findall(r"(?m)^(ok|PROBLEM) +(.+?): (.*(?:\n +To mend.*)?)", done.stdout)
    return {topic: f"{state} {text}" for state, topic, text in found}


def follow(site, user, *options, port=None, **settings):
    door = f"127.0.0.1:{port or site.postfix.port}"
    mailbox = () if "sources" in settings else ("--mailbox", site.dovecot.maildir(user))
    return doctor(site, "--follow", user, "--door", door, *mailbox, *options, **settings)


def states(report):
    return [report[topic].split()[0] for topic in JOURNEY if topic in report]


def test_name_that_adds_no_header_shows_in_past_mail(site):
    def receive(port):
        with Client(port) as client:
            client.ask("XCLIENT ADDR=192.0.2.7")
            client.ask("EHLO client.example.org")
            assert client.send(message(), recipients=[BOB]).startswith("250")

    receive(site.no_opendkim)
    wait_until(lambda: doctor(site)["authentication"].startswith("PROBLEM none of the last 1"), "a problem")
    receive(site.postfix.port)
    wait_until(lambda: doctor(site)["authentication"].startswith("ok 1 of the last 2"), "no problem")


@pytest.mark.parametrize("way", ["option", "maildir", "imap"])
def test_sound_site(site, way):
    (password := site.folder / "password").write_text(PASSWORD)
    imap = {"imap": f"127.0.0.1:{site.dovecot.imap_port}", "tls": "none", "password_file": str(password)}
    settings = {
        "option": {},
        "maildir": {"sources": [{"maildir": f"{site.dovecot.folder}/home/{{user}}/Maildir"}]},
        "imap": {"sources": [imap | {"login": BOB}, imap | {"login": ANN}]},
    }[way]
    before = len(site.dovecot.messages(ANN)), len(site.dovecot.messages(ANN, ".Junk"))
    report = follow(site, ANN, **settings)
    assert states(report) == ["ok"] * 4, report
    assert "by milter" in report["filter"] and "in INBOX" in report["mailbox"] and "in Junk" in report["spam"]
    assert report["authentication"].startswith("ok") and report["postfix"].startswith("ok")
    assert (len(site.dovecot.messages(ANN)) - 1, len(site.dovecot.messages(ANN, ".Junk")) - 1) == before


def test_door_that_skips_the_filter(site):
    assert doctor(site, server={"milter": f"127.0.0.1:{free_port()}"})["postfix"].startswith("PROBLEM")
    report = follow(site, ANN, port=site.unfiltered)
    assert states(report) == ["ok", "PROBLEM", "ok"] and "without passing through" in report["filter"]


def test_spam_that_stays_in_the_inbox_and_a_misspelt_server(site):
    report = follow(site, NO_RULE, people={"authentication_servers": ["mx.exmaple.test"]})
    assert states(report) == ["ok", "ok", "ok", "PROBLEM"] and "setup dovecot" in report["spam"]
    assert report["authentication"].startswith("PROBLEM mx.exmaple.test added no")


def test_spam_that_is_held(site):
    assert follow(site, CARL)["spam"] == "ok a test spam was quarantined"


def test_journeys_that_end_early(site):
    assert "550 5.1.1" in follow(site, "nobody@example.test")["door"]
    assert "takes no mail" in follow(site, ANN, port=free_port())["door"]
    assert follow(site, ANN, "--wait", 1, sources=[])["mailbox"].startswith("PROBLEM it cannot be looked for")


@pytest.mark.parametrize(
    ("milters", "override", "state"),
    [
        ("", "", "PROBLEM"),
        ("inet:localhost:10270", "", "PROBLEM"),
        ("inet:localhost:1027", "-o smtpd_milters=", "PROBLEM"),
        ("inet:localhost:1027", "-o receive_override_options=no_milters", "PROBLEM"),
        ("inet:localhost:8891, inet:localhost:1027", "", "ok"),
    ],
)
def test_port_25_must_ask_the_milter(tmp_path, monkeypatch, milters, override, state):
    program("postconf")
    files = {
        "main.cf": f"smtpd_milters = {milters}\n",
        "master.cf": f"smtp inet n - n - - smtpd {override}\n",
    }
    for name, text in (files | {"config": "server: {milter: '127.0.0.1:1027'}"}).items():
        (tmp_path / name).write_text(text)
        os.utime(tmp_path / name, (0, 0))
    monkeypatch.setenv("MAIL_CONFIG", str(tmp_path))
    [finding] = check_milter_is_asked(load_config(tmp_path / "config"))
    assert bool(finding.remedy) == (state == "PROBLEM")

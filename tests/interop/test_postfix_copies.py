"""Recipients who disagree, and passes, with a real Postfix on the lines that `mailguard setup` prints."""

import contextlib
import re
from types import SimpleNamespace

import pytest

from mailguard.records.quarantine.spool import Spool
from mailguard.services.choices import choose
from mailguard.services.senders import add_entry
from tests.support.actors import admin
from tests.support.command import mailguard
from tests.support.daemon import Daemon
from tests.support.mail import GTUBE, message, sample
from tests.support.network import free_port
from tests.support.postfix import Postfix, smtpd
from tests.support.recipes import paste_into
from tests.support.sink import Sink
from tests.support.site import Site
from tests.support.smtp import Client, stuffed, verdict_of

UNFILTERED, BLOCKER, BOB, CY = (f"{name}@example.test" for name in ("una", "bea", "bob", "cy"))
ALIASES = "virtual_alias_maps = inline:{ bea@example.test=bea@box.example.test }\n"
ALIASED, STRANGER = "bea@box.example.test", "127.0.0.9"
SPAM, HAM = sample("spam", 100), b"X-Tight:none\r\nX-Fold:  a\r\n\t b \r\n" + sample("ham", 100) + b".dot\r\n"
MODES = ["milter", "before-queue", "after-queue"]


@contextlib.contextmanager
def wired(folder, mode):
    site = Site(folder / "site").trained()
    choose(admin(site.config), UNFILTERED, "none", True)
    for name in (BLOCKER, ALIASED):
        add_entry(admin(site.config), "block", "sender@example.org", name)
    with Sink() as sink:
        postfix = Postfix(sink.port, ALIASES + "smtpd_authorized_xclient_hosts = 127.0.0.1\n")
        server = {name: f"127.0.0.1:{free_port()}" for name in ("listen", "milter", "relay")}
        daemon = Daemon(
            folder, relay=server["relay"], smtp=False, config={"server": server}, state_dir=site.state
        )
        paste_into(postfix, "--mode", mode, "--config", daemon.config_file)
        # A port on which whatever comes in is filtered, as a next hop that was set up by hand may be.
        filtered = free_port()
        postfix.master += smtpd(filtered)
        with daemon, postfix:
            yield SimpleNamespace(
                sink=sink, daemon=daemon, postfix=postfix, server=server, filtered=filtered, state=site.state
            )


@pytest.fixture(scope="module")
def running(request, tmp_path_factory):
    with wired(tmp_path_factory.mktemp("copies"), request.param) as site:
        yield site


@pytest.fixture
def site(running):
    running.sink.reset()
    running.daemon.reload({"server": running.server})
    return running


def in_modes(*modes):
    return pytest.mark.parametrize("running", modes, indirect=True)


def post(site, raw, *recipients):
    with Client(site.postfix.port, source=STRANGER) as client:
        assert client.ask("MAIL FROM:<sender@example.org> RET=HDRS ENVID=e1").startswith("250")
        answers = [client.ask(f"RCPT TO:<{to}> NOTIFY=FAILURE ORCPT=rfc822;first-{to}") for to in recipients]
        assert client.ask("DATA").startswith("354")
        client.write(stuffed(raw))
        assert client.reply().startswith("250")
    return answers


def arrivals(site):
    """Each recipient's one copy."""
    site.postfix.wait_until_empty()
    copies = [(re.search(rb"<(.*?)>", to)[1].decode(), got) for got in site.sink.messages for to in got.rcpts]
    assert len(dict(copies)) == len(copies)
    site.sink.reset()
    return dict(copies)


def verdicts(copies):
    return {to: verdict_of(got.data) for to, got in copies.items()}


def released(site, *recipients):
    """Through the port that filters."""
    site.daemon.reload({"server": site.server, "filter": {"quarantine_above": 0.9}})
    post(site, message(f"{GTUBE} {recipients}\n{'long' * 400}"), *recipients)
    assert not arrivals(site)
    mail_id = re.findall(r"Quarantined \(id (\w+)", site.daemon.log)[-1]
    mailguard(
        "quarantine", "release", mail_id, "--state-dir", site.state, "--relay", f"127.0.0.1:{site.filtered}"
    )
    return arrivals(site)


@in_modes(*MODES)
def test_one_who_wants_no_filtering_changes_nothing_for_colleagues(site):
    answers = post(site, SPAM, BOB, UNFILTERED, "kim@elsewhere.example", CY)
    assert "Relay access denied" in answers[2]
    copies = arrivals(site)
    assert verdicts(copies) == {BOB: "spam", UNFILTERED: "ham", CY: "spam"}
    assert copies[BOB] is copies[CY]


@in_modes(*MODES)
def test_a_block_marks_one_copy_which_keeps_its_bytes_parameters_and_alias(site):
    post(site, HAM, BLOCKER, BOB)
    copies = arrivals(site)
    assert verdicts(copies) == {ALIASED: "spam", BOB: "ham"}
    for name, got in zip((BLOCKER, BOB), map(copies.get, (ALIASED, BOB)), strict=True):
        assert got.data.endswith(HAM) and got.data.count(b"X-Mailguard: ") == 1
        assert {b"RET=HDRS", b"ENVID=e1"} <= set(got.mail.split())
        assert {b"NOTIFY=FAILURE", f"ORCPT=rfc822;first-{name}".encode()} <= set(got.rcpts[0].split())


@in_modes("milter", "before-queue")
@pytest.mark.parametrize("path", ["Bea <{}>", "{}(comment)", "@relay.example:{}", "<{}>"])
def test_a_loosely_written_recipient_gets_their_own_copy_and_no_other(site, path):
    with Client(site.postfix.port, source=STRANGER) as client:
        assert client.send(HAM, recipients=[path.format(BLOCKER), BOB]).startswith("250")
    assert verdicts(arrivals(site)) == {ALIASED: "spam", BOB: "ham"}


@in_modes("milter", "before-queue")
def test_a_loosely_written_sender_is_still_blocked(site):
    raw = HAM.replace(b"From: ", b"From: other@example.net\r\nX-Was: ")
    with Client(site.postfix.port, source=STRANGER) as client:
        assert client.send(raw, "Name <sender@example.org(comment)>", [BLOCKER]).startswith("250")
    assert verdicts(arrivals(site)) == {ALIASED: "spam"}


@in_modes(*MODES)
def test_recipients_who_agree_share_a_copy_that_shows_nobodys_choice(site):
    post(site, HAM, UNFILTERED, BOB)
    assert len({id(got) for got in arrivals(site).values()}) == 1
    post(site, SPAM, BLOCKER, BOB)
    copies = arrivals(site)
    assert copies[BOB] is copies[ALIASED] and b"rule=deny" not in copies[BOB].data


@in_modes(*MODES)
def test_each_is_held_marked_or_spared_by_their_own_settings(site):
    people = {"recipients": {CY: {"at_most": "deliver"}}}
    harsh = {"quarantine_above": 0.9, "reject_above": 0.95}
    site.daemon.reload({"server": site.server, "filter": harsh, "people": people})
    before = set((spool := Spool(site.state)).ids())
    post(site, SPAM, UNFILTERED, BOB, CY)
    assert verdicts(arrivals(site)) == {UNFILTERED: "ham", CY: "spam"}
    [held] = spool.envelopes(list(set(spool.ids()) - before))
    assert [to.path for to in held.recipients] == [BOB]


@in_modes("milter", "after-queue")
@pytest.mark.parametrize("recipients", [[BLOCKER], [BLOCKER, BOB]])
def test_a_release_that_is_filtered_again_arrives_without_its_pass(site, recipients):
    copies = released(site, *recipients)
    assert len(copies) == len(recipients) and ALIASED in copies
    for got in copies.values():
        assert b"rule=released" in got.data and b"X-Mailguard-Release" not in got.data


@in_modes(*MODES)
def test_a_delivered_pass_takes_nothing_to_others(site):
    site.daemon.reload({"server": site.server, "filter": {"quarantine_above": 0.9}})
    post(site, message(GTUBE), BOB)
    assert not arrivals(site)
    mail_id = re.findall(r"Quarantined \(id (\w+)", site.daemon.log)[-1]
    mailguard("quarantine", "release", mail_id, "--state-dir", site.state)
    delivered = arrivals(site)[BOB].data
    post(site, delivered, CY)
    post(site, b"Reply-To: eve@far.example\r\n" + delivered, BOB)
    assert not arrivals(site)


@in_modes("milter", "after-queue")
def test_a_login_is_told_that_their_mail_is_held(site):
    site.daemon.reload(
        {"server": site.server, "rules": [{"name": "s", "subject": "Secret", "action": "quarantine"}]}
    )
    with Client(site.postfix.port) as client:
        assert client.ask(f"XCLIENT LOGIN={BOB} ADDR=192.0.2.7").startswith("220")
        client.ask("EHLO laptop.example.org")
        assert client.send(message(subject="Secret"), "forged@far.example", [CY]).startswith("250")
    site.sink.wait_for(1)
    [(reader, notice)] = arrivals(site).items()
    assert reader == BOB and notice.mail.startswith(b"MAIL FROM:<>")
    assert b"Subject: Held, not delivered: Secret" in notice.data and CY.encode() in notice.data


@in_modes("milter")
@pytest.mark.parametrize("way_back", ["filters", "is down"])
def test_the_milters_way_back(site, tmp_path, way_back):
    port = site.filtered if way_back == "filters" else free_port()
    site.daemon.stop()
    try:
        with Daemon(tmp_path, relay=port, smtp=False, config={"server": site.server}, state_dir=site.state):
            post(site, SPAM, UNFILTERED, BOB)
            spam = arrivals(site)
            post(site, HAM, BLOCKER, BOB)
            ham = arrivals(site)
    finally:
        site.daemon.__enter__()
    assert verdicts(spam) == {UNFILTERED: "ham" if way_back == "filters" else "spam", BOB: "spam"}
    assert verdicts(ham) == {ALIASED: "spam" if way_back == "filters" else "ham", BOB: "ham"}
    assert not any(b"X-Mailguard-Release" in got.data for got in (*spam.values(), *ham.values()))

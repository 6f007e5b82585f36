"""One answer to the client, where its recipients get different copies and the next hop fails on some."""

import pytest

from mailguard.records.quarantine.spool import Spool
from mailguard.services.choices import choose
from mailguard.services.senders import add_entry
from tests.support.actors import admin
from tests.support.daemon import Daemon
from tests.support.mail import sample
from tests.support.sink import HANG_UP, Sink
from tests.support.site import Site
from tests.support.smtp import send, verdict_of

UNFILTERED, MARKED, HELD = EVERYONE = [f"{name}@example.test" for name in ("una", "mark", "hal")]
SETTINGS = {"filter": {"quarantine_above": 0.9}, "people": {"recipients": {MARKED: {"at_most": "deliver"}}}}
SPAM = sample("spam", 100)


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    site = Site(folder := tmp_path_factory.mktemp("copies"), **SETTINGS).trained()
    choose(admin(site.config), UNFILTERED, "none", True)
    with (
        Sink() as sink,
        Daemon(folder / "d", relay=sink.port, config=SETTINGS, state_dir=site.state) as daemon,
    ):
        site.sink, site.port = sink, daemon.port
        yield site


@pytest.fixture
def site(running):
    running.sink.reset()
    for mail_id in (spool := Spool(running.state)).ids():
        (spool.folder / mail_id).unlink()
    return running


def held(site):
    spool = Spool(site.state)
    assert not list(spool.folder.glob("*.tmp"))
    return [[to.path for to in envelope.recipients] for envelope in spool.envelopes(spool.ids())]


def delivered(site):
    return [(verdict_of(got.data), *got.rcpts) for got in site.sink.messages]


BOTH_COPIES = [("ham", f"RCPT TO:<{UNFILTERED}>".encode()), ("spam", f"RCPT TO:<{MARKED}>".encode())]


@pytest.mark.parametrize("answer", ["452 4.3.1 Full", "550 5.7.1 No"])
def test_the_client_hears_the_next_hop_and_one_copy_is_held_in_the_end(site, answer):
    site.sink.script["."] = answer.encode()
    assert [send(site.port, SPAM, recipients=EVERYONE) for _ in range(3)] == [answer] * 3
    assert not held(site)
    site.sink.script.clear()
    assert send(site.port, SPAM, recipients=EVERYONE).startswith("250")
    assert (held(site), delivered(site)) == ([[HELD]], BOTH_COPIES)


@pytest.mark.parametrize("fault", [b"451 4.3.0 Later", HANG_UP])
def test_a_retry_goes_only_to_those_who_lack_it(site, fault):
    site.sink.script["."] = lambda rcpt: fault if MARKED.encode() in rcpt else None
    for attempt in range(2):
        trace = b"Received: by mx; try %d\r\n" % attempt
        assert send(site.port, trace + SPAM, recipients=EVERYONE).startswith("451")
    assert (held(site), delivered(site)) == ([], BOTH_COPIES[:1])
    site.sink.script.clear()
    # Neither another message nor the same one sent anew is taken for the retry.
    for count, raw in enumerate((sample("spam", 101), SPAM, SPAM), 1):
        assert send(site.port, raw, recipients=EVERYONE).startswith("250")
        assert held(site) == [[HELD]] * count
    assert delivered(site) == BOTH_COPIES[:1] + BOTH_COPIES + BOTH_COPIES[1:] + BOTH_COPIES


def test_a_copy_that_the_next_hop_refuses_is_held_if_it_took_another(site):
    site.sink.script["."] = lambda rcpt: b"550 5.7.1 No" if UNFILTERED.encode() in rcpt else None
    assert send(site.port, SPAM, recipients=EVERYONE).startswith("250")
    assert (held(site), delivered(site)) == ([[UNFILTERED, HELD]], BOTH_COPIES[1:])


def test_it_stays_with_the_client_if_its_recipients_mail_is_never_held(site):
    site.sink.script["."] = lambda rcpt: b"550 5.7.1 No" if MARKED.encode() in rcpt else None
    for _ in range(2):
        assert send(site.port, sample("spam", 102), recipients=EVERYONE).startswith("451")
    assert (held(site), delivered(site)) == ([], BOTH_COPIES[:1])


def test_the_client_is_not_told_that_mail_which_went_on_to_some_was_held(site):
    assert send(site.port, SPAM, recipients=[HELD, MARKED]) == "250 2.0.0 Queued as SINK1"


@pytest.mark.parametrize("answer", ["451 4.2.2 Full", "552 5.2.2 Full"])
def test_a_mailbox_that_fails_brings_the_others_no_second_copy_on_any_worker(tmp_path, answer):
    raw, everyone = sample("ham", 100), [UNFILTERED, HELD]
    with Sink(lmtp=True) as sink:
        sink.script["."] = lambda rcpt: answer.encode() if HELD.encode() in rcpt else None
        daemon = Daemon(tmp_path, relay=f"lmtp:127.0.0.1:{sink.port}")
        with daemon:
            assert send(daemon.port, raw, recipients=everyone).startswith("451")
        with daemon:
            assert send(daemon.port, raw, recipients=everyone).startswith("451")
            if answer.startswith("5"):
                assert send(daemon.port, raw, recipients=everyone).startswith("452 4.5.3")
            assert send(daemon.port, raw, recipients=[UNFILTERED]).startswith("250")
            assert send(daemon.port, raw, recipients=[HELD]) == answer
    assert len(sink.messages) == 1 and not Spool(daemon.state_dir).ids()


def test_choices_do_not_apply_to_a_copy_that_must_be_shared(tmp_path):
    site, ham = Site(tmp_path, **SETTINGS).trained(), sample("ham", 100)
    choose(admin(site.config), UNFILTERED, "none", True)
    site.teach(("ham", SPAM), user="tess@example.test")
    for name in ("bea", "ben"):
        add_entry(admin(site.config), "block", "sender@example.org", f"{name}@example.test")

    def fate(raw, *names):
        decision = site.judge(raw, *[f"{name}@example.test" for name in names], via="spamd")
        return decision.verdict, decision.action

    assert fate(SPAM, "una") == fate(SPAM, "tess") == ("ham", "deliver")
    assert fate(SPAM, "una", "hal") == fate(SPAM, "hal", "tess") == ("spam", "quarantine")
    assert fate(SPAM, "una", "hal", "mark") == ("spam", "deliver")
    assert fate(ham, "bea", "hal") == ("ham", "deliver")
    # Where all chose alike, nobody's mail is changed by another's choice.
    assert fate(SPAM, "una", "tess") == ("ham", "deliver")
    assert fate(ham, "bea", "ben") == ("spam", "quarantine")

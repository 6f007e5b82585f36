"""Floods of sign-ups through the real daemon, untrained and on default settings."""

import email.policy
import itertools
import re

import pytest

from mailguard.filter.checks.check import Mail
from mailguard.filter.presuming import teacher_of
from mailguard.learning.training.correspondents import note_correspondents
from mailguard.learning.training.trainer import open_trainer
from mailguard.store.throttle.floods import note_sign_up, waiting_notices
from mailguard.store.throttle.table import open_throttle
from tests.learning.following.site import Site as FollowedSite
from tests.support import spamd
from tests.support.command import mailguard
from tests.support.daemon import Daemon
from tests.support.envelopes import envelope_of
from tests.support.http import WebDaemon
from tests.support.milter import MilterClient, edited
from tests.support.network import free_port, wait_until
from tests.support.results import results_of
from tests.support.sign_ups import FROM_CUSTOMERS, HIDDEN, SIGN_UPS, letter, sign_up
from tests.support.sink import Sink
from tests.support.site import Site
from tests.support.smtp import Client, send

pytestmark = pytest.mark.slow

MARK, POSTMASTER = b"rule=subscription-bomb", "postmaster@example.test"
NO_DNS = {"checks": {"authentication": False}}
_people = (f"user{number}@example.test" for number in itertools.count())


@pytest.fixture(scope="module")
def daemon(tmp_path_factory):
    ports = {name: free_port() for name in ("lmtp", "milter", "spamd")}
    rule = {
        "name": "hold",
        "recipient": ["held@example.test", "held-not@example.test"],
        "check": {"subscription-bomb": "found"},
        "action": "quarantine",
    }
    with Sink() as sink:
        server = {name: f"127.0.0.1:{port}" for name, port in ports.items()}
        server |= {"postmaster": POSTMASTER, "relay": f"127.0.0.1:{sink.port}"}
        people = {"allow": ["allowed.example"], "authentication_servers": ["mx.example.test"]}
        config = {**NO_DNS, "server": server, "rules": [rule], "people": people}
        with WebDaemon(tmp_path_factory.mktemp("bomb"), relay=sink.port, config=config, workers=2) as daemon:
            vars(daemon).update(ports, sink=sink)
            daemon.options = "--config", daemon.config_file, "--state-dir", daemon.state_dir
            yield daemon


@pytest.fixture
def person():
    return next(_people)


def received(sink, person, notices=False):
    theirs = [mail for mail in sink.messages if any(f"<{person}>".encode() in to for to in mail.rcpts)]
    return [mail.data for mail in theirs if (b"rule=notice" in mail.data) == notices]


def marked(daemon, person, raws):
    """Which of them reach the person with the mark. All must arrive."""
    before = len(received(daemon.sink, person))
    for raw in raws:
        send(daemon.port, raw, recipients=[person])
    arrived = received(daemon.sink, person)[before:]
    assert len(arrived) == len(raws)
    return [MARK in data for data in arrived]


def flood(daemon, person, numbers=range(14)):
    return marked(daemon, person, [sign_up(number, person) for number in numbers])


def notices_about(sink, person):
    """Those to the person and to the postmaster, as text."""
    raws = received(sink, person, True) + received(sink, POSTMASTER, True)
    texts = [email.message_from_bytes(raw, policy=email.policy.default).get_content() for raw in raws]
    return [text for text in texts if person in text]


def test_a_flood_is_marked_and_told_once_and_what_it_hides_arrives(daemon, person):
    assert flood(daemon, person, range(90)) == [False] * 12 + [True] * 78
    assert b"X-Spam-Flag: YES" in received(daemon.sink, person)[-1]
    hidden = [letter(wording, f"no-reply@shop{at}.example") for at, wording in enumerate(HIDDEN)]
    assert not any(marked(daemon, person, hidden))
    wait_until(lambda: len(notices_about(daemon.sink, person)) >= 2, lambda: daemon.log)
    own, postmasters = notices_about(daemon.sink, person)
    assert "changed passwords" in own
    sent_to_them = [mail.data for mail in daemon.sink.messages if person.encode() in mail.rcpts[0]]
    assert any(b" spam filter" in raw.partition(b"\r\nTo: ")[0] for raw in sent_to_them)
    assert f"mailguard history -- {person}" in postmasters
    metrics = daemon.request("/metrics").text
    assert int(re.search(r'check="subscription-bomb",outcome="found"} (\d+)', metrics)[1]) >= 78


def test_known_senders_arrive_during_a_flood(daemon, person):
    config = Site(daemon.folder / "copy", state_dir=str(daemon.state_dir)).config
    with open_trainer(config) as trainer:
        note_correspondents(trainer, [(person, "post@written.example")])
    marked(daemon, person, [letter(("Spring bulbs", "They are in."), '"Bulbs, Ltd" <news@usual.example>')])
    wait_until(lambda: "Spring bulbs" in mailguard("history", *daemon.options).stdout.decode(), lambda: "")
    assert flood(daemon, person)[-1]
    domains = "written.example", "mail.usual.example", "allowed.example", "example.test", "new.example"
    welcomes = [letter(SIGN_UPS[1], f"post@{domain}") for domain in domains]
    assert marked(daemon, person, welcomes) == [False, False, False, False, True]


def test_only_the_flooded_recipient_has_the_mark_or_meets_the_rule(daemon, person):
    flood(daemon, person)
    send(daemon.port, sign_up(500), recipients=[person, "held-not@example.test"])
    assert MARK in received(daemon.sink, person)[-1]
    assert [MARK in data for data in received(daemon.sink, "held-not@example.test")] == [False]
    for number in range(14):
        send(daemon.port, sign_up(number), recipients=["held@example.test"])
    assert len(received(daemon.sink, "held@example.test")) == 12


def test_what_is_no_bomb(daemon):
    enquiries = [
        letter(FROM_CUSTOMERS[at % len(FROM_CUSTOMERS)], f"pat@firm{at}.example") for at in range(104)
    ]
    assert not any(marked(daemon, "deals@example.test", enquiries))
    tickets = [letter(SIGN_UPS[4], f"desk@firm{at}.example") for at in range(20)]
    assert not any(marked(daemon, "support@example.test", tickets))
    new_site = [flood(daemon, next(_people), range(3 * at, 3 * at + 3)) for at in range(10)]
    assert not any(itertools.chain(*new_site))
    services = [
        letter(SIGN_UPS[kind], f"post@{kind}.tool{at}.example") for at in range(10) for kind in (3, 1)
    ]
    assert not any(marked(daemon, "newcomer@example.test", services))


def test_every_front_end_counts_and_marks_but_a_question_does_not(daemon, person):
    def by_lmtp(raw):
        with Client(daemon.lmtp, "LHLO") as client:
            client.send(raw, recipients=[person])
        return received(daemon.sink, person)[-1]

    def by_milter(raw):
        with MilterClient(daemon.milter) as client:
            return edited(raw, client.send(raw, recipients=[person]))

    def by_spamd(raw):
        return spamd.ask(daemon.spamd, spamd.request("PROCESS", raw, f"User: {person}\r\n"))

    def by_pipe(raw):
        return mailguard("filter", "--user", person, *daemon.options, stdin=raw).stdout

    mailguard("check", "--network", "--user", person, *daemon.options, stdin=sign_up(99), succeed=False)
    ways = [
        *[by_lmtp, by_milter, by_spamd] * 3,
        by_pipe,
        by_lmtp,
        by_lmtp,
        by_pipe,
        by_lmtp,
        by_milter,
        by_spamd,
    ]
    assert [MARK in way(sign_up(at, person)) for at, way in enumerate(ways)] == [False] * 12 + [True] * 4


def test_one_account_for_all_users_is_not_one_person(daemon):
    def is_marked(number, to):
        request = spamd.request("PROCESS", sign_up(number, to), "User: nobody\r\n")
        return MARK in spamd.ask(daemon.spamd, request)

    assert not any(is_marked(number, next(_people)) for number in range(20))
    assert [is_marked(number, "one@example.test") for number in range(20, 33)][-2:] == [False, True]


def test_hosts_share_a_flood_which_is_never_held_and_mail_passes_without_the_store(tmp_path, person):
    from tests.support.postgres import Postgres

    with Postgres() as server, Sink() as sink:
        harsh = {"quarantine_above": 0.9, "reject_above": 0.9}
        config = {**NO_DNS, "store": {"url": server.new_url()}, "filter": harsh}
        config["server"] = {"postmaster": POSTMASTER}
        with (
            Daemon(tmp_path / "a", relay=sink.port, config=config) as first,
            Daemon(tmp_path / "b", relay=sink.port, config=config) as second,
        ):
            first.sink = second.sink = sink
            marks = [flood((first, second)[at % 2], person, [at])[0] for at in range(20)]
            assert marks == [False] * 12 + [True] * 8
            wait_until(lambda: len(notices_about(sink, person)) >= 2, lambda: first.log + second.log)
            server.kill()
            assert flood(first, person, range(20, 23)) == [False] * 3
        assert len(notices_about(sink, person)) == 2


def test_an_observer_sends_no_notice_and_a_notice_waits_for_the_next_hop(tmp_path, person):
    config = {**NO_DNS, "server": {"postmaster": POSTMASTER}}
    with (
        Sink() as sink,
        Daemon(tmp_path, relay=sink.port, config={**config, "filter": {"mode": "observe"}}) as daemon,
    ):
        daemon.sink = sink
        assert flood(daemon, person)[-1]
        assert b"X-Spam-Flag" not in received(sink, person)[-1]
        site = Site(tmp_path / "copy", state_dir=str(daemon.state_dir))
        with open_throttle(site.config) as table, table.reading():
            assert waiting_notices(table) == notices_about(sink, person) == []
        sink.script["MAIL"] = lambda line: b"451 4.3.0 Later" if b"<>" in line else None
        daemon.reload(config)
        assert flood(daemon, person, [50]) == [True]
        daemon.wait_for_log("could not be sent yet")
        sink.script.clear()
        wait_until(
            lambda: flood(daemon, person, [51]) and len(notices_about(sink, person)) == 2, lambda: daemon.log
        )


def test_the_pipe_tells_without_a_daemon(tmp_path, person):
    with Sink() as sink:
        site = Site(tmp_path, server={"relay": f"127.0.0.1:{sink.port}", "postmaster": POSTMASTER}, **NO_DNS)
        mailguard("users", "set", person, "--language", "fr", "--config", site.file)
        with open_throttle(site.config) as table, table.writing():
            for number in range(12):
                note_sign_up(table, person, "", f"{number}.example", True)
        assert MARK in mailguard("filter", "--config", site.file, "--user", person, stdin=sign_up(0)).stdout
        own, postmasters = notices_about(sink, person)
        assert "Que faire maintenant" in own and "To see their mail" in postmasters


def test_marked_mail_is_no_presumed_lesson(tmp_path):
    site = Site(tmp_path)
    mail = Mail(envelope_of("smtp", client="192.0.2.1", sender="post@site.example"), sign_up(0))
    site.engine.parse(mail)
    mail.results["test"] = results_of("dmarc")
    assert teacher_of(mail, site.config)
    mail.results["test"] = results_of("dmarc", "subscription-bomb")
    assert not teacher_of(mail, site.config)


@pytest.mark.parametrize("kind", ["account", "path"])
def test_marked_mail_in_junk_teaches_nothing(tmp_path, kind):
    junk = (maildir := tmp_path / "Maildir") / ".Junk"
    for folder, part in itertools.product((maildir, junk), ("cur", "new", "tmp")):
        (folder / part).mkdir(parents=True)
    raws = [
        b"X-Mailguard: spam; score=0.9; id=%d; rule=%b\r\n%b" % (at, rule, sign_up(at))
        for at, rule in enumerate((b"subscription-bomb", b"starter"))
    ]
    for at, raw in enumerate(raws):
        (junk / "cur" / f"{at}.host:2,S").write_bytes(raw)
    source = (
        {"maildir": str(maildir), "teaches": "site"}
        if kind == "account"
        else {"path": str(junk), "label": "spam"}
    )
    site = FollowedSite(tmp_path, source)
    assert [bool(site.follow(raw)) for raw in raws] == [False, True]

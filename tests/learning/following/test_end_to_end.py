"""Deliver through the daemon to Dovecot, move a message, and see the next such message's verdict change."""

import contextlib
import itertools
import re
import smtplib

import pytest

from mailguard.config import Config
from tests.learning.following.site import Site, tagged
from tests.support.actors import audited
from tests.support.campaigns import BLAND, copy, give_long_history
from tests.support.daemon import Daemon
from tests.support.imap import MailServer, Person
from tests.support.mail import message, sample, train_on_samples
from tests.support.network import free_port, wait_until
from tests.support.recipes import paste_into_dovecot
from tests.support.shared import program
from tests.support.smtp import verdict_of

pytestmark = pytest.mark.slow

ANN, BOB = "ann@example.test", "bob@example.test"
_NEWSLETTER = (
    "The orchard society invites growers to its grafting workshop, with cider tasting, rootstock swaps and "
    "a lecture on pruning heirloom pears. Bring secateurs, twine and waterproof boots. The meeting agenda."
)
_numbers = itertools.count()


def paste_setup(server, daemon):
    program("spamc")
    commands = paste_into_dovecot(server, "--mode", "learn", "--config", daemon.config_file)
    return lambda: server.finish(commands)


@contextlib.contextmanager
def running(tmp_path, way, users=(ANN, BOB)):
    server = MailServer(users)
    if way == "imapsieve":
        config = {"server": {"spamd": f"127.0.0.1:{free_port()}", "spamd_allow_tell": True}}
    else:
        config = {"sources": [server.source(way, ANN)], "following": {"daemon": True, "poll_seconds": 0.2}}
    daemon = Daemon(tmp_path, relay=f"lmtp:127.0.0.1:{server.lmtp_port}", config=config)
    finish = paste_setup(server, daemon) if way == "imapsieve" else lambda: None
    train_on_samples(daemon.state_dir, tmp_path)
    give_long_history(daemon.state_dir, message())
    with server:
        finish()
        with daemon:
            yield server, daemon


def newsletter_verdict(server, daemon, user):
    stamp = f"Message-ID: <{next(_numbers)}@example.org>\n"
    return verdict_for(server, daemon, user, message(_NEWSLETTER, "Orchard news", stamp))


def verdict_for(server, daemon, user, sent):
    stamp = re.search(rb"Message-ID: \S+", sent)[0]
    with smtplib.SMTP("127.0.0.1", daemon.port, "client.example.org") as smtp:
        smtp.sendmail("sender@example.org", [user], sent)
    delivered = server.messages(user) + server.messages(user, ".Junk")
    return verdict_of(next(raw for raw in delivered if stamp in raw))


@pytest.mark.parametrize("way", ["maildir", "imap", "imapsieve"])
def test_a_move_changes_that_persons_next_verdict(tmp_path, way):
    with running(tmp_path, way) as (server, daemon), Person(server, ANN) as ann:

        def await_verdict(verdict):
            wait_until(lambda: newsletter_verdict(server, daemon, ANN) == verdict, lambda: server.log, 10)

        before = newsletter_verdict(server, daemon, BOB)
        assert newsletter_verdict(server, daemon, ANN) == before != "spam"
        ann.moves("INBOX", "Junk")
        daemon.wait_for_log("learned ")
        await_verdict("spam")
        via = "spamd" if way == "imapsieve" else "folder"
        assert audited(Config(state_dir=daemon.state_dir), text=ANN) == [("learn", via, [ANN])]
        assert newsletter_verdict(server, daemon, BOB) == before
        ann.moves("Junk", "INBOX")
        ann.moves("Junk", "INBOX")
        await_verdict("ham")


def test_a_move_stops_a_strangers_campaign_for_a_colleague(tmp_path):
    with running(tmp_path, "imap") as (server, daemon), Person(server, ANN) as ann:
        copies = (copy(number, BLAND) for number in itertools.count())
        assert verdict_for(server, daemon, ANN, next(copies)) != "spam"
        ann.moves("INBOX", "Junk")
        wait_until(lambda: verdict_for(server, daemon, BOB, next(copies)) == "spam", lambda: daemon.log, 10)
        ann.moves("Junk", "INBOX")
        wait_until(lambda: verdict_for(server, daemon, BOB, next(copies)) != "spam", lambda: daemon.log, 10)


def test_the_sieve_rules_teach_by_moves_alone(tmp_path):
    with running(tmp_path / "daemon", "imapsieve", [ANN, "carl"]) as (server, daemon):
        site = Site(tmp_path, user=ANN)
        site.state_dir = daemon.state_dir
        site.configure()
        moves = [
            ("ham", "Junk", "spam"),
            ("ham", "Courrier indésirable", "spam"),
            ("ham", "Archive", None),
            ("spam", "Archive", "ham"),
            ("spam", "INBOX", "ham"),
            ("spam", "Trash", None),
            ("spam", "Koš", None),
            ("spam", "Archive.Nevyžádaná pošta", None),
            ("spam", "Trash.Old", None),
            ("spam", "Junk.Old", None),
            ("spam", "Gelöschte Elemente", None),
        ]
        with Person(server, ANN) as ann:
            for number, (verdict, target, lesson) in enumerate(moves, 100):
                server.deliver(ANN, raw := tagged(verdict, number))
                if not ann.folder_exists(target):
                    ann.create_folder(target)
                ann.moves("Junk" if verdict == "spam" else "INBOX", target)
                assert site.lesson(raw) == lesson, (target, server.log)
            with Person(server, "carl") as carl:
                carl.append("INBOX", raw := tagged("ham", 200))
                carl.moves("INBOX", "Junk")
            assert site.lesson(raw, user="") is None
            wait_until(lambda: "carl is not an address" in server.log, lambda: server.log)
            daemon.stop()
            ann.moves("INBOX", "Junk")
            assert len(server.messages(ANN, ".Junk")) == 2


def test_the_daemon_follows_only_when_asked_and_outlasts_a_failing_source(tmp_path):
    (junk := tmp_path / "mail/.Junk/cur").mkdir(parents=True)
    (junk / "one").write_bytes(tagged("ham"))
    config = {"sources": [{"maildir": name, "teaches": "site"} for name in ("later", "mail")]}
    with Daemon(tmp_path, config=config) as daemon:
        daemon.reload(config)
        assert not (daemon.state_dir / "store.sqlite").exists()
        daemon.reload(config | {"following": {"daemon": True, "poll_seconds": 0.05}})
        daemon.wait_for_log("following: learned 1 new")
        daemon.wait_for_log("later: no directory matches")
        (tmp_path / "later").mkdir()
        daemon.wait_for_log("every source can be read again")
        assert daemon.log.count("no directory matches") == 1


def test_moves_alone_train_a_new_site(tmp_path):
    users, newcomer = [ANN, BOB, "carl@example.test"], "dora@example.test"
    server = MailServer([*users, newcomer])
    config = {"server": {"spamd": f"127.0.0.1:{free_port()}", "spamd_allow_tell": True}}
    config["filter"] = {"min_lessons": 5}
    daemon = Daemon(tmp_path, relay=f"lmtp:127.0.0.1:{server.lmtp_port}", config=config)
    finish = paste_setup(server, daemon)
    with server:
        finish()
        with daemon:
            for first, user in enumerate(users):
                with Person(server, user) as person:
                    for number in range(first, 9, 3):
                        person.append("INBOX", sample("spam", number))
                        person.moves("INBOX", "Junk")
                        person.append("Junk", sample("ham", number))
                        person.moves("Junk", "INBOX")
            with smtplib.SMTP("127.0.0.1", daemon.port, "client.example.org") as smtp:
                for label in ("spam", "ham"):
                    smtp.sendmail("sender@example.org", [newcomer], sample(label, 900))
        delivered = server.messages(newcomer, ".Junk") + server.messages(newcomer)
        assert sorted(map(verdict_of, delivered)) == ["ham", "spam"]

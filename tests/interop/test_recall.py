"""Recall from real Dovecots, with the access and the learning rules that `setup` prints."""

import smtplib
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from msgspec.structs import replace

from mailguard.config import load_config
from mailguard.config.endpoint import Endpoint
from mailguard.records.history.database import open_history
from mailguard.records.history.recalls import Ledger
from mailguard.services import campaigns, lessons, recall
from tests.learning.following.site import Site
from tests.support.actors import admin, audited
from tests.support.dovecot import PASSWORD, Dovecot
from tests.support.http import WebDaemon
from tests.support.imap import Person
from tests.support.near_copies import campaign_copy
from tests.support.network import free_port, wait_until
from tests.support.recipes import paste_into_dovecot, printed

NAMES = ("ann", "bob", "cy", "di", "ed", "flo", "gus")
ANN, BOB, CY, DI, ED, FLO, GUS = USERS = [f"{name}@example.test" for name in NAMES]
# No list of names has the first, and the sorting rules know only the second.
JUNK_BY_USE = (
    'namespace inbox {\n inbox = yes\n mailbox "Müll eimer" {\n special_use = \\Junk\n auto = create\n }\n}\n'
)
NO_JUNK_YET = "namespace inbox {\n inbox = yes\n separator = .\n prefix = INBOX.\n}\n"
NO_PENALTY = (
    "auth_failure_delay = 0\nservice anvil {\n unix_listener anvil-auth-penalty {\n mode = 0\n }\n}\n"
)


class Office:
    """A Dovecot, and a daemon whose verdicts the tests deliver to it."""

    def __init__(self, folder, version, way, namespace, url):
        self.folder, self.topics = folder, iter(range(1000))
        self.dovecot = dovecot = Dovecot(dict.fromkeys(USERS, ""), namespace + NO_PENALTY, version)
        self.junk = "INBOX.Junk" if namespace == NO_JUNK_YET else "Müll eimer"
        self.password_file = dovecot.folder / "recall.password"
        server = f"127.0.0.1:{dovecot.imap_port}" if way == "imap" else f"127.0.0.77:{free_port()}"
        self.settings = {
            "server": {
                "spamd": f"127.0.0.1:{free_port()}",
                "spamd_allow_tell": True,
                "maildir": str(folder / "daemon/Maildir"),
            },
            "filter": {"starter": False},
            "people": {"aliases": {"sales@example.test": ANN}},
            "rules": [{"name": "orders", "recipient": "orders@example.test", "action": "ham"}],
            **({"store": {"url": url}} if url else {}),
            "recall": {way: server, "password_file": str(self.password_file)},
        }
        self.daemon = WebDaemon(folder / "daemon", config=self.settings)
        options = "--config", self.daemon.config_file
        self.learning = paste_into_dovecot(dovecot, "--mode", "learn", *options)
        lines = printed("dovecot", "--mode", "recall", *options, env=dovecot.env)
        lines = {place: text.replace("/etc/dovecot", str(dovecot.folder)) for place, text in lines.items()}
        dovecot.config += lines.pop("/etc/dovecot/conf.d/95-mailguard-recall.conf")
        commands = lines.pop("Run as root").replace("chown mailguard", "chown nobody")
        assert not lines
        subprocess.run(["sh", "-ec", commands.removesuffix("doveadm reload\n")], check=True)
        self.config = replace(load_config(self.daemon.config_file), state_dir=self.daemon.state_dir)

    def campaign(self, *recipients):
        """Has a new campaign filtered, and delivers it. A pair is an address and the account it leads to."""
        topic, ids = next(self.topics), []
        for number, recipient in enumerate(recipients):
            address, account = recipient if isinstance(recipient, tuple) else (recipient, recipient)
            ids.append(self.daemon.take(campaign_copy(topic, number), recipients=[address]))
            if account:
                self.deliver(account, self.filtered(ids[-1]))
        return ids

    def filtered(self, mail_id):
        return next(raw for raw in self.daemon.delivered() if f"id={mail_id}".encode() in raw)

    def deliver(self, account, raw):
        with smtplib.LMTP("127.0.0.1", self.dovecot.lmtp_port, "client.example.org") as lmtp:
            lmtp.sendmail(
                "sender@example.org", [account], raw.replace(b"\r\n", b"\n").replace(b"\n", b"\r\n")
            )

    def person(self, user):
        return Person(self.dovecot, user)

    def places(self, user, text):
        """The folder of each message with that text, and a star if it has been read."""
        return sorted(
            file.parent.parent.name.replace("Maildir", "INBOX").replace(".M&APw-ll eimer", ".Junk")
            + "*" * ("S" in file.name.partition(":2,")[2])
            for file in self.dovecot.maildir(user).rglob("*")
            if file.parent.name in ("new", "cur") and text.encode() in file.read_bytes()
        )

    def with_recall(self, **settings):
        return admin(replace(self.config, recall=replace(self.config.recall, **settings)))


@pytest.fixture(
    scope="module",
    params=[
        ("2.3", "imap", NO_JUNK_YET),
        ("2.3", "doveadm", JUNK_BY_USE),
        ("2.4", "imap", JUNK_BY_USE),
        ("2.4", "doveadm", NO_JUNK_YET),
    ],
    ids=lambda param: "-".join(param[:2]),
)
def office(request, tmp_path_factory):
    url = request.getfixturevalue("postgres").new_url() if request.param[:2] == ("2.3", "doveadm") else None
    made = Office(tmp_path_factory.mktemp("office"), *request.param, url)
    with made.dovecot, made.daemon:
        made.dovecot.finish(made.learning)
        yield made


def results(done):
    return [(copy.user, copy.result) for copy in done.copies]


def test_only_untouched_copies_move_and_exactly_those_come_back(office):
    ids = office.campaign(
        ("sales@example.test", ANN), ("Bob+shop@example.test", BOB), CY, DI, ED, (FLO, None),
        ("anybody@example.test", None), ("*@example.test", None),
    )  # fmt: skip
    with office.person(BOB) as bob, office.person(CY) as cy, office.person(DI) as di, office.person(ED) as ed:
        bob.reads("INBOX")
        office.deliver(BOB, b"Subject: deleted\n\nnot yet purged\n")
        bob.marks_deleted("INBOX")
        cy.gives("INBOX", r"\Answered")
        di.gives("INBOX", r"\Flagged")
        ed.create_folder(kept := office.junk.replace("Junk", "Bills").replace("Müll", "Bills"))
        ed.reads("INBOX")
        ed.moves("INBOX", kept)
    # Good mail whose Message-ID the spammer has used, and which names the spam's id further down.
    head, _, _ = office.filtered(ids[0]).replace(b"\r\n", b"\n").partition(b"\n\n")
    office.deliver(ANN, b"X-Mailguard: ham; score=0.0100; id=0123\n" + head + b"\n\nthe real minutes\n")

    trial = office.daemon.api(f"/campaigns/{ids[3]}/recall?dry_run=true", "POST").json
    assert [copy["user"] for copy in trial["copies"] if copy["result"] == "would-move"] == [ANN, BOB]
    assert office.places(BOB, ids[1]) == ["INBOX*"]

    done = recall.recall(admin(office.config), ids[3])
    left = [(CY, "answered"), (DI, "flagged"), (ED, "filed"), (FLO, "absent")]
    no_account = [("*@example.test", "failed"), ("anybody@example.test", "failed")]
    assert results(done) == sorted([(ANN, "moved"), (BOB, "moved"), *left, *no_account]), office.dovecot.log
    assert done.read_by == trial["read_by"] == [BOB, ED]
    assert (office.places(ANN, ids[0]), office.places(BOB, ids[1])) == ([".Junk", "INBOX"], [".Junk*"])
    assert office.places(ANN, "the real minutes") == office.places(BOB, "not yet purged") == ["INBOX"]
    assert office.places(CY, ids[2]) == office.places(DI, ids[3]) == ["INBOX"]

    again = office.daemon.run("campaigns", "recall", ids[0], succeed=False)
    assert b"2 moved to Junk earlier" in again.stdout and f"read by: {BOB}, {ED}".encode() in again.stdout
    assert office.password_file.read_bytes() not in again.stdout + again.stderr + office.daemon.log.encode()
    assert campaigns.describe(admin(office.config), ids[0]).recalled == 2

    with office.person(DI) as di:
        di.moves("INBOX", office.junk if office.junk in str(di.list_folders()) else created(di, office.junk))
    undone = office.daemon.api(f"/campaigns/{ids[0]}/recall", "DELETE").json
    assert [(copy["user"], copy["result"]) for copy in undone["copies"]] == [
        (ANN, "restored"),
        (BOB, "restored"),
    ]
    assert (office.places(ANN, ids[0]), office.places(BOB, ids[1])) == (["INBOX", "INBOX"], ["INBOX*"])
    assert office.places(DI, ids[3]) == [".Junk"]
    assert recall.undo_recall(admin(office.config), ids[0]).copies == []


def created(person, folder):
    person.create_folder(folder)
    return folder


@pytest.mark.parametrize("kind", ["imap", "maildir"])
def test_its_moves_teach_nothing_but_the_users_next_ones_do(office, tmp_path, kind):
    (tmp_path / "password").write_text(PASSWORD)
    imap = {"imap": f"127.0.0.1:{office.dovecot.imap_port}", "login": GUS, "tls": "none"}
    source = {
        "imap": {**imap, "password_file": str(tmp_path / "password")},
        "maildir": {"maildir": str(office.dovecot.maildir(GUS)), "user": GUS},
    }[kind]
    polled = Site(tmp_path, source, user=GUS)
    polled.configure(junk_folders=["Junk", office.junk], wait_days=1)
    sieved = Site(office.folder, user=GUS)
    sieved.config = office.config
    [mail_id] = office.campaign(GUS)
    raw, actor = office.filtered(mail_id), admin(office.config)

    def taught():
        return polled.follow(raw), sieved.lesson(raw)

    assert taught() == (None, None)
    for step, place in ((recall.recall, ".Junk"), (recall.undo_recall, "INBOX"), (recall.recall, ".Junk")):
        step(actor, mail_id)
        assert (office.places(GUS, mail_id), taught()) == ([place], (None, None))
    polled.lose_bookmarks()
    assert taught() == (None, None)
    is_sieved = office.junk == "INBOX.Junk"
    with office.person(GUS) as gus:
        gus.moves(office.junk, "INBOX")
        assert taught() == ("ham", "ham" if is_sieved else None)
        for step in (recall.recall, recall.undo_recall, recall.recall):
            step(actor, mail_id)
            assert office.places(GUS, mail_id) == ["INBOX"]
        gus.moves("INBOX", office.junk)
        assert taught() == ("spam", "spam" if is_sieved else None)


def test_a_junk_folder_that_is_a_source_of_spam_does_not_teach_recalled_mail(office, tmp_path):
    [mail_id] = office.campaign(FLO)
    recall.recall(admin(office.config), mail_id)
    [junk] = office.dovecot.maildir(FLO).glob(".[JM]*")
    assert office.places(FLO, mail_id) == [".Junk"]
    assert Site(tmp_path, {"path": str(junk), "label": "spam"}).follow(office.filtered(mail_id)) is None


def test_automatic_recall_waits_for_enough_users_and_moves_each_copy_once(office):
    ids, actor, since = office.campaign(ANN, BOB, CY, DI), admin(office.config, "housekeeper"), time.time()

    def places():
        return [office.places(user, mail_id) for user, mail_id in zip(USERS, ids, strict=False)]

    for user, mail_id in zip((ANN, BOB, CY), ids, strict=False):
        recall.recall_reported(actor, since)
        assert places() == [["INBOX"]] * 4
        lessons.teach(actor, [mail_id], "spam", user)
    with ThreadPoolExecutor() as hosts:
        list(hosts.map(lambda _: recall.recall_reported(actor, since), range(3)))
    assert places() == [[".Junk"]] * 4
    assert [note.state for note in campaigns.describe(actor, ids[0]).recalls] == ["moved"] * 4
    recall.undo_recall(actor, ids[0])
    recall.recall_reported(actor, since)
    assert places() == [["INBOX"]] * 4
    moves = [(action, "housekeeper", [DI]) for action in ("recall", "undo-recall")]
    assert audited(office.config, message=ids[3])[-2:] == moves


def test_trusted_mail_stays(office):
    ids = office.campaign(("orders@example.test", ANN), BOB)
    done = recall.recall(admin(office.config), ids[0])
    assert (results(done), done.spared, office.places(ANN, ids[0])) == ([(BOB, "moved")], 1, ["INBOX"])


def test_a_copy_is_one_runs_at_a_time_and_a_move_that_ended_in_doubt_is_found(office):
    [mail_id], actor = office.campaign(CY), admin(office.config)
    with open_history(office.config) as history:
        ledger = Ledger(history.database)
        with ledger.claimed(ledger.deliveries([mail_id])):
            assert results(recall.recall(actor, mail_id)) == [(CY, "busy")]
        assert results(recall.recall(actor, mail_id)) == [(CY, "moved")]
        ledger.note([delivery._replace(state="moving") for delivery in ledger.deliveries([mail_id])])
    assert results(recall.recall(actor, mail_id)) == [(CY, "moved-before")]
    assert results(recall.undo_recall(actor, mail_id)) == [(CY, "restored")]


def test_the_console_recalls_and_not_spam_puts_back(office):
    ids, (cookie, csrf) = office.campaign(ANN, BOB), office.daemon.sign_in()

    def click(button, **fields):
        assert (
            office.daemon.submit(f"/campaigns/{ids[0]}/{button}", cookie, csrf=csrf, **fields).status == 303
        )
        wait_until(lambda: pages.append(page()) or "Still working" not in pages[-1])
        return pages[-1]

    def page():
        return office.daemon.request(f"/campaigns/{ids[0]}", Cookie=cookie).text

    pages = []
    assert "2 moved to Junk." in click("recall")
    assert "2 put back in the inbox." in click("judge", label="ham")
    assert office.places(BOB, ids[1]) == ["INBOX"]


def test_a_wrong_password_or_a_dead_server_moves_nothing_and_a_later_run_does(office, tmp_path):
    [mail_id] = office.campaign(ED)
    way = "imap" if office.config.recall.imap else "doveadm"
    (wrong := tmp_path / "wrong").write_text("not-the-secret")
    for settings in ({way: Endpoint(f"127.0.0.1:{free_port()}")}, {"password_file": wrong}):
        [copy] = recall.recall(office.with_recall(**settings), mail_id).copies
        assert copy.result == "failed" and "refused" in copy.cause and "not-the-secret" not in copy.cause
    assert results(recall.recall(admin(office.config), mail_id)) == [(ED, "moved")]


def test_the_daemon_recalls_by_itself_once_asked_to(office):
    ids = office.campaign(ANN, BOB)
    office.daemon.reload({**office.settings, "recall": {**office.settings["recall"], "automatic": True}})
    assert office.daemon.api(f"/verdicts/{ids[0]}/learn?label=spam", "POST").status == 200
    wait_until(lambda: office.places(BOB, ids[1]) == [".Junk"], lambda: office.daemon.log)
    office.daemon.reload(office.settings)

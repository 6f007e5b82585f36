"""`adopt`, on Maildirs written here and on accounts that a real Dovecot filled."""

import os
import pty
import re
import subprocess
import time
from collections import Counter

import pytest
from click.testing import CliRunner

from mailguard.cli import adopt as command
from mailguard.cli.adopt.sample import fair_shares
from mailguard.cli.adopt.wording import upper_bound
from mailguard.cli.common.everyday import everyday_mail
from mailguard.learning.mailboxes.maildirs import MaildirAccount
from mailguard.learning.training.trainer import open_trainer
from mailguard.store.lessons import SITE
from tests.support.command import MAILGUARD, mailguard
from tests.support.imap import MailServer, Person
from tests.support.mail import sample
from tests.support.site import Site

FLAG, PASS = b"X-Spam-Flag: YES\r\n", b"X-Spam-Status: No, score=1\r\n"
START = int(time.time()) - 30 * 86400


def put(maildir, folder, raw, at, flags="S"):
    for parent in (maildir, maildir / folder):
        (parent / "cur").mkdir(parents=True, exist_ok=True)
    (file := maildir / folder / "cur" / f"{START + at}.M0P{hash(raw) % 10**9}.host:2,{flags}").write_bytes(
        raw
    )
    os.utime(file, (START + at, START + at))


def fill(maildir, numbers):
    for number in numbers:
        put(maildir, "", sample("ham", number), number)
        put(maildir, ".Junk", FLAG + sample("spam", number), number)


@pytest.fixture
def site(tmp_path, monkeypatch):
    monkeypatch.setattr(command, "give_way_to_mail", lambda: None)
    return Site(tmp_path / "site")


@pytest.fixture
def root(tmp_path):
    for user in range(3):
        fill(tmp_path / f"vmail/example.test/user{user}/Maildir", range(user, 60, 3))
    return tmp_path / "vmail"


def adopt(site, *arguments):
    result = CliRunner().invoke(command.adopt, [*map(str, arguments), "--config", str(site.file)])
    return result.output + str(result.exception or "")


def lessons(site, *raws):
    with open_trainer(site.config) as trainer:
        digests = [trainer.material(raw).digest for raw in raws]
        found = {digest: note for digest, (_, note) in trainer.find(SITE, digests).items()}
    return [(note := found.get(digest)) and "presumed " * note.presumed + note.label for digest in digests]


def files(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.parent.name in ("cur", "new")}


def test_it_learns_the_earlier_mail_and_measures_on_the_later(site, root):
    put(root / "example.test/user0/Maildir", ".Junk", PASS + sample("ham", 900), 900)
    before = files(root)
    shown = adopt(site, root, "--dry-run")
    assert re.search(r"Junk +3 +61 +49 +0 ", shown) and not site.state.exists()
    output = mailguard("adopt", root, "--config", site.file).stdout.decode()
    assert "Learned 97 new" in output and "mode: observe" in output
    assert "Good mail called spam: 0 of 12 (0.0%). The true rate may reach 24.3%" in output
    assert "Spam missed: 1 of 12" in output
    assert lessons(site, sample("ham", 47), sample("ham", 48)) == ["presumed ham", None]
    counts = site.counts()
    assert "Learned 0 new, corrected 0, already knew 97" in adopt(site, f"{root}/{{domain}}/*/Maildir", root)
    assert site.counts() == counts and files(root) == before


def test_it_warns_of_everyday_mail_that_the_model_would_mark(site, root):
    assert "the model would mark none." in " ".join(adopt(site, root).split())
    invoices = [message.raw for message in everyday_mail() if message.source == "invoice"]
    site.teach(*(("spam", raw) for raw in invoices))
    output = " ".join(adopt(site, root).split())
    assert "Good mail called spam: 0 of 12" in output
    assert re.search(r"would mark \d+ as spam \(invoice: 10.*train --ham", output)


def test_a_lesson_needs_evidence(site, root):
    ann, bob = (root / f"example.test/user{user}/Maildir" for user in (0, 1))
    raws = [sample("spam", number) for number in range(100, 110)]
    put(ann, ".Junk", PASS + raws[0], 1)
    put(ann, ".Junk", FLAG + raws[1], 1)
    put(ann, ".Junk", raws[2], 1)
    put(ann, ".Odd things", raws[3], 1)
    put(ann, ".Odd things", raws[4], 1, "RS")
    put(ann, ".Trash", raws[5], 1)
    put(ann, "", FLAG + raws[6], 1)
    put(ann, ".Junk", PASS + raws[7], 1)
    put(bob, "", PASS + raws[7], 1)
    put(root / "example.test/spam/Maildir", "", raws[8], 1)
    put(ann, ".Archive", raws[9], -400 * 86400)
    output = adopt(site, root)
    assert lessons(site, *raws) == [
        "spam",
        "presumed spam",
        "presumed spam",
        None,
        "presumed ham",
        *[None] * 5,
    ]
    assert re.search(r"Odd things +1 +2 +0 +1 +role unknown", output) and re.search(
        r"Trash .* not read", output
    )
    site.teach(("ham", raws[0]))
    adopt(site, root)
    assert lessons(site, raws[0]) == ["ham"]


def test_copies_of_lessons_are_not_measured(site, root):
    resent = re.sub(rb"Message-ID: <", b"Message-ID: <again", sample("spam", 0)) + b"4711\r\n"
    put(root / "example.test/user1/Maildir", ".Junk", FLAG + resent, 900)
    site.teach(("spam", sample("spam", 59)))
    assert "Spam missed: 0 of 10 " in adopt(site, root)


def test_a_huge_mailbox_is_neither_read_whole_nor_dominant(site, root, monkeypatch):
    fill(root / "example.test/hoarder/Maildir", range(1000, 1500))
    read, fetch = Counter(), MaildirAccount._fetch
    monkeypatch.setattr(MaildirAccount, "_fetch", lambda *its: read.update([its[0]._path]) or fetch(*its))
    assert "At most 20 from one" in adopt(site, root, "--messages", 160)
    assert max(read.values()) == 80


def test_shares():
    assert fair_shares({"a": 9000, "b": 30, "c": 40, "d": 0}, 2000, 50) == {
        "a": 120,
        "b": 30,
        "c": 40,
        "d": 0,
    }
    assert fair_shares({"a": 900, "b": 900, "c": 10}, 100, 50) == {"a": 45, "b": 45, "c": 10}
    assert fair_shares({"a": 9000}, 2000, 50) == {"a": 2000}
    assert upper_bound(0, 100) == pytest.approx(0.037, abs=1e-4)


@pytest.mark.parametrize(
    ("path", "cause"),
    [
        ("example.test/user0/Maildir/.Junk", "is one folder of a Maildir"),
        ("example.test/user0/Maildir/.Junk/cur", "is one folder of a Maildir"),
        ("absent", "no Maildir is there"),
        ("{name}", "expected {user} or {domain}"),
    ],
)
def test_a_wrong_path_teaches_nothing(site, root, path, cause):
    assert cause in adopt(site, root / path) and not site.state.exists()


def test_too_little_mail_measures_nothing(site, root):
    output = adopt(site, root / "example.test/user0/Maildir")
    assert "No error rate was measured" in output and "untrained until 5 more spam" in output


@pytest.mark.slow
def test_on_a_terminal_it_asks_first(site, root):
    ours, theirs = pty.openpty()
    os.write(ours, b"n\n")
    subprocess.run(
        [*MAILGUARD, "adopt", root, "--config", site.file],
        stdin=theirs,
        stdout=theirs,
        stderr=theirs,
        check=True,
    )
    os.close(theirs)
    with open(ours, "rb", buffering=0) as terminal:
        shown = b""
        while b"Learn this?" not in shown:
            shown += terminal.read(4096)
    assert not site.state.exists()


@pytest.mark.slow
def test_accounts_at_dovecot(site, tmp_path):
    users, missed = ["ann@example.test", "bob@example.test"], PASS + sample("spam", 500)
    with MailServer(users) as server:
        for place, user in enumerate(users):
            with Person(server, user) as person:
                server.deliver(user, missed)
                person.moves("INBOX", "Rubbish")
                for number in range(place, 10, 2):
                    person.append("INBOX", PASS + sample("ham", number), [r"\Seen"])
                    server.deliver(user, FLAG + sample("spam", number))
                    person.reads("Junk")
                server.deliver(user, sample("ham", 600))
                person.append("Shredder", sample("ham", 700), [r"\Seen"])
        before = [files(server.maildir(user)) for user in users]
        raws = missed, sample("spam", 9), sample("ham", 9), sample("ham", 600), sample("ham", 700)
        expected = ["spam", "presumed spam", "presumed ham", None, None]
        options = ["--imap", f"127.0.0.1:{server.imaps_port}", "--tls-ca", server.ca_file]
        logins = [f"--login={user}" for user in (*users, "nobody@example.test")]
        output = adopt(site, *options, *logins, "--password-file", server.password_file)
        assert "Learned 21 new" in output and "the login was refused" in output
        assert re.search(r"Shredder +2 .* not read", output) and lessons(site, *raws) == expected
        on_disk = Site(tmp_path / "other", sources=[server.source("maildir", user) for user in users])
        adopt(on_disk)
        assert lessons(on_disk, *raws) == [None, *expected[1:]]
        assert [files(server.maildir(user)) for user in users] == before

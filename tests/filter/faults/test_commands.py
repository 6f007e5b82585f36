"""A bad message costs a command or a job that message alone, and is named."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.cli.test_adopt import fill, put
from tests.filter.faults.planted import marker
from tests.learning.training.test_user_reports import cover
from tests.message.attachments.test_faults import READERS, SAMPLES
from tests.support.files import with_parts
from tests.support.http import WebDaemon
from tests.support.mail import message, sample, write_samples
from tests.support.network import free_port, wait_until
from tests.support.site import Site
from tests.support.smtp import READER, send
from tests.support.spamd import ask, request

STEPS = ("parsing", "passages", "tokens", "digest", "reports")
BAD = {step: message("Some words.", marker(step)) for step in STEPS}
"""Each fails in one step of reading."""
WITH_BAD_PARTS = [
    *(with_parts(part, text=f"Number {number}.") for number, part in enumerate(READERS.values())),
    (SAMPLES / "tnef-cut-short.eml").read_bytes(),
]
GOOD = len(WITH_BAD_PARTS) + 2


@pytest.fixture(autouse=True)
def _every_reader_fails(failing):
    with failing(*READERS):
        yield


@pytest.fixture
def site(tmp_path):
    return Site(tmp_path, rules=[{"name": "unread", "attachment_problem": "unreadable", "lean": 1}])


@pytest.fixture
def folder(tmp_path):
    folder = write_samples(tmp_path / "mail", "ham", (0, 99999))
    for name, raw in (*BAD.items(), *enumerate(WITH_BAD_PARTS)):
        (folder / f"5-{name}.eml").write_bytes(raw)
    return folder


def run(site, *arguments):
    """Its output, and the steps whose bad messages it named."""
    command = [
        sys.executable,
        "-m",
        "tests.filter.faults.planted",
        *map(str, arguments),
        "--config",
        site.file,
    ]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0 and "Traceback" not in done.stderr, done.stderr
    return done.stdout, set(re.findall(r"5-([a-z]+)\.eml", done.stderr))


def test_train_and_forget(site, folder):
    output, named = run(site, "train", "--ham", folder)
    assert (f"Learned {GOOD} new" in output, named) == (True, set(STEPS))
    output, named = run(site, "forget", folder)
    assert (f"Forgot {GOOD} of" in output, named) == (True, set(STEPS) - {"tokens"})
    assert site.counts() == (0, 0, {})


def test_retrain_does_not_try_them_again(site, folder, tmp_path):
    (junk := tmp_path / "Maildir/.Junk/cur").mkdir(parents=True)
    (tmp_path / "Maildir/cur").mkdir()
    for step in STEPS:
        (junk / f"5-{step}.eml:2,S").write_bytes(b"X-Mailguard: ham; id=1\r\n" + BAD[step])
    (junk / "6:2,S").write_bytes(b"X-Mailguard: ham; id=2\r\n" + sample("spam", 1))
    for source, learned in (
        ({"path": str(folder), "label": "ham"}, GOOD),
        ({"maildir": str(tmp_path / "Maildir"), "teaches": "site"}, 1),
    ):
        site.configure(sources=[source])
        output, named = run(site, "retrain")
        assert (f"Learned {learned} new" in output, named) == (True, set(STEPS))
        assert run(site, "retrain")[1] == set()


@pytest.mark.parametrize("command", ["check", "explain"])
def test_every_message_is_judged(site, folder, command):
    output, named = run(site.trained(), command, folder, "--json", "--network")
    verdicts = {Path(row["source"]).stem: row["verdict"] for row in map(json.loads, output.splitlines())}
    assert (len(verdicts), verdicts["99999"]) == (GOOD + len(BAD), "ham")
    assert named == {"parsing", "passages", "tokens"}
    assert {verdicts[f"5-{step}"] for step in named} == {"unsure"}


def test_rules_test(site, folder):
    output, named = run(site, "rules", "test", folder)
    assert "99999.eml" in output and output.count("unread") > len(READERS)
    assert named == {"parsing", "passages", "tokens"}


def test_tokens(site, folder):
    output, named = run(site, "tokens", folder)
    assert output.split().count("from:sender") >= GOOD - 1
    assert named == set(STEPS) - {"reports"}


def test_verify(site, folder):
    assert run(site, "verify", folder / "5-parsing.eml", "--client", "192.0.2.1")[0].startswith("spf=none ")


def test_evaluate(site, folder, tmp_path):
    spam = write_samples(tmp_path / "spam", "spam", range(3))
    _, named = run(
        site, "evaluate", "--ham", folder, "--spam", spam, "--scores", scores := tmp_path / "scores"
    )
    assert named == set(STEPS) - {"reports"}
    assert len(scores.read_text().splitlines()) == GOOD + 1 + 3


def test_adopt(site, tmp_path):
    fill(maildir := tmp_path / "vmail/example.test/ann/Maildir", range(30))
    for step in STEPS:
        put(maildir, "", BAD[step], 0)
        next(maildir.glob(f"cur/*P{hash(BAD[step]) % 10**9}.*")).rename(maildir / f"cur/5-{step}.eml:2,S")
    output, named = run(site, "adopt", tmp_path / "vmail")
    assert re.search(r"Learned [45]\d new", output) and named == set(STEPS)


def test_a_report_a_lesson_the_console_the_digest_and_a_release(tmp_path):
    spamd = free_port()
    settings = {
        "rules": [{"name": "held", "header": {"X-Hold": "yes"}, "action": "quarantine"}],
        "learning": {"report_spam": "abuse@example.test"},
        "server": {
            "local_domains": ["example.test"],
            "maildir": str(tmp_path / "Maildir"),
            "spamd": f"127.0.0.1:{spamd}",
            "spamd_allow_tell": True,
        },
    }
    daemon = WebDaemon(tmp_path, config=settings)
    daemon.command[2] = "tests.filter.faults.planted"
    with daemon:
        cookie, csrf = daemon.sign_in()
        for name, raw in (*BAD.items(), ("winmail.dat", WITH_BAD_PARTS[-1])):
            raw = re.sub(rb"\r?\n", b"\r\n", raw)
            mail_id = daemon.take(b"X-Hold: yes\r\n" + raw)
            for page in (f"/messages/{mail_id}", "/quarantine", "/history"):
                assert daemon.request(page, Cookie=cookie).status == 200, (name, page)
            assert daemon.submit("/test", cookie, csrf=csrf, text=raw).status == 200, name
            is_read = name == "winmail.dat"
            assert daemon.api("/learn?label=spam", "POST", raw).status == (200 if is_read else 400), name
            told = ask(spamd, request("TELL", raw, "Message-class: ham\r\nSet: local\r\n"))
            assert told.startswith(b"SPAMD/1.1 0 " if is_read else b"SPAMD/1.5 65 "), name
        assert daemon.run("users", "digest").stdout == b"Digests sent: 1.\n"
        assert b"6 messages" in daemon.delivered()[0]
        for held in daemon.api("/quarantine").json:
            assert daemon.api(f"/quarantine/{held['id']}/release", "POST").status == 200, held["subject"]
        assert len(daemon.delivered()) == 1 + 6

        received = (
            b"Received: from a (a [192.0.2.1])\r\n\t(Authenticated sender: %b)\r\n\tby mx with ESMTPSA\r\n"
        )
        report = received % READER.encode() + cover([BAD["passages"], sample("spam", 1)]) + b"\r\n"
        send(daemon.port, report, sender=READER, recipients=["abuse@example.test"])
        wait_until(lambda: "report of spam" in daemon.log, lambda: daemon.log)
        assert ": 1 new, " in daemon.log and "skipped the report id=" in daemon.log

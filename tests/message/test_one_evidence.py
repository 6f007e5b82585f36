"""Judging, teaching and measuring take the same evidence from real mail, with the overview's check added."""

import json
import re
import subprocess
import sys

import pytest

from mailguard.message.checks import signal
from mailguard.message.parsed import ParsedMessage
from mailguard.records.history.database import open_history
from mailguard.services.lessons import teach
from mailguard.store.lessons import layer_of
from tests.support.actors import admin
from tests.support.command import json_lines, mailguard
from tests.support.daemon import Daemon
from tests.support.example_check import copy_with_example_check
from tests.support.milter import MilterClient
from tests.support.network import free_port, wait_until
from tests.support.shared import read_index
from tests.support.sink import Sink
from tests.support.site import Site
from tests.support.smtp import send

pytestmark = pytest.mark.slow

EVALUATE = """
import json, pathlib, sys
from mailguard.cli.evaluation.stream import labelled_mail
from mailguard.config import load_config
from mailguard.learning.mailboxes import Message
mail = [(True, Message(name, pathlib.Path(name).read_bytes())) for name in sys.argv[2:]]
read = labelled_mail(mail, load_config(pathlib.Path(sys.argv[1])))
print(json.dumps([[own.bag.keys.tolist(), [result.check for result in own.results]] for own in read]))
"""


def shouts(raw):
    return ParsedMessage(raw).named.get(b"subject", b"").isupper()


def saved(folder, raws):
    """As a Maildir."""
    for part in ("cur", "new", "tmp"):
        (folder / part).mkdir(parents=True)
    files = [folder / f"cur/{number:03}:2,S" for number in range(len(raws))]
    for file, raw in zip(files, raws, strict=True):
        file.write_bytes(raw)
    return files


def report_of(raws):
    parts = [b"--cover\r\nContent-Type: message/rfc822\r\n\r\n%b\r\n" % raw for raw in raws]
    head = b'To: spam@example.test\r\nContent-Type: multipart/mixed; boundary="cover"\r\n\r\n'
    return b"".join((head, *parts, b"--cover--\r\n"))


@pytest.fixture(scope="module")
def mail(corpus):
    some = [path.read_bytes() for _, path in read_index(corpus("spamassassin"))[::6]]
    raws = [re.sub(rb"\r?\n", b"\r\n", raw.rstrip() + b"\n") for raw in some]
    loud, quiet = [raw for raw in raws if shouts(raw)], [raw for raw in raws if not shouts(raw)]
    assert len(loud) >= 3
    return loud[:5] + quiet[::40]


def of_content(checks):
    """The first lessons make the same mail a campaign, which is no evidence of the message's own."""
    return [name for name in checks if name != "campaign"]


def test_all_ways_agree(mail, tmp_path, monkeypatch):
    copy_with_example_check(tmp_path)
    monkeypatch.chdir(tmp_path)
    files = saved(tmp_path / "files", mail)
    found = [["shouting"] * shouts(raw) + ["signal"] * len(signal.check(ParsedMessage(raw))) for raw in mail]
    config = {
        "learning": {"self_start": False, "report_spam": "spam@example.test"},
        "store": {"agreement": False},
        "rules": [{"name": "hold", "recipient": "held@example.test", "action": "quarantine"}],
        "sources": [{"maildir": str(tmp_path / "users/{user}")}],
    }
    site, milter = Site(tmp_path / "site", **config), free_port()
    settings = "--config", site.file

    def words_of(way):
        return {key: counts[:4] for key, counts in site.counts(layer_of(f"{way}@example.test"))[2].items()}

    mailguard("train", *settings, "--user", "train@example.test", "--spam", tmp_path / "files")
    trained = words_of("train")

    spelled = mailguard("tokens", *settings, tmp_path / "files").stdout.splitlines()
    assert spelled.count(b"shouting:subject") == sum(map(shouts, mail))
    assert len(set(spelled)) == len(trained)

    explained = json_lines("explain", *settings, "--user", "ann@example.test", tmp_path / "files")
    assert [of_content(check["check"] for check in answer["checks"]) for answer in explained] == found

    measured = json.loads(subprocess.check_output([sys.executable, "-c", EVALUATE, site.file, *files]))
    assert [results for _, results in measured] == found
    assert {key for keys, _ in measured for key in keys} == set(trained)

    options = {"config": config, "state_dir": site.state}
    with (
        Sink() as sink,
        Daemon(tmp_path, f"--milter=127.0.0.1:{milter}", relay=sink.port, **options) as daemon,
    ):
        for raw in mail:
            assert send(daemon.port, raw).startswith("250")
        delivered = [message.data for message in sink.messages]
        assert not any(b"shouting=found" in copy for copy in delivered)
        passed = [re.search(rb"X-Mailguard: .*id=(\w+)", copy)[1].decode() for copy in delivered]
        replies = [send(daemon.port, raw, recipients=["held@example.test"]) for raw in mail]
        held = [re.search(r"Quarantined \(id (\w+)", reply)[1] for reply in replies]
        with MilterClient(milter) as client:
            client.send(report_of(mail), recipients=["spam@example.test"], login="report@example.test")
        daemon.wait_for_log("report of spam by")
        with open_history(site.config) as history:
            wait_until(lambda: history.text(held[-1])[1])
            assert [
                of_content(check.check for check in history.entry(name).checks) for name in passed
            ] == found
        # Before the release, which would overrule those that lie in Junk as the starter marked them.
        saved(tmp_path / "users/move@example.test/.Junk", delivered)
        mailguard("retrain", *settings)
        mailguard("quarantine", "release", *held, *settings, "--relay", f"127.0.0.1:{sink.port}")

    teach(admin(site.config), passed, "spam", "history@example.test")
    for way in ("history", "move", "report"):
        assert words_of(way) == trained, way
    # A release teaches the site, as ham.
    assert set(site.counts()[2]) == set(trained)

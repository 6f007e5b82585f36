import contextlib
import os
import re
import sqlite3
import threading
import time
import tracemalloc

import pytest

from mailguard.config.people import PeopleSettings
from mailguard.core.backlog import Backlog
from mailguard.core.clock import Horizon
from mailguard.core.envelope import Envelope
from mailguard.core.verdict import Outcome
from mailguard.filter.checks.check import Mail
from mailguard.records.history.database import Query, open_history
from mailguard.records.history.entry import Excerpt, pack_weights
from mailguard.records.history.reasons import Reasons
from mailguard.records.history.recording import HistoryRecord, rows_for
from mailguard.records.history.retention import expire_history
from mailguard.records.history.trends import trends
from tests.support.command import json_lines, mailguard
from tests.support.daemon import Daemon
from tests.support.http import WebDaemon
from tests.support.mail import GTUBE, message, sample
from tests.support.network import wait_until
from tests.support.site import Site
from tests.support.smtp import Client, send


@pytest.fixture
def site(tmp_path):
    return Site(tmp_path / "site").trained()


def ids_in(site):
    with open_history(site.config) as history:
        return {entry.id for entry in history.search(Query(limit=10_000))}


def test_verdict_is_kept_under_its_headers_id_and_teaches_as_the_message_would(site, tmp_path):
    raw = sample("spam", 500).replace(b"Subject: ", b"Subject: =?utf-8?q?Gr=C3=BC=C3=9Fe=00=1B?= ")
    daemon = Daemon(tmp_path, state_dir=site.state, config={"server": {"hostname": "mx1"}})
    # The second message is still waiting to be written when the daemon is stopped.
    with daemon, Client(daemon.port) as client:
        assert client.send(message()).startswith("250") and client.send(raw).startswith("250")
    delivered, state = daemon.delivered()[1], ("--state-dir", site.state)
    mail_id = re.search(rb"; id=(\w+)", delivered)[1].decode()
    [entry] = json_lines("history", "grüße", "READER@", *state)
    assert entry["subject"].startswith("Grüße\\x1b ") and entry["reply"].startswith("250 2.0.0 Saved")
    wanted = {
        "id": mail_id,
        "host": "mx1",
        "sender": "sender@example.org",
        "verdict": "spam",
        "action": "deliver",
    }
    assert wanted.items() < entry.items() and entry["score"] == site.judge(raw).score
    assert (site.state / "history.sqlite").stat().st_mode & 0o077 == 0

    clues = json_lines("history", "--id", mail_id, *state)[0]["clues"]
    explained = {
        one["word"]: one["weight"]
        for one in json_lines("explain", "-", "--top", 0, *state, stdin=raw)[0]["clues"]
    }
    assert len(clues) == 15 and all(one["weight"] == pytest.approx(explained[one["word"]]) for one in clues)

    assert b"Learned 1 new" in mailguard("train", "--id", mail_id, "--as", "ham", *state).stdout
    twin = Site(tmp_path / "twin").trained()
    twin.teach(("ham", raw))
    assert site.counts() == twin.counts()
    assert site.teach(("ham", delivered)).known == 1
    assert (
        b"and 1 and 0 for ann@"
        in mailguard("train", "--id", mail_id, "--as", "spam", "--user", "ann@x.test", *state).stdout
    )
    assert (
        b"no message with the id"
        in mailguard("train", "--id", "x", "--as", "ham", *state, succeed=False).stderr
    )
    assert b"go together" in mailguard("train", "--id", mail_id, *state, succeed=False).stderr


def test_ordinary_spaces_of_other_scripts_are_not_shown_as_escapes(site):
    site.record(message(subject="会議\u3000議事録\xa0?\n\tsuite"))
    with open_history(site.config) as history:
        assert [entry.subject for entry in history.search(Query("議事録"))] == ["会議 議事録 ? suite"]


def test_turned_off_it_keeps_nothing(tmp_path):
    with Daemon(tmp_path, config={"history": {"enabled": False}}) as daemon:
        assert send(daemon.port, message()).startswith("250")
    assert not list(daemon.state_dir.glob("history*"))


def test_mail_flows_whatever_happens_to_the_database(tmp_path):
    with WebDaemon(tmp_path) as web:
        file = web.state_dir / "history.sqlite"
        web.take(message())
        with contextlib.closing(sqlite3.connect(file)) as other:
            other.execute("BEGIN IMMEDIATE")
            assert send(web.port, message(subject="Locked")).startswith("250")
            assert web.api("/verdicts?q=locked").json == []
        wait_until(lambda: web.api("/verdicts?q=locked").json)
        file.unlink()
        web.take(message())
        file.write_bytes(b"not a database" * 1000)
        web.take(message())
        assert "starting a new history" in web.log
        file.unlink()
        file.mkdir()
        assert send(web.port, message()).startswith("250")
        wait_until(lambda: 'lost_total{record="history"} 1' in web.request("/metrics").text)
        file.rmdir()
        web.take(message())
        assert len(web.delivered()) == 6


def test_mail_flows_when_the_history_cannot_grow(tmp_path):
    with Daemon(tmp_path, wrapper=("prlimit", "--fsize=40000")) as daemon:
        assert send(daemon.port, message()).startswith("250")
        daemon.wait_for_log("the history is losing entries")
        assert send(daemon.port, message()).startswith("250")


def test_backlog_drops_what_does_not_fit_and_writes_the_rest_on_closing():
    written, lost, busy, go_on = [], [], threading.Event(), threading.Event()
    backlog = Backlog("it", lambda batch: (busy.set(), go_on.wait(30), written.extend(batch)), lost.append, 3)
    backlog.add(0, 1)
    assert busy.wait(30)
    for item in range(1, 6):
        backlog.add(item, 1)
    go_on.set()
    backlog.close(30)
    assert (written, sum(lost)) == ([0, 1, 2, 3], 2)


@pytest.mark.parametrize(("recipients", "letters"), [(1, 20), (1, 2000), (100, 20), (100, 1900)])
def test_a_waiting_record_is_counted_at_about_the_memory_that_it_holds(recipients, letters):
    def text():
        return os.urandom(letters // 2).hex()

    people = PeopleSettings()
    tracemalloc.start()
    try:
        record = HistoryRecord(
            Envelope(sender=text(), recipients=[text() for _ in range(recipients)]),
            None,
            Outcome("delivered", text()),
            [Outcome("delivered", text()) for _ in range(recipients)],
            excerpt=Excerpt(mentions=text(), authors=(text(),)),
        )
        rows = rows_for(record, "mx", people)
        del record
        held = tracemalloc.get_traced_memory()[0]
    finally:
        tracemalloc.stop()
    assert held * 0.8 < rows.memory_bytes < held * 4


def test_age_and_size_are_limited(site, monkeypatch):
    long_ago = time.time() - 14.1 * 86400
    with monkeypatch.context() as patch:
        patch.setattr(time, "time", lambda: long_ago)
        site.record(message())
    young = site.record(*(sample("ham", n) for n in range(1500)))
    expire_history(site.config, horizon := Horizon(time.time() - 14 * 86400))
    assert ids_in(site) == set(young)
    expire_history(site.configure(history={"max_bytes": 1_000_000}).config, horizon)
    assert young[-1] in ids_in(site) and young[0] not in ids_in(site)
    assert 600_000 < (site.state / "history.sqlite").stat().st_size < 1_300_000


def test_forgetting_a_person_erases_their_history_and_held_mail(tmp_path):
    config = {"filter": {"quarantine_above": 0.9}, "people": {"aliases": {"a@x.test": "ann@x.test"}}}
    with WebDaemon(tmp_path, config=config) as web:
        web.take(message(f"zebrafish {GTUBE}"), recipients=["A+tag@x.test"])
        web.take(message("zebrafish"), sender="ann@x.test")
        shared = web.take(message(GTUBE), recipients=["ann@x.test", "bob@x.test"])
        other = web.take(message(), recipients=["joann@x.test"])
        web.run("forget", "--user", "ann@x.test", "--all")
        assert [entry["id"] for entry in web.api("/verdicts").json] == [other]
        assert [(one["id"], one["recipients"]) for one in web.api("/quarantine").json] == [
            (shared, ["bob@x.test"])
        ]
        assert "not in the history" in web.request(f"/messages/{shared}", Cookie=web.sign_in()[0]).text
    assert not any(b"zebrafish" in path.read_bytes() for path in web.state_dir.rglob("*") if path.is_file())


def test_coloured_words_spell_the_text_and_carry_its_weight(site):
    result = site.engine.judge(Mail(Envelope(), "\r\nWINNER casino, Agenda straße!".encode()))
    passages = result.passages
    [body] = [
        one for one in Reasons(passages, pack_weights(result.evidence)).stretches() if one.place == "body"
    ]
    assert "".join(piece.word for piece in body.pieces) == "WINNER casino, Agenda straße!"
    of_words = [clue.weight for clue in result.evidence.clues() if not clue.word.endswith(":")]
    assert sum(piece.weight for piece in body.pieces) == pytest.approx(sum(of_words), abs=1e-5)
    assert Reasons([(b"body", b"other words")], pack_weights(result.evidence)).clues(5) == []


def test_corrections_count_lessons_against_a_verdict_wherever_they_were_taught(site):
    wrong, right = sample("spam", 600), sample("spam", 601)
    site.record(wrong, right, sample("ham", 602))
    site.teach(("ham", wrong), ("spam", right))
    with open_history(site.config) as history:
        found = trends(site.config, history, 2)
    assert {name: sum(days) for name, days in found.corrections.items()} == {"ham": 1, "spam": 0}
    assert [sum(found.volume["spam"]), found.scores["spam"][-1], found.lessons["spam"][-1]] == [2, 2, 41]

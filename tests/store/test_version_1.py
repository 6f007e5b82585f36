"""version-1.tar.xz is a state directory as the first release wrote it. Never remake it."""

import sqlite3
import tarfile
from pathlib import Path

import pytest

from mailguard.learning.training.backup import verify
from mailguard.records.quarantine.envelope import DamagedError
from mailguard.services.release import release
from mailguard.store import store as store_module
from mailguard.store.db.database import StoreError, statements
from mailguard.store.schema import MIGRATIONS
from mailguard.store.store import open_store
from tests.support.actors import admin
from tests.support.command import json_lines, mailguard
from tests.support.sink import Sink
from tests.support.site import Site


@pytest.fixture
def site(tmp_path):
    site = Site(tmp_path)
    with tarfile.open(Path(__file__).with_name("version-1.tar.xz")) as tar:
        tar.extraction_filter = getattr(tarfile, "data_filter", None)
        tar.extractall(site.state)
    return site


def test_the_store_opens_whole(site):
    [stats] = json_lines("stats", "--config", site.file)
    assert (stats["spam"], stats["ham"], stats["users"], stats["categories"]) == (30, 31, 1, {"news": 1})
    assert b"its 63 lessons" in mailguard("store", "verify", "--config", site.file).stdout
    unseen = (site.state / "unseen.eml").read_bytes()
    assert site.judge(unseen).verdict == "spam"
    assert site.judge(b"In-Reply-To: <sent@example.test>\r\n" + unseen).rule == "reply"


def test_its_words_and_messages_are_still_recognised(site):
    [found] = json_lines("words", "--config", site.file, "from:sender", "Casino", "of the")
    counts = {word["word"]: (word["spam"], word["ham"]) for word in found["words"]}
    assert counts["from:sender"] == (30, 31)
    assert counts["casino"][0] > 20
    assert sum(counts["of the"]) > 0
    assert site.forget((site.state / "lesson.eml").read_bytes()) == 1
    assert site.counts()[:2] == (29, 31)


def test_the_export_imports(site, tmp_path):
    other = Site(tmp_path / "other")
    mailguard("import", "--config", other.file, site.state / "export.jsonl")
    assert other.counts() == site.counts()


def test_the_history_and_the_quarantine_open(site):
    spam, ham = json_lines("history", "--config", site.file)
    assert (spam["status"], ham["subject"]) == ("quarantined", "lunch release report")
    [held] = json_lines("quarantine", "list", "--config", site.file)
    assert (held["id"], held["recipients"]) == (spam["id"], ["other@example.test"])
    assert (
        b"Learned 1 new" in mailguard("train", "--config", site.file, "--id", ham["id"], "--as", "ham").stdout
    )


def test_its_held_mail_is_released_whole_even_after_a_failure(site):
    [file] = (site.state / "quarantine").glob("[0-9a-f]*")
    raw = file.read_bytes().partition(b"\n")[2]
    with Sink() as sink:
        release = (
            "quarantine",
            "release",
            file.name,
            "--config",
            site.file,
            "--relay",
            f"127.0.0.1:{sink.port}",
        )
        sink.script = {".": b"451 4.3.0 Later"}
        assert b"still held" in mailguard(*release, succeed=False).stderr
        sink.script = {}
        mailguard(*release)
    assert [copy.data.endswith(raw) for copy in sink.messages] == [True] and not file.exists()


def test_its_held_mail_is_not_released_if_cut_short(site):
    [file] = (site.state / "quarantine").glob("[0-9a-f]*")
    whole = file.read_bytes()
    for length in (len(whole) - 5, whole.index(b"\n") + 1):
        file.write_bytes(whole[:length])
        with pytest.raises(DamagedError, match="cut short"):
            release(admin(site.config), file.name)


def test_a_later_release_migrates_it(site, monkeypatch):
    step = statements("ALTER TABLE lessons ADD COLUMN weight INTEGER; UPDATE lessons SET weight = 1")
    monkeypatch.setattr(store_module, "MIGRATIONS", [*MIGRATIONS, step])
    for _ in range(2):
        with open_store(site.config) as store:
            assert store.database.schema_version() == len(MIGRATIONS) + 1
            assert store.database.query("SELECT sum(weight) FROM lessons") == [(verify(store),)]


def test_a_migration_that_fails_changes_nothing(site, monkeypatch):
    before = site.counts()
    with monkeypatch.context() as patch:
        patch.setattr(store_module, "MIGRATIONS", [*MIGRATIONS, statements("DELETE FROM lessons; NONSENSE")])
        with pytest.raises(StoreError), open_store(site.config):
            pass
    assert site.counts() == before


@pytest.mark.parametrize("command", [["stats"], ["check", "-"], ["train", "--ham", "-"], ["retrain"]])
def test_a_newer_store_is_refused_untouched(site, command):
    file = site.state / "store.sqlite"
    database = sqlite3.connect(file)
    database.execute("PRAGMA user_version = 999")
    database.close()
    before = file.read_bytes()
    done = mailguard(*command, "--config", site.file, stdin=b"Subject: Hello\n\nHello\n", succeed=False)
    assert b"newer mailguard" in done.stderr
    assert file.read_bytes() == before

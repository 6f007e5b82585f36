import sqlite3

import pytest

from mailguard.learning.training.expiry import fair_share
from mailguard.learning.training.trainer import open_trainer
from mailguard.store.sent import SentMessage
from mailguard.store.store import open_store
from tests.support.command import json_lines, mailguard
from tests.support.mail import message, sample
from tests.support.stores import only_sqlite

USER = "reader@example.test"


@pytest.fixture
def site(tmp_path, new_site):
    site = new_site(tmp_path / "site").trained()
    site.teach(("ham", sample("spam", 50)), user=USER)
    site.teach(("ham", sample("ham", 50)), category="news")
    with open_trainer(site.config) as trainer:
        trainer.note_sent([SentMessage(b"sent@example.test", USER)])
    return site


def run(site, *arguments, **options):
    return mailguard(*arguments, "--config", site.file, **options)


def everything(site):
    layers = ["", f"user:{USER}", "category:news", "sent"]
    return [site.counts(layer) for layer in layers], site.scores(), site.scores(USER)


def age(site, seconds):
    with open_store(site.config) as store, store.changing():
        store.database.query("UPDATE lessons SET taught_at = taught_at - ?", [seconds])


@pytest.mark.parametrize(
    ("sizes", "room", "cap"),
    [([1, 10, 100], 200, 100), ([1, 10, 100], 50, 39), ([1, 10, 100], 11, 5), ([], 5, 0)],
)
def test_the_largest_give_way_first(sizes, room, cap):
    assert fair_share(sizes, room) == cap


def test_the_oldest_lessons_of_the_larger_class_expire(tmp_path, new_site):
    site = new_site(tmp_path, store={"max_lessons": 100}).trained(30)
    age(site, 1000)
    site.teach(*[("spam", sample("spam", n)) for n in range(30, 100)])
    site.refit()
    assert site.counts()[:2] == (70, 30)
    assert site.forget(*[sample("spam", n) for n in range(30)]) == 0


def test_rare_old_words_expire_and_forget_still_works(tmp_path, new_site):
    def rarities(age):
        return [message(" ".join(f"{age}{n}x{word}" for word in range(40))) for n in range(10)]

    site = new_site(tmp_path, store={"max_words": 2000})
    site.teach(*[("ham", raw) for raw in rarities("old")])
    age(site, 1000)
    site.trained()
    age(site, 1000)
    site.teach(*[("ham", raw) for raw in rarities("new")])
    assert len(site.counts()[2]) > 2000
    site.refit()
    assert len(site.counts()[2]) == 1800
    [found] = json_lines("words", "--config", site.file, "old1x1", "new1x1", "from:sender")
    assert [word["ham"] for word in found["words"]] == [0, 1, 60]
    assert site.judge(sample("spam", 99)).verdict == "spam"
    samples = [sample(label, n) for label in ("spam", "ham") for n in range(40)]
    for raw in rarities("old")[:3]:
        assert site.forget(raw) == 1
    assert min(min(counts[:4]) for counts in site.counts()[2].values()) == 0
    assert site.forget(*rarities("old"), *rarities("new"), *samples) == 97
    assert site.counts() == (0, 0, {})


def test_sent_message_ids_expire(site):
    site.refit()
    assert site.counts("sent")[1] == 1
    age(site, 91 * 86400)
    site.refit()
    assert site.counts("sent")[1] == 0


def test_backup_and_restore_keep_everything(site, tmp_path):
    before = everything(site)
    run(site, "backup", tmp_path / "copy")
    site.teach(("spam", sample("ham", 7)))
    assert b"--replace" in run(site, "restore", tmp_path / "copy", succeed=False).stderr
    assert everything(site) != before
    run(site, "restore", "--replace", tmp_path / "copy")
    assert everything(site) == before
    assert sorted(path.name for path in tmp_path.iterdir()) == ["copy", "site"]


@only_sqlite
def test_restore_replaces_a_damaged_store(site, tmp_path):
    before = everything(site)
    run(site, "backup", tmp_path / "copy")
    (site.state / "store.sqlite").write_bytes(b"rubbish" * 1000)
    run(site, "restore", tmp_path / "copy")
    assert everything(site) == before
    assert list(site.state.glob("store.sqlite.damaged-*"))


@pytest.mark.parametrize("damage", ["empty", "text", "cut short", "lesson lost"])
@only_sqlite
def test_a_bad_backup_is_refused(site, tmp_path, damage):
    before = everything(site)
    run(site, "backup", copy := tmp_path / "copy")
    if damage == "lesson lost":
        with sqlite3.connect(copy) as database:
            database.execute("DELETE FROM lessons WHERE id = 5")
    else:
        copy.write_bytes(
            {"empty": b"", "text": b"hello" * 99, "cut short": copy.read_bytes()[:99999]}[damage]
        )
    assert (
        f"{copy}: not a usable backup".encode()
        in run(site, "restore", "--replace", copy, succeed=False).stderr
    )
    assert everything(site) == before


@pytest.mark.parametrize("command", ["backup", "export"])
@only_sqlite
def test_the_live_store_is_no_place_for_a_copy(site, command):
    before = site.counts()
    run(site, command, site.state / "store.sqlite", succeed=False)
    assert site.counts() == before


@pytest.mark.parametrize("saved_on_windows", [False, True])
def test_export_and_import_keep_everything(site, tmp_path, saved_on_windows, new_site):
    text = run(site, "export").stdout
    if saved_on_windows:
        text = b"\xef\xbb\xbf" + text.replace(b"\n", b"\r\n") + b"\r\n"
    other = new_site(tmp_path / "other")
    run(other, "import", "-", stdin=text)
    assert everything(other) == everything(site)
    assert run(other, "words").stdout == run(site, "words").stdout
    assert b"Imported 0 lessons, already knew 83" in run(other, "import", "-", stdin=text).stdout


def test_import_merges_with_what_is_there(site, tmp_path, new_site):
    other = new_site(tmp_path / "other").trained(45)
    run(other, "import", "-", stdin=run(site, "export").stdout)
    assert other.counts()[:2] == (45, 46)


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda lines: lines[:20], b"cut short"),
        (lambda lines: lines[:5] + lines[6:], b"expected 83 lessons, not 82"),
        (lambda lines: [*lines[:5], lines[5].replace(b'"label":"', b'"label":"x'), *lines[6:]], b"line 6"),
        (lambda lines: [lines[0].replace(b"2", b"99"), *lines[1:]], b"newer mailguard"),
        (lambda lines: [b"word 1 2"], b"not an export"),
    ],
)
def test_a_bad_export_imports_nothing(site, tmp_path, spoil, cause, new_site):
    text = b"\n".join(spoil(run(site, "export").stdout.splitlines()))
    other = new_site(tmp_path / "other")
    assert cause in run(other, "import", "-", stdin=text, succeed=False).stderr
    assert other.counts() == (0, 0, {})


def test_erasing_a_person_leaves_no_trace(site):
    site_before = site.counts()
    with open_store(site.config):  # As the daemon has, so that closing does not tidy the log away.
        run(site, "forget", "--user", "Reader+x@Example.test", "--all")
        for file in site.state.rglob("*"):
            assert not file.is_file() or f"user:{USER}".encode() not in file.read_bytes(), file
    assert site.counts(f"user:{USER}") == site.counts("sent") == (0, 0, {})
    assert site.counts() == site_before
    assert site.scores(USER) == site.scores()

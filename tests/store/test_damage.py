import contextlib
import errno
import os
import shutil
import sqlite3
import threading

import pytest

from mailguard.core.statedir import remove_leftovers
from mailguard.store import publish
from mailguard.store.db.database import StoreError
from mailguard.store.follower import catch_up, follow_store
from mailguard.store.store import open_store
from mailguard.store.table_files import SEAL_NS
from tests.support.command import mailguard
from tests.support.mail import message, sample
from tests.support.network import wait_until
from tests.support.site import Site

as_root = pytest.mark.skipif(os.geteuid() != 0, reason="needs root")


@pytest.fixture
def site(tmp_path):
    return Site(tmp_path).trained()


def table_of(site):
    [table] = site.state.glob("snapshot/*.words")
    return table


def flip_last_byte(path):
    with path.open("r+b") as file:
        file.seek(-1, os.SEEK_END)
        file.write(b"\x55")


def run(site, *arguments, **options):
    return mailguard(*arguments, "--config", site.file, **options)


@pytest.mark.parametrize("damage", [flip_last_byte, lambda path: os.truncate(path, 0)])
def test_a_table_changed_while_mapped_is_not_believed_and_is_mended(site, damage):
    before = site.scores()
    damage(table_of(site))
    assert site.judge(sample("spam", 999)).rule == "scoring-error"
    assert site.configure().judge(sample("spam", 999)).rule == "scoring-error"
    catch_up(site.config)
    assert site.scores() == before


def test_silent_damage_to_a_table_is_found_by_the_daemon(site):
    before, table, stop = site.scores(), table_of(site), threading.Event()
    flip_last_byte(table)
    os.utime(table, ns=(SEAL_NS, SEAL_NS))
    threading.Thread(target=follow_store, args=(site.config, stop)).start()
    try:
        wait_until(lambda: not table.exists())
    finally:
        stop.set()
    assert site.scores() == before


def test_a_copied_snapshot_still_scores(site):
    before = site.scores()
    table_of(site).touch()
    assert site.configure().scores() == before


def test_a_changed_number_in_the_manifest_is_not_believed(site):
    before, manifest = site.scores(), site.state / "snapshot/manifest.json"
    manifest.write_text(manifest.read_text().replace("[40,40,", "[40,90,"))
    assert site.configure().judge(sample("ham", 999)).rule == "scoring-error"
    catch_up(site.config)
    assert site.scores() == before


@pytest.mark.parametrize(
    "change",
    [
        "words SET counts = randomblob(length(counts))",
        "words SET keys = randomblob(length(keys))",
        "layers SET ham = ham + 64",
    ],
)
def test_damaged_counts_are_not_published(site, change):
    with contextlib.closing(sqlite3.connect(site.state / "store.sqlite")) as database:
        database.executescript(f"UPDATE {change}")
    shutil.rmtree(site.state / "snapshot")
    with pytest.raises(StoreError, match="damaged"):
        catch_up(site.config)
    assert not list(site.state.glob("snapshot/*.words"))


def test_a_damaged_lesson_is_not_fitted(site):
    before = site.scores()
    with contextlib.closing(sqlite3.connect(site.state / "store.sqlite")) as database:
        database.executescript("UPDATE lesson_words SET keys = randomblob(length(keys)) WHERE id = 7")
    with pytest.raises(StoreError, match="lesson 7 is damaged"):
        site.trained(80)
    assert site.scores() == before


@pytest.mark.parametrize("emptied", [False, True])
def test_a_lost_store_takes_neither_the_snapshot_nor_the_backup_with_it(site, tmp_path, emptied):
    before, backup = site.scores(), tmp_path / "backup"
    run(site, "backup", backup)
    (site.state / "store.sqlite").unlink()
    if emptied:
        # As a restore leaves it until it commits.
        with open_store(site.config, create=True):
            catch_up(site.config)
    refusal = run(site, "train", "--spam", "-", stdin=message(), succeed=False)
    assert b"mailguard restore" in refusal.stderr
    run(site, "backup", backup, succeed=False)
    assert site.configure().scores() == before
    assert b"Restored 80 lessons" in run(site, "restore", backup).stdout
    assert not list(site.state.glob(".*"))


def test_deleting_the_snapshot_too_starts_afresh(site):
    (site.state / "store.sqlite").unlink()
    shutil.rmtree(site.state / "snapshot")
    assert site.teach(("spam", message())).new == 1


def test_lessons_that_miss_the_snapshot_are_reported_as_saved(site, monkeypatch, caplog):
    def no_room(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    before, table = site.scores(), table_of(site)
    with monkeypatch.context() as patch:
        patch.setattr(publish, "write_manifest", no_room)
        assert site.teach(("ham", sample("spam", 900))).new == 1
    assert "is saved" in caplog.text and "No space" in caplog.text
    assert (table_of(site), site.scores()) == (table, before)
    catch_up(site.config)
    assert site.scores() != before


def test_old_drafts_are_removed_and_nothing_else(site):
    old, young = site.state / ".restore.0a.tmp.sqlite-wal", site.state / ".daemon.json.0b.tmp"
    old.touch()
    for path in site.state.iterdir():
        os.utime(path, (0, 0))
    young.touch()
    before = set(site.state.iterdir())
    remove_leftovers(site.state)
    assert before - set(site.state.iterdir()) == {old}


@as_root
@pytest.mark.parametrize("planted", ["snapshot", "store.lock", "store.sqlite"])
def test_root_follows_no_link_of_the_service(site, tmp_path, planted):
    (roots := tmp_path / "roots").mkdir()
    (roots / "precious.tmp").write_text("kept")
    os.chown(site.state, 65534, 65534)
    (site.state / planted).rename(tmp_path / "moved")
    (site.state / planted).symlink_to(roots if planted == "snapshot" else roots / "precious.tmp")
    refusal = run(site, "train", "--spam", "-", stdin=message(), succeed=False)
    assert f"{site.state / planted}: ".encode() in refusal.stderr and b"symbolic link" in refusal.stderr
    assert {path.name: path.read_text() for path in roots.iterdir()} == {"precious.tmp": "kept"}


@as_root
def test_root_may_link_the_state_directory_itself(site, tmp_path):
    site.state.rename(tmp_path / "elsewhere")
    site.state.symlink_to(tmp_path / "elsewhere")
    assert site.teach(("spam", message())).new == 1

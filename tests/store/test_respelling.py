"""version-1-spellings.tar.xz is a state directory, backup and export of the first release. Never remake it.

It has lessons for addresses that were not canonical. Eva has some under each spelling of her domain:

    message   müller        xn--mller-kva
    100       ham           spam, later
    101       spam
    102       ham           ham
    103       ham
    104                     ham
    105       ham           spam, later but presumed
    106       ham, later    spam
"""

import contextlib
import json
import sqlite3
import tarfile
from pathlib import Path

import pytest

from mailguard.cli.backup.restoring import restore
from mailguard.learning.training.trainer import open_trainer
from mailguard.learning.training.transfer import import_lessons
from mailguard.scoring import blend, corrected
from mailguard.scoring.opinion import opinions_of
from mailguard.store.db.copying import copy_tables, tables_of
from mailguard.store.db.database import bring_up_to_date
from mailguard.store.db.opening import open_database
from mailguard.store.db.sqlite import SqliteDatabase
from mailguard.store.follower import catch_up
from mailguard.store.schema import MIGRATIONS
from mailguard.store.snapshot import read_manifest
from mailguard.store.store import open_store
from tests.support.stores import only_sqlite

EVA = "eva@xn--mller-kva.example"
SETTINGS = {
    "filter": {"min_lessons": 3},
    "store": {"agreement": False},
    "people": {"aliases": {"@old.example": "@new.example"}},
}
OTHERS = ["jo@xn--strae-oqa.example", "rené@example.test", '"ann lee"@example.test', "bob@old.example"]


@pytest.fixture
def site(tmp_path, new_site):
    return new_site(tmp_path / "site", **SETTINGS)


@pytest.fixture
def old(tmp_path):
    with tarfile.open(Path(__file__).with_name("version-1-spellings.tar.xz")) as tar:
        tar.extraction_filter = getattr(tarfile, "data_filter", None)
        tar.extractall(tmp_path / "old")
    return tmp_path / "old"


def in_place(site, old):
    site.state.symlink_to(old)
    if site.url:
        with (
            contextlib.closing(SqliteDatabase(old / "store.sqlite", create=False)) as source,
            contextlib.closing(open_database(site.config, "store", create=True)) as target,
        ):
            bring_up_to_date(target, MIGRATIONS[:1], create=True)
            with source.reading(), target.writing():
                copy_tables(source, target, tables_of(MIGRATIONS[:1]))


def restored(site, old):
    assert restore(site.config, old / "backup.sqlite", replace=False).lessons == 26


def imported(site, old):
    with open_trainer(site.config) as trainer:
        assert import_lessons(trainer, (old / "export.jsonl").read_bytes().splitlines(), "") == (26, 4)


@pytest.fixture(autouse=True)
def _whole_view_alone(monkeypatch):
    """The first release had no other, so this one shows that the counts are as it left them."""

    def judge(_self, layer, bags, _signals):
        return opinions_of(corrected.score(layer, bags), layer, bags)

    monkeypatch.setattr(blend.BlendedJudge, "__call__", judge)


def assert_scores_as_before(site, old):
    for address, score in json.loads((old / "scores.json").read_text()).items():
        assert site.judge((old / "110.eml").read_bytes(), address).score == pytest.approx(score, rel=1e-6)


@pytest.mark.parametrize("upgrade", [in_place, restored, imported])
def test_lessons_come_under_one_spelling(site, old, upgrade):
    upgrade(site, old)
    catch_up(site.config)
    layers = {"", "sent", *(f"user:{name}" for name in [EVA, *OTHERS])}
    assert set(read_manifest(site.state / "snapshot").layers) == layers
    assert site.counts(f"user:{EVA}")[:2] == (2, 5)
    assert_scores_as_before(site, old)
    with open_trainer(site.config) as trainer:
        assert trainer.store.database.schema_version() == len(MIGRATIONS)
        assert set(trainer.store.lessons.teachers("sent")) == {EVA, "bob@old.example"}
        for number, label in {100: "spam", 105: "ham", 106: "ham"}.items():
            digest = trainer.material((old / f"{number}.eml").read_bytes()).digest
            assert trainer.find(f"user:{EVA}", [digest])[digest][1].label == label
        assert trainer.forget_person(EVA) == 7 + 2
        assert trainer.forget_person("bob@new.example") == 2 + 1
    assert site.counts("sent") == site.counts("user:bob@old.example") == (0, 0, {})


@only_sqlite
def test_the_old_snapshot_serves_until_the_store_is_reached(site, old):
    in_place(site, old)
    (old / "store.sqlite").unlink()
    assert_scores_as_before(site, old)
    raw = (old / "105.eml").read_bytes()
    assert site.judge(raw, "eva@müller.example").score == site.judge(raw, EVA).score != site.judge(raw).score


@only_sqlite
def test_a_backup_can_be_restored_over_a_damaged_old_store(site, old):
    in_place(site, old)
    with contextlib.closing(sqlite3.connect(old / "store.sqlite")) as database, database:
        database.execute("UPDATE lesson_words SET checksum = 0")
    with open_store(site.config) as store:
        assert "user:eva@müller.example" in store.lessons.layers()
    assert restore(site.config, old / "backup.sqlite", replace=True).lessons == 26
    assert site.counts(f"user:{EVA}")[:2] == (2, 5)

"""Lessons that older features made."""

import tarfile
from dataclasses import replace
from pathlib import Path

import pytest

from mailguard.learning.following import rereading
from mailguard.learning.following.poll import Poll
from mailguard.learning.training.intake import Material
from mailguard.learning.training.trainer import Teaching, open_trainer
from mailguard.message.features.version import FEATURES
from mailguard.store.lessons import SITE, layer_of
from mailguard.store.store import open_store
from tests.filter.checks.test_reputation import UPSTREAM, mail, rule
from tests.support.command import json_lines, mailguard
from tests.support.mail import sample, write_samples
from tests.support.site import Site

ANN = "ann@example.test"


def teach_stale(site, *lessons, user="", **details):
    with open_trainer(site.config) as trainer:
        old = [
            (label, Material(trainer.material(raw).digest, [(b"body", b"bygone " + raw[-40:])], 1))
            for label, raw in lessons
        ]
        trainer.learn([Teaching(material, label, **details) for label, material in old], layer_of(user))


def note_on(site, raw, layer=SITE):
    with open_trainer(site.config) as trainer:
        [(_, note)] = trainer.find(layer, [trainer.material(raw).digest]).values()
    return note


def stale(site):
    with open_store(site.config) as store:
        return store.lessons.stale().total()


def test_teaching_all_again_gives_the_model_that_teaching_afresh_would(new_site, tmp_path):
    site, fresh = new_site(tmp_path / "old"), Site(tmp_path / "fresh")
    lessons = [(label, sample(label, n)) for label in ("spam", "ham") for n in range(8)]
    teach_stale(site, *lessons)
    fresh.teach(*lessons)
    outcome = site.teach(*lessons)
    assert (outcome.refreshed, outcome.known, outcome.new, stale(site)) == (16, 0, 0, 0)
    assert site.counts() == fresh.counts()
    assert site.teach(*lessons).known == 16


@pytest.mark.parametrize("again", [("ham", False), ("spam", True)])
def test_a_refreshed_lesson_keeps_its_standing(tmp_path, again):
    site, raw = Site(tmp_path), sample("ham", 1)
    teach_stale(site, ("ham", raw), teacher="console", category="news")
    with open_store(site.config) as store, store.changing():
        store.database.query("UPDATE lessons SET taught_at = 1000")
    before = note_on(site, raw)
    assert site.teach((again[0], raw), presumed=again[1]).refreshed == 1
    assert note_on(site, raw) == replace(before, features=FEATURES)
    assert site.counts("category:news")[2].keys() == site.counts()[2].keys()
    site.forget(raw)
    assert site.counts() == (0, 0, {})


def test_a_lesson_under_an_alias_is_refreshed_where_it_lies(tmp_path):
    site, raw = Site(tmp_path), sample("ham", 1)
    teach_stale(site, ("ham", raw), user="old@example.test")
    site.configure(people={"aliases": {"old@example.test": ANN}})
    assert site.teach(("ham", raw), user=ANN).refreshed == 1
    assert site.counts("user:old@example.test")[1] == 1 and not stale(site)


def test_an_old_spam_label_condemns_nobody_by_being_refreshed(tmp_path):
    site, spam, ham = Site(tmp_path, **UPSTREAM), mail(), mail("kim@other.example")
    teach_stale(site, ("spam", spam), ("ham", ham))
    with open_trainer(site.config) as trainer:
        assert trainer.refresh(map(trainer.material, (spam, ham)), SITE) == 2
    assert (rule(site), rule(site, author="kim@other.example")) == ("untrained", "good-sender")


@pytest.mark.parametrize("kind", ["path", "maildir"])
def test_retrain_refreshes_what_is_in_a_source_once(tmp_path, monkeypatch, kind):
    box = tmp_path / "box"
    write_samples(box / ".Junk" / "cur", "spam", range(3))
    for name in ("cur", "new", "tmp", ".Junk/new", ".Junk/tmp"):
        (box / name).mkdir()
    source = {"path": str(box / ".Junk"), "label": "spam"} if kind == "path" else {"maildir": str(box)}
    site = Site(tmp_path, sources=[{**source, "user": ANN}])
    mailguard("retrain", "--config", site.file)
    site.forget(*[sample("spam", n) for n in range(3)], user=ANN)
    teach_stale(
        site, ("spam", sample("spam", 0)), ("ham", sample("spam", 1)), ("ham", sample("ham", 9)), user=ANN
    )
    assert b"Refreshed 2 " in mailguard("retrain", "--config", site.file).stdout
    assert site.counts(layer_of(ANN))[:2] == (1, 2) and stale(site) == 1
    monkeypatch.setattr(rereading.Rereading, "run", lambda *_: pytest.fail("it was read again"))
    with open_trainer(site.config) as trainer:
        poll = Poll(trainer, print)
        poll.refresh_stale(poll.find_accounts())


def test_what_the_first_release_stored_is_stale_and_stays_so_in_an_export(tmp_path):
    site, other = Site(tmp_path / "site"), Site(tmp_path / "other")
    with tarfile.open(Path(__file__).parents[2] / "store" / "version-1.tar.xz") as tar:
        tar.extraction_filter = getattr(tarfile, "data_filter", None)
        tar.extractall(site.state)
    where = ("--config", site.file)
    assert b"Stale     62 " in mailguard("stats", *where).stdout
    assert b"Refreshed 1 " in mailguard("train", "--spam", site.state / "lesson.eml", *where).stdout
    mailguard("train", "--id", json_lines("history", *where)[0]["id"], "--as", "spam", *where)
    mailguard("train", "--id", *site.record(sample("ham", 777)), "--as", "ham", *where)
    mailguard("export", tmp_path / "export", *where)
    mailguard("import", tmp_path / "export", "--config", other.file)
    assert stale(site) == stale(other) == 62 - 1 + 1

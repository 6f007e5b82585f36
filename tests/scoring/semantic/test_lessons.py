"""Embeddings come and go with their lessons."""

import io

import pytest

from mailguard.cli.backup.restoring import restore
from mailguard.cli.backup.writing import back_up
from mailguard.learning.training.trainer import open_trainer
from mailguard.learning.training.transfer import export, import_lessons
from mailguard.store.db.database import StoreError
from mailguard.store.store import open_store
from tests.support.command import mailguard
from tests.support.mail import message, sample, write_samples
from tests.support.meaning import LESSONS, LIKE_HAM, LIKE_SPAM, asking, meaning
from tests.support.site import Site

ANN = "ann@example.test"
NEAR = message("Sweepstake jackpots! Gamble, win cash reward, bargains.", "Nearby \u00e9\u202e")


def answers(site):
    site.counts()
    results = [site.result(raw, *to) for raw in (LIKE_SPAM, LIKE_HAM) for to in ((), (ANN,))]
    assert all(meaning(result).outcome in ("spam", "ham") for result in results)
    return [(result.overall.score, meaning(result)) for result in results]


def embedded(site):
    with open_store(site.config) as store:
        return sorted(store.database.query("SELECT layer, label FROM embeddings"))


def test_they_are_forgotten_exactly_and_survive_every_copy(new_site, model, tmp_path):
    site = new_site(tmp_path / "site", **asking(model)).trained(LESSONS)
    before = answers(site)
    for user in ("", ANN):
        site.teach(("spam", NEAR), user=user)
        as_spam = answers(site)
        site.teach(("ham", NEAR), user=user)
        assert before != as_spam != answers(site)
        site.forget(NEAR, user=user)
        assert answers(site) == before

    site.teach(("ham", NEAR), user=ANN)
    with open_store(site.config) as store:
        export(store, exported := io.BytesIO())
    imported, restored = (new_site(tmp_path / name, **asking(model)) for name in ("imported", "restored"))
    with open_trainer(imported.config) as trainer:
        import_lessons(trainer, exported.getvalue().splitlines(), "export")
    back_up(site.config, tmp_path / "backup")
    restore(restored.config, tmp_path / "backup", replace=False)
    assert answers(site) == answers(imported) == answers(restored) != before


def test_they_follow_a_lesson_without_the_model(new_site, model, tmp_path):
    site = new_site(tmp_path, **asking(model))
    site.teach(("spam", NEAR), ("ham", LIKE_HAM), user=ANN)
    site.teach(("spam", LIKE_SPAM), presumed=True)
    site.configure()
    site.teach(("spam", LIKE_SPAM))
    site.teach(("ham", NEAR), user=ANN)
    assert embedded(site) == [("", "spam"), (f"user:{ANN}", "ham")]
    with open_trainer(site.config) as trainer:
        trainer.forget_person(ANN)
    assert embedded(site) == [("", "spam")]
    assert len(list(site.state.glob("snapshot/*.embeddings"))) == 1


def test_lessons_are_learned_though_the_model_is_missing(tmp_path, caplog):
    site = Site(tmp_path, **asking(tmp_path / "none")).trained(3)
    assert (site.counts()[:2], embedded(site), len(caplog.records)) == ((3, 3), [], 1)


def test_teaching_again_mends_a_damaged_one(model, tmp_path):
    site = Site(tmp_path, **asking(model)).trained(1)
    with open_store(site.config) as store, store.changing():
        store.database.query("UPDATE embeddings SET vector = ? WHERE label = 'ham'", [b"rot"])
    with pytest.raises(StoreError, match="damaged embedding"):
        site.counts()
    assert site.teach(("spam", sample("spam", 0)), ("ham", sample("ham", 0))).embedded == 1
    assert site.counts()[:2] == (1, 1)


def test_retrain_embeds_old_lessons_and_notices_a_new_model(model, other_model, tmp_path):
    folders = {label: write_samples(tmp_path / label, label, range(LESSONS)) for label in ("spam", "ham")}
    sources = [{"path": str(folder), "label": label} for label, folder in folders.items()]
    site = Site(tmp_path, sources=sources)

    def retrain():
        return mailguard("retrain", "--config", site.file).stdout.decode()

    retrain()
    site.forget(sample("ham", 0))
    for folder in (model, other_model):
        site.configure(sources=sources, **asking(folder))
        assert meaning(site.result(LIKE_SPAM)).outcome == "untrained"
        assert f"Embedded {2 * LESSONS - 1} " in retrain()
        assert meaning(site.result(LIKE_SPAM)).outcome == "spam"
    assert "Embedded" not in retrain()
    assert len(embedded(site)) == 2 * LESSONS - 1

import random

import pytest

from tests.support.mail import message, sample


@pytest.fixture
def site(tmp_path, new_site):
    return new_site(tmp_path).trained()


def test_a_repeat_changes_nothing(site):
    before = site.counts()
    outcome = site.teach(("spam", sample("spam", 1)), ("ham", sample("ham", 1)))
    assert (outcome.new, outcome.corrected, outcome.known) == (0, 0, 2)
    assert site.counts() == before


def test_the_other_label_moves_the_message_and_its_verdict(site):
    raw = sample("spam", 1)
    assert site.judge(raw).verdict == "spam"
    assert site.teach(("ham", raw)).corrected == 1
    assert site.counts()[:2] == (39, 41)
    assert site.judge(raw).verdict == "ham"
    site.teach(("spam", raw))
    assert site.counts()[:2] == (40, 40)
    assert site.judge(raw).verdict == "spam"


@pytest.mark.parametrize("label", ["spam", "ham"])
def test_a_correction_outlasts_a_refit(site, label):
    raw = sample("ham" if label == "spam" else "spam", 3)
    site.teach((label, raw))
    site.refit()
    assert site.judge(raw).verdict == label


@pytest.mark.parametrize("number", [1, 3, 30])
def test_forget_restores_counts_and_scores(site, number):
    before = site.counts(), site.scores()
    extra = [sample("spam", 100 + n) for n in range(number)]
    site.teach(*[("ham", raw) for raw in extra])
    assert site.scores() != before[1]
    assert site.forget(*extra) == number
    assert (site.counts(), site.scores()) == before


def test_forgetting_everything_leaves_nothing(tmp_path, new_site):
    site = new_site(tmp_path)
    site.teach(("spam", sample("spam", 1)))
    assert site.forget(sample("spam", 1), sample("spam", 2)) == 1
    assert site.counts() == (0, 0, {})


@pytest.mark.parametrize("seed", range(3))
def test_after_a_refit_only_the_remaining_lessons_matter(tmp_path, seed, new_site):
    chance, worn, remaining = random.Random(seed), new_site(tmp_path / "worn"), {}
    pool = [sample(label, n) for label in ("spam", "ham") for n in range(40)]
    for _ in range(25):
        some, user = (
            chance.sample(pool, chance.choice([1, 1, 2, 20])),
            chance.choice(["", "", "a@example.test"]),
        )
        if label := chance.choice(["spam", "ham", "ham", None]):
            worn.teach(*[(label, raw) for raw in some], user=user)
            remaining |= {(user, raw): label for raw in some}
        elif remaining:
            worn.forget(*some, user=user)
            remaining = {
                key: label for key, label in remaining.items() if key[0] != user or key[1] not in some
            }
        worn.counts()
    fresh = new_site(tmp_path / "fresh")
    for user in ("a@example.test", ""):
        fresh.teach(*[(label, raw) for (who, raw), label in remaining.items() if who == user], user=user)
    worn.refit()
    fresh.refit()
    assert worn.counts() == fresh.counts()
    assert worn.scores() == fresh.scores()
    assert worn.scores("a@example.test") == fresh.scores("a@example.test")


def test_two_commands_give_the_model_of_one(site, tmp_path, new_site):
    split = new_site(tmp_path / "split")
    for label in ("spam", "ham"):
        split.teach(*[(label, sample(label, n)) for n in range(40)])
    assert split.counts() == site.counts()


@pytest.mark.parametrize("order", [("spam", "ham"), ("ham", "spam")])
def test_both_labels_at_once_mean_ham(tmp_path, order, new_site):
    site = new_site(tmp_path)
    for _ in range(2):
        outcome = site.teach(*[(label, message()) for label in order])
        assert (outcome.contradictions, outcome.corrected) == (1, 0)
        assert site.counts()[:2] == (0, 1)


def test_a_presumption_never_overrides_a_judgement(tmp_path, new_site):
    site = new_site(tmp_path)
    site.teach(("spam", message()), presumed=True)
    site.teach(("spam", message()))
    site.teach(("ham", message()), presumed=True)
    assert site.counts()[:2] == (1, 0)


def test_uses_past_the_cap_still_subtract(site):
    before = site.counts()
    raw = message("word " * 2000)
    site.teach(("spam", raw))
    site.forget(raw)
    assert site.counts() == before

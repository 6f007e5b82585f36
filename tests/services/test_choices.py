import pytest

from mailguard.cli.backup.restoring import restore
from mailguard.cli.backup.writing import back_up
from mailguard.config.cutoffs import policy_for
from mailguard.filter.decide import decide
from mailguard.filter.word_score import WordScore
from mailguard.learning.training.trainer import open_trainer
from mailguard.services.choices import all_preferences, choose
from mailguard.services.senders import add_entry
from tests.support.actors import admin
from tests.support.envelopes import envelope_of
from tests.support.mail import message, sample
from tests.support.results import results_of
from tests.support.site import Site

ANN, BOB = "ann@example.test", "bob@example.test"
CUTOFFS = {"quarantine_above": 0.95, "reject_above": 0.99}
SPAM = sample("spam", 900)


def fate(tmp_path, filtering, score, *results):
    policy = policy_for(ANN, Site(tmp_path, filter=CUTOFFS).config).as_chosen(filtering)
    decision = decide(results, WordScore(score, 100), policy, envelope_of("milter"))
    return decision.verdict if decision.action == "deliver" else decision.action


@pytest.mark.parametrize(
    ("filtering", "fates"),
    [
        ("stricter", "spam quarantine quarantine reject reject"),
        ("usual", "unsure spam quarantine reject reject"),
        ("laxer", "unsure unsure spam quarantine reject"),
        ("none", "ham ham ham ham ham"),
    ],
)
def test_what_each_choice_makes_of_a_score(tmp_path, filtering, fates):
    assert [fate(tmp_path, filtering, score) for score in (0.8, 0.92, 0.988, 0.995, 1.0)] == fates.split()


@pytest.mark.parametrize("score", [0.1, 0.999])
@pytest.mark.parametrize(
    ("rule", "is_stopped"),
    [
        ("virus", True),
        ("unscanned", True),
        ("too-large", True),
        ("deny-domain", True),
        ("rule:spam", True),
        ("rule:quarantine", True),
        ("rule:reject", True),
        ("rule:lean", True),
        ("own-domain", True),
        ("protected-name", True),
        ("listed-client", False),
        ("bad-sender", False),
    ],
)
def test_no_filtering_leaves_what_the_administrator_bars(tmp_path, score, rule, is_stopped):
    [result] = results_of(rule)
    usual = fate(tmp_path, "usual", score, result)
    assert usual != "ham" and fate(tmp_path, "none", score, result) == (usual if is_stopped else "ham")


def test_a_choice_reaches_a_running_engine_is_backed_up_and_is_erased(new_site, tmp_path):
    site = new_site(tmp_path / "site", rules=[{"name": "coins", "subject": "Coins", "action": "quarantine"}])
    assert site.trained().judge(SPAM, ANN).verdict == "spam"
    choose(admin(site.config), ANN, "none", False)
    assert (site.judge(SPAM, "Ann+x@example.test").rule, site.judge(SPAM, BOB).verdict) == (
        "unfiltered",
        "spam",
    )
    assert site.judge(message(subject="Coins"), ANN).action == "quarantine"

    back_up(site.config, tmp_path / "backup")
    restored = Site(tmp_path / "restored")
    restore(restored.config, tmp_path / "backup", replace=False)
    assert restored.judge(SPAM, ANN).rule == "unfiltered"
    add_entry(admin(restored.config), "block", "example.org", ANN)
    assert restored.judge(SPAM, ANN).rule == "deny-domain"

    assert site.configure(people={"aliases": {ANN: BOB}}).judge(SPAM, BOB).rule == "unfiltered"
    with open_trainer(site.config) as trainer:
        trainer.forget_person(BOB)
    assert all_preferences(admin(site.config)) == {} and site.judge(SPAM, ANN).verdict == "spam"

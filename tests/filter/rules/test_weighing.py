"""What a matching rule does to a message's fate."""

import math

import pytest

from mailguard.core.envelope import Envelope
from mailguard.filter.checks.check import Mail
from mailguard.filter.model import Model
from mailguard.store.snapshot import Snapshot
from tests.support.mail import GTUBE, message, sample
from tests.support.marking import verdict_fields
from tests.support.results import results_of, without_signals
from tests.support.site import Site

ANN, BOB = "ann@example.test", "bob@example.test"
HARSH = {"quarantine_above": 0.95, "reject_above": 0.99}


def rule(action, name="it", **conditions):
    deed = "action" if isinstance(action, str) else "lean"
    return {"name": name, deed: action, **(conditions or {"size_above": 1})}


def fate(decision):
    return decision.verdict, decision.action, decision.rule


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    return Site(tmp_path_factory.mktemp("site")).trained()


@pytest.mark.parametrize(
    ("action", "envelope", "at_most", "expected"),
    [
        ("spam", {}, "reject", "deliver"),
        ("quarantine", {}, "reject", "quarantine"),
        ("quarantine", {"can_hold": False}, "reject", "deliver"),
        ("reject", {}, "reject", "reject"),
        ("reject", {"can_reject": False}, "reject", "quarantine"),
        ("reject", {"can_reject": False, "can_hold": False}, "reject", "deliver"),
        ("reject", {}, "quarantine", "quarantine"),
        ("reject", {}, "deliver", "deliver"),
    ],
)
def test_an_action_goes_as_far_as_it_can_and_may(tmp_path, action, envelope, at_most, expected):
    site = Site(tmp_path, rules=[rule(action)], people={"recipients": {ANN: {"at_most": at_most}}})
    assert fate(site.judge(message(), ANN, **envelope)) == ("spam", expected, "rule:it")


@pytest.mark.parametrize(
    ("action", "other", "expected"),
    [
        ("ham", "virus", ("spam", "reject", "virus")),
        ("ham", "unscanned", ("unsure", "defer", "unscanned")),
        ("ham", "deny-address", ("spam", "reject", "deny-address")),
        ("ham", "dmarc", ("ham", "deliver", "rule:it")),
        ("reject", "allow-address", ("spam", "reject", "rule:it")),
        ("reject", "good-sender", ("spam", "reject", "rule:it")),
        ("quarantine", "reply", ("spam", "quarantine", "rule:it")),
        ("quarantine", "deny-address", ("spam", "quarantine", "rule:it")),
        ("spam", "", ("spam", "quarantine", "rule:it")),
        ("spam", "deny-address", ("spam", "reject", "deny-address")),
        ("spam", "reply", ("spam", "deliver", "rule:it")),
        (40, "allow-address", ("ham", "deliver", "allow-address")),
        (-40, "dmarc", ("spam", "quarantine", "dmarc")),
    ],
)
def test_a_rule_against_other_evidence(tmp_path, action, other, expected):
    site = Site(tmp_path, rules=[rule(action)], filter=HARSH)
    mail = Mail(Envelope(), message(), results={"other": results_of(other)})
    assert fate(site.engine.judge(mail).overall) == expected


def test_the_first_action_counts_and_every_match_is_named(tmp_path):
    site = Site(tmp_path, rules=[rule(9, "leans"), rule("ham", "a.1"), rule("reject", "b")])
    result = site.result(message(), ANN, BOB)
    assert fate(result.overall) == ("ham", "deliver", "rule:a.1")
    assert [found.outcome for found in without_signals(result.checks)] == ["leans", "a.1", "b"]
    headers = dict(verdict_fields(message(), result.overall, "1"))
    assert "; rule=rule:a.1" in headers["X-Mailguard"]
    assert headers["X-Spam-Status"].endswith("tests=MAILGUARD_RULE_A_1")
    assert Site(tmp_path, rules=[rule("ham")]).judge(message(GTUBE)).verdict == "spam"


def test_leans_add_up_and_are_named_only_if_they_change_the_fate(trained):
    def log_odds(decision):
        return math.log(decision.score / (1 - decision.score))

    raw = sample("ham", 900)
    plain = trained.configure().judge(raw)
    slightly = trained.configure(rules=[rule(2, "a"), rule(-0.5, "b")]).judge(raw)
    assert log_odds(slightly) == pytest.approx(log_odds(plain) + 1.5, abs=0.01)
    assert fate(slightly) == fate(plain)
    far = trained.configure(rules=[rule(2, "a"), rule(50, "b"), rule(-3, "c")], filter=HARSH).judge(raw)
    assert fate(far) == ("spam", "reject", "rule:b")


@pytest.mark.parametrize(("lean", "verdict"), [(3, "spam"), (1, "untrained"), (-3, "ham")])
def test_untrained_a_lean_starts_level(tmp_path, lean, verdict):
    assert Site(tmp_path, rules=[rule(lean)]).judge(message()).verdict == verdict


def test_a_rule_for_one_recipient_leaves_the_others_alone(tmp_path):
    site = Site(tmp_path, rules=[rule("reject", recipient=ANN)])
    result = site.result(message(), ANN, BOB, answers_each=True)
    assert [result.for_recipient(to).action for to in (ANN, BOB)] == ["reject", "deliver"]


def test_a_recipient_who_takes_anything_is_no_way_round_a_rule(tmp_path):
    site = Site(tmp_path, rules=[rule("reject")], people={"recipients": {BOB: {"at_most": "deliver"}}})
    result = site.result(message(), ANN, BOB, via="smtp")
    assert [result.for_recipient(to).action for to in (ANN, BOB)] == ["quarantine", "deliver"]


def test_one_copy_held_for_all_names_the_rule(trained):
    site = trained.configure(rules=[rule("quarantine", recipient=BOB)], filter={"quarantine_above": 0.9})
    assert site.judge(sample("spam", 900), ANN).action == "quarantine"
    assert fate(site.judge(sample("spam", 900), ANN, BOB)) == ("spam", "quarantine", "rule:it")


def test_an_observer_only_notes_the_action(tmp_path):
    decision = Site(tmp_path, rules=[rule("reject")], filter={"mode": "observe"}).judge(message())
    assert (decision.action, decision.would, decision.flags_spam) == ("deliver", "reject", False)


@pytest.mark.parametrize("broken", [(Model, "site_opinions"), (Snapshot, "refresh")])
def test_a_fault_in_scoring_does_not_lift_a_rule(tmp_path, monkeypatch, broken):
    site = Site(tmp_path, rules=[rule("reject", subject="coin")])
    monkeypatch.setattr(*broken, None)
    assert fate(site.judge(message(subject="coin"), ANN)) == ("spam", "reject", "rule:it")
    assert fate(site.judge(message(), ANN)) == ("unsure", "deliver", "scoring-error")

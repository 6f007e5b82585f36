import pytest
from hypothesis import given
from hypothesis import strategies as st

from mailguard.config.cutoffs import Policy
from mailguard.config.filter import FilterSettings
from mailguard.core.envelope import Envelope
from mailguard.core.verdict import CheckResult, RuleCode
from mailguard.filter.decide import decide
from mailguard.filter.word_score import Limit, WordScore
from tests.support.envelopes import envelope_of
from tests.support.mail import sample
from tests.support.results import results_of
from tests.support.site import Site

HARSH = {"quarantine_above": 0.95, "reject_above": 0.99}


def decided(score, *rules, lessons=25, at_most="reject", envelope=None, **settings):
    results = results_of(*rules)
    policy = Policy(FilterSettings(**settings), at_most)
    return decide(results, WordScore(score, lessons), policy, envelope_of(**envelope or {}))


@pytest.mark.parametrize(
    ("rules", "score", "expected"),
    [
        (["allow-address", "deny-address", "released"], 1, ("ham", "deliver", "released")),
        (["reply", "released", "allow-address", "unscanned", "virus"], 0, ("spam", "reject", "virus")),
        (["allow-address", "unscanned"], 0, ("unsure", "defer", "unscanned")),
        (["allow-address", "rule:ham", "too-large"], 0, ("unsure", "defer", "too-large")),
        (["allow-address", "deny-address"], 0, ("spam", "reject", "deny-address")),
        (["reply", "allow-address"], 1, ("ham", "deliver", "allow-address")),
        (["reply", "deny-address"], 0, ("spam", "deliver", "deny-address")),
        (["reply"], 0.95, ("unsure", "deliver", "reply")),
        (["reply"], 1, ("spam", "deliver", "reply")),
        ([""], 1, ("spam", "reject", "score")),
    ],
)
def test_the_order_of_precedence(rules, score, expected):
    for ordered in (rules, rules[::-1]):
        decision = decided(score, *ordered, **HARSH)
        assert (decision.verdict, decision.action, decision.rule) == expected


@pytest.mark.parametrize(
    ("cutoffs", "at_most", "envelope", "action"),
    [
        (HARSH, "reject", {"can_reject": False}, "quarantine"),
        (HARSH, "reject", {"can_reject": False, "can_hold": False}, "deliver"),
        (HARSH, "deliver", {}, "deliver"),
        ({"reject_above": 0.99}, "reject", {"can_reject": False}, "deliver"),
        ({"reject_above": 0.99}, "quarantine", {}, "quarantine"),
        ({"quarantine_above": 0.99}, "reject", {"can_hold": False}, "deliver"),
    ],
)
def test_the_action_is_one_that_can_and_may_be_taken(cutoffs, at_most, envelope, action):
    assert decided(1, at_most=at_most, envelope=envelope, **cutoffs).action == action


@pytest.mark.parametrize(
    ("score", "verdict", "action"),
    [
        (0.2999, "ham", "deliver"),
        (0.3, "unsure", "deliver"),
        (0.9, "spam", "deliver"),
        (0.95, "spam", "quarantine"),
        (0.99, "spam", "reject"),
    ],
)
def test_each_cutoff_counts_from_its_own_value(score, verdict, action):
    decision = decided(score, **HARSH)
    assert (decision.verdict, decision.action) == (verdict, action)


@pytest.mark.parametrize(
    ("envelope", "action"),
    [
        ({"via": "milter"}, "reject"),
        ({"via": "smtp", "leaves": True}, "reject"),
        ({"via": "smtp", "is_queued": True}, "quarantine"),
        ({"via": "smtp", "is_queued": True, "leaves": True}, "defer"),
        ({"via": "pipe", "can_replace": True}, "defer"),
    ],
)
def test_somebody_hears_of_mail_that_is_too_large_to_scan(envelope, action):
    assert decided(0, "too-large", at_most="deliver", envelope=envelope).action == action


def test_untrained_mail_is_never_refused():
    assert decided(0.999, lessons=24, **HARSH).action == "deliver"


@given(st.floats(0, 1), st.floats(0.01, 1))
def test_five_points_mean_spam_and_nothing_else_does(score, cutoff):
    decision = decided(score, spam_above=cutoff)
    assert (float(f"{decision.points:.1f}") >= 5) == (decision.verdict == "spam") == (score >= cutoff)


def test_mail_is_untrained_until_each_class_has_25(tmp_path):
    site = Site(tmp_path, filter={"starter": False}).trained(24)
    site.teach(("spam", sample("spam", 24)))
    assert (site.judge(sample("spam", 99)).verdict, site.engine.lessons_needed()) == ("untrained", (0, 1))
    site.teach(("ham", sample("ham", 24)))
    assert site.judge(sample("spam", 99)).verdict == "spam"


@pytest.mark.parametrize(
    ("rules", "score", "expected"),
    [
        (["good-sender"], 0.95, ("ham", "deliver")),
        (["good-sender"], 0.999, ("unsure", "deliver")),
        (["good-sender"], 0.9997, ("spam", "deliver")),
        (["good-sender"], 0.9999, ("spam", "quarantine")),
        (["good-sender", "reply", "good-domain"], 0.9997, ("spam", "deliver")),
        (["good-sender"], 1, ("spam", "quarantine")),
        (["bad-sender"], 0.1, ("spam", "deliver")),
        (["bad-sender"], 0.001, ("ham", "deliver")),
        (["bad-sender"], 0.999, ("spam", "reject")),
    ],
)
def test_a_record_mends_doubtful_mail_and_gives_way_to_plain_words(rules, score, expected):
    results = results_of(*rules)
    decision = decide(results, WordScore(score, 25), Policy(FilterSettings(**HARSH)), Envelope())
    assert (decision.verdict, decision.action) == expected


@pytest.mark.parametrize(
    ("rules", "words", "action"),
    [
        (["dmarc"], WordScore(0.5, 25), "quarantine"),
        (["dmarc"], WordScore(0.999, 24), "quarantine"),
        (["dmarc"], WordScore(0.95, 25, rule="starter", limit=Limit("mark", RuleCode.STARTER)), "quarantine"),
        (["dmarc"], None, "quarantine"),
        (["dmarc", "own-domain", "protected-name"], WordScore(0.5, 25), "quarantine"),
        (["dmarc"], WordScore(0.95, 25), "reject"),
        (["dmarc", "listed-client"], WordScore(0.5, 0), "reject"),
        (["listed-domain"], WordScore(0.5, 0), "reject"),
    ],
)
def test_a_sign_of_forgery_is_refused_only_if_other_evidence_agrees(rules, words, action):
    results = results_of(*rules)
    decision = decide(results, words, Policy(FilterSettings(**HARSH)), Envelope())
    assert (decision.verdict, decision.action) == ("spam", action)
    assert (decision.points > 5) == (action == "reject")


@pytest.mark.parametrize(
    ("effect", "verdict"), [("", "unsure"), ("deny", "spam"), ("suspect", "spam"), ("allow", "ham")]
)
def test_other_evidence_counts_without_a_score(effect, verdict):
    results = [CheckResult("test", "found", None, effect, "rule")]
    assert decide(results, None, Policy(FilterSettings()), Envelope()).verdict == verdict

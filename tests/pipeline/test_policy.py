import pytest
from hypothesis import given
from hypothesis import strategies as st

from mailguard.config.filter import FilterSettings
from mailguard.pipeline import policy
from tests.support.mail import sample
from tests.support.site import Site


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
    judgement = policy.judge(score, True, False, "", FilterSettings(quarantine_above=0.95, reject_above=0.99))
    assert (judgement.verdict, judgement.action) == (verdict, action)


def test_untrained_mail_is_never_refused():
    assert policy.judge(0.999, False, False, "", FilterSettings(reject_above=0.5)).action == "deliver"


@given(st.floats(0, 1), st.floats(0.01, 1))
def test_five_points_mean_spam_and_nothing_else_does(score, cutoff):
    judgement = policy.judge(score, True, False, "", FilterSettings(spam_above=cutoff))
    assert (float(f"{judgement.points:.1f}") >= 5) == (judgement.verdict == "spam") == (score >= cutoff)


def test_mail_is_untrained_until_each_class_has_25(tmp_path):
    site = Site(tmp_path).trained(24)
    site.teach(("spam", sample("spam", 24)))
    assert (site.judge(sample("spam", 99)).verdict, site.engine.lessons_needed()) == ("untrained", (0, 1))
    site.teach(("ham", sample("ham", 24)))
    assert site.judge(sample("spam", 99)).verdict == "spam"

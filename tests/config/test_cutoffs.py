import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from mailguard.config import load_config
from mailguard.config.cutoffs import policy_for
from mailguard.core.errors import MailguardError
from tests.support.command import mailguard

KEYS = ("ham_below", "spam_above", "quarantine_above", "reject_above")
RECIPIENTS = "people:\n  recipients:\n"


@pytest.fixture
def load(tmp_path):
    def load(text):
        (tmp_path / "m.yaml").write_text(text)
        return load_config(tmp_path / "m.yaml")

    return load


def cutoffs(config, person):
    return tuple(getattr(policy_for(person, config).settings, key) for key in KEYS)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (
            "filter:\n  reject_above: 0.09999",
            "m.yaml, line 2: filter.reject_above: expected spam_above (0.9) to be at most "
            "reject_above (0.09999)",
        ),
        (
            "filter:\n  ham_below: 0.95",
            "m.yaml, line 2: filter.ham_below: expected ham_below (0.95) to be at most spam_above (0.9)",
        ),
        (
            "filter:\n  quarantine_above: 0.99999999\n  reject_above: 0.9999999",
            "m.yaml, line 3: filter.reject_above: expected quarantine_above (0.99999999) to be at most "
            "reject_above (0.9999999); see also filter.quarantine_above (m.yaml, line 2)",
        ),
        (
            RECIPIENTS + "    a@example.org: {at_most: deliver}\n    Example.ORG:\n      reject_above: 0.5",
            "m.yaml, line 5: people.recipients.Example.ORG.reject_above: expected spam_above (0.9) to be at "
            "most reject_above (0.5)",
        ),
        (
            RECIPIENTS + "    a@x.test: {quarantine_above: 0.999}\n    x.test: {reject_above: 0.99}",
            "m.yaml, line 3: people.recipients.a@x.test.quarantine_above: expected quarantine_above (0.999) "
            "to be at most reject_above (0.99); see also people.recipients.x.test.reject_above "
            "(m.yaml, line 4)",
        ),
    ],
)
def test_cutoffs_out_of_order_are_refused_with_line_and_values(load, tmp_path, text, expected):
    with pytest.raises(MailguardError) as refusal:
        load(text)
    assert str(refusal.value).replace(f"{tmp_path}/", "") == expected


def test_an_option_is_held_to_the_order_too(tmp_path):
    (file := tmp_path / "m.yaml").write_text("filter:\n  spam_above: 0.95")
    done = mailguard("serve", "--config", file, "--reject-above", "0.9", succeed=False)
    assert (
        "command-line option: filter.reject_above: expected spam_above (0.95) to be at most "
        f"reject_above (0.9); see also filter.spam_above ({file}, line 2)"
    ) in done.stderr.decode()


def test_inherited_cutoffs_rise_with_spam_above_and_the_default_ham_below_gives_way(load):
    config = load(
        "filter: {quarantine_above: 0.95, reject_above: 0.999}\n"
        + RECIPIENTS
        + "    lax@x.test: {spam_above: 0.99}\n    strict@x.test: {spam_above: 0.2}"
    )
    assert cutoffs(config, "lax@x.test") == (0.3, 0.99, 0.99, 0.999)
    assert cutoffs(config, "strict@x.test") == (0.3, 0.2, 0.95, 0.999)


def test_whatever_loads_is_in_order_for_everyone(load):
    some = st.dictionaries(st.sampled_from(KEYS), st.sampled_from([0.1, 0.5, 0.9, 0.99, 1]), max_size=2)

    @given(some, some, some)
    def check(site, domain, person):
        people = {"recipients": {"a@x.test": person, "x.test": domain}}
        try:
            config = load(yaml.safe_dump({"filter": site, "people": people}))
        except MailguardError as refusal:
            assert "to be at most" in str(refusal)
            return
        for address in ("a@x.test", "b@x.test", "c@y.test"):
            values = [value for value in cutoffs(config, address) if value not in (None, 0.3)]
            assert values == sorted(values)

    check()

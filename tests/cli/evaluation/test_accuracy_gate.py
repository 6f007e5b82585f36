"""Guards the default scorer against regressions, through the real commands.

The starter and the blend were fitted on these streams, so nothing here is a figure of accuracy.
Each limit lies just past today's value, and comes in a pair: with the starter, and without it.
"""

import pytest

from benchmarks.streams import files, halves, html_ham, padded, padded_with_prose, split_at, ten_to_one
from mailguard.cli.evaluation.metrics import Ranking
from mailguard.cli.evaluation.stream import read_index
from tests.support.command import json_lines, mailguard


@pytest.fixture(scope="module")
def run_both_ways(tmp_path_factory):
    without = tmp_path_factory.mktemp("config") / "without.yaml"
    without.write_text("filter: {starter: false}")
    return lambda *command: (json_lines(*command), json_lines(*command, "--config", without))


@pytest.fixture
def errors(run_both_ways):
    """(1-ROCA)%."""

    def measure(state, stream):
        labels, paths = zip(*stream, strict=True)
        runs = run_both_ways("check", "--state-dir", state, *paths)
        return [Ranking(labels, [line["score"] for line in lines]).error() for lines in runs]

    return measure


@pytest.fixture
def marked(run_both_ways):
    """In percent."""

    def measure(state, paths):
        runs = run_both_ways("check", "--state-dir", state, *paths)
        return [100 * sum(line["verdict"] == "spam" for line in lines) / len(lines) for lines in runs]

    return measure


def assert_at_most(values, limits):
    assert values[0] <= limits[0] and values[1] <= limits[1], (values, limits)


def assert_at_least(values, limits):
    assert values[0] >= limits[0] and values[1] >= limits[1], (values, limits)


def teach(state, lessons):
    mailguard(
        "train", "--state-dir", state, *(f"--{'spam' if spam else 'ham'}={path}" for spam, path in lessons)
    )


@pytest.mark.parametrize(
    ("name", "error", "recall"),
    [
        ("spamassassin", (0.036, 0.12), (89.5, 84)),
        ("enron-farmer", (0.023, 0.052), (88.5, 91.5)),
        ("enron-kaminski", (0.014, 0.027), (92.5, 95)),
    ],
)
def test_replay(corpus, run_both_ways, name, error, recall):
    runs = [report["scorers"][0] for [report] in run_both_ways("evaluate", "--index", corpus(name) / "index")]
    assert_at_most([run["roca_error"] for run in runs], error)
    assert_at_most([run["ham_marked"] for run in runs], (0.07, 0.2))
    assert_at_least([run["recall"] for run in runs], recall)


@pytest.mark.parametrize(
    ("name", "plain", "with_hidden_text"),
    [("enron-farmer", (0.039, 0.066), (0.057, 0.15)), ("enron-kaminski", (0.013, 0.016), (0.009, 0.012))],
)
def test_train_then_check(corpus, errors, tmp_path, name, plain, with_hidden_text):
    earlier, later = halves(read_index(corpus(name) / "index"))
    teach(tmp_path / "together", earlier)
    assert_at_most(errors(tmp_path / "together", later), plain)
    for wanted in (True, False):
        teach(tmp_path / "apart", [(wanted, path) for path in files(earlier, wanted)])
    assert_at_most(errors(tmp_path / "apart", later), plain)
    hidden = padded_with_prose(later, "hidden", tmp_path / "padded")
    assert_at_most(errors(tmp_path / "together", hidden), with_hidden_text)


@pytest.mark.parametrize(
    ("name", "mostly_spam", "error", "ham_marked"),
    [
        ("enron-farmer", True, (0.114, 0.43), (0.12, 0.76)),
        ("enron-farmer", False, (0.092, 0.186), (0.06, 0.7)),
        ("enron-kaminski", True, (0.025, 0.062), (0.05, 0.15)),
        ("enron-kaminski", False, (0.019, 0.027), (0.05, 0.05)),
    ],
)
def test_ten_lessons_to_one(corpus, errors, marked, tmp_path, name, mostly_spam, error, ham_marked):
    earlier, later = halves(read_index(corpus(name) / "index"))
    teach(tmp_path, ten_to_one(earlier, mostly_spam))
    assert_at_most(errors(tmp_path, later), error)
    assert_at_most(marked(tmp_path, files(later, False)), ham_marked)


def test_spam_that_is_padded_with_the_recipients_own_ham(corpus, errors, tmp_path):
    earlier, later = halves(read_index(corpus("enron-kaminski") / "index"))
    teach(state := tmp_path / "state", earlier)
    assert_at_most(errors(state, padded_with_prose(later, "before", tmp_path / "padded")), (6.5, 5))


def test_unfamiliar_ham_is_spared_while_later_spam_is_caught_even_if_padded(corpus, marked, tmp_path):
    earlier, later = split_at(read_index(corpus("enron-farmer") / "index"), 70)
    teach(state := tmp_path / "state", earlier)
    assert_at_most(marked(state, files(read_index(corpus("turkish") / "index"), False)), (0.5, 3.5))
    assert_at_most(marked(state, html_ham(read_index(corpus("spamassassin") / "index"))), (0.6, 1.6))
    assert_at_least(marked(state, files(later, True)), (86, 89.5))
    assert_at_least(marked(state, files(padded(later, "after", tmp_path / "padded"), True)), (44.5, 69))

"""The accuracy that the default scorer must keep, through the real commands with default settings."""

import pytest

from benchmarks.peers import Bogofilter
from benchmarks.streams import files, halves, html_ham, padded, padded_with_prose, split_at, ten_to_one
from mailguard.cli.evaluation.metrics import Ranking
from mailguard.cli.evaluation.stream import read_index
from tests.support.command import json_lines, mailguard
from tests.support.shared import program

ENRON = ["enron-farmer", "enron-kaminski"]


@pytest.mark.parametrize(
    ("name", "most"), [("spamassassin", 0.075), ("enron-farmer", 0.032), ("enron-kaminski", 0.017)]
)
def test_replay(corpus, name, most):
    [report] = json_lines("evaluate", "--index", corpus(name) / "index")
    [found] = report["scorers"]
    assert found["roca_error"] <= most
    assert found["ham_marked"] <= 0.2
    assert found["recall"] >= 92


def teach(state, lessons):
    mailguard(
        "train", "--state-dir", state, *(f"--{'spam' if spam else 'ham'}={path}" for spam, path in lessons)
    )


def error(stream, scores):
    return Ranking([is_spam for is_spam, _ in stream], scores).error()


def our_error(state, stream):
    lines = json_lines("check", "--state-dir", state, *(path for _, path in stream))
    return error(stream, [line["score"] for line in lines])


def marked(state, paths):
    verdicts = [line["verdict"] for line in json_lines("check", "--state-dir", state, *paths)]
    return 100 * verdicts.count("spam") / len(verdicts)


def bogofilters_error(lessons, stream):
    program("bogofilter-bdb")
    with Bogofilter() as peer:
        for is_spam in (True, False):
            peer.learn_files(files(lessons, is_spam), is_spam)
        return error(stream, peer.score_files([path for _, path in stream]))


@pytest.mark.parametrize("name", ENRON)
def test_train_then_check_has_at_most_half_of_bogofilters_error(corpus, tmp_path, name):
    earlier, later = halves(read_index(corpus(name) / "index"))
    theirs = bogofilters_error(earlier, later)
    assert theirs < 1, "bogofilter is not working"
    teach(tmp_path / "together", earlier)
    assert our_error(tmp_path / "together", later) <= theirs / 2
    for wanted in (True, False):
        teach(tmp_path / "apart", [(wanted, path) for path in files(earlier, wanted)])
    assert our_error(tmp_path / "apart", later) <= theirs / 2
    # Hidden text must not help spam at all, so the bar stays that of the plain mail.
    assert (
        our_error(tmp_path / "together", padded_with_prose(later, "hidden", tmp_path / "padded"))
        <= theirs / 2
    )


@pytest.mark.parametrize("name", ENRON)
@pytest.mark.parametrize("mostly_spam", [True, False])
def test_the_lead_holds_with_ten_lessons_to_one(corpus, tmp_path, name, mostly_spam):
    earlier, later = halves(read_index(corpus(name) / "index"))
    lessons = ten_to_one(earlier, mostly_spam)
    teach(tmp_path, lessons)
    assert our_error(tmp_path, later) <= bogofilters_error(lessons, later) / 2
    assert marked(tmp_path, files(later, False)) <= 0.5


def test_the_lead_holds_when_spam_is_padded_with_the_recipients_own_ham(corpus, tmp_path):
    earlier, later = halves(read_index(corpus("enron-kaminski") / "index"))
    later = padded_with_prose(later, "before", tmp_path / "padded")
    teach(tmp_path / "state", earlier)
    assert our_error(tmp_path / "state", later) <= bogofilters_error(earlier, later)


def test_unfamiliar_ham_is_spared_while_later_spam_is_caught_even_if_padded(corpus, tmp_path):
    earlier, later = split_at(read_index(corpus("enron-farmer") / "index"), 70)
    teach(state := tmp_path / "state", earlier)
    assert marked(state, files(read_index(corpus("turkish") / "index"), False)) <= 4
    assert marked(state, html_ham(read_index(corpus("spamassassin") / "index"))) <= 4
    assert marked(state, files(later, True)) >= 92
    assert marked(state, files(padded(later, "after", tmp_path / "padded"), True)) >= 50

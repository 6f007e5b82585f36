import doctest
import pickle
import subprocess
import sys

import pytest

from mailguard import TextClassifier
from tests.support.shared import PROJECT


def textbook(form="multinomial"):
    classifier = TextClassifier(form)
    for text in ("Chinese Beijing Chinese", "Chinese Chinese Shanghai", "Chinese Macao"):
        classifier.train(text, "c")
    classifier.train("Tokyo Japan Chinese", "j")
    return classifier


def test_the_documented_example():
    outcome = doctest.testfile(str(PROJECT / "docs/python-api.md"), module_relative=False)
    assert outcome.attempted and not outcome.failed


def test_the_textbook_example():
    text = "Chinese Chinese Chinese Tokyo Japan"
    c, j = 3 / 4 * (3 / 7) ** 3 / 14**2, 1 / 4 * (2 / 9) ** 5
    assert textbook().probabilities(text) == pytest.approx({"c": c / (c + j), "j": j / (c + j)})
    assert (textbook().classify(text), textbook("bernoulli").classify(text)) == ("c", "j")


def test_only_the_words_count():
    classifier = textbook()
    classifier.train("Tokyo!!! (Japan)", "j")
    assert classifier.probabilities("JAPAN… “Ｔｏｋｙｏ”!!!") == classifier.probabilities("tokyo japan")


@pytest.mark.parametrize("form", ["multinomial", "binary", "bernoulli"])
def test_any_labels_and_scripts_and_empty_texts(form):
    classifier = TextClassifier(form)
    classifier.train("", None)
    assert classifier.probabilities("") == {None: 1}
    classifier.train("今天的会议改到下午", 7)
    classifier.train("Счёт оплачен", ("ru", 1))
    assert classifier.labels == [None, 7, ("ru", 1)]
    assert (classifier.classify("会议改到下午吗"), classifier.classify("СЧЁТ ОПЛАЧЕН")) == (7, ("ru", 1))


def test_it_can_be_pickled_after_use():
    classifier = textbook()
    before = classifier.probabilities("Tokyo")
    assert pickle.loads(pickle.dumps(classifier)).probabilities("Tokyo") == before


@pytest.mark.parametrize(
    ("misuse", "cause"),
    [
        (lambda: TextClassifier("graham"), "form"),
        (lambda: TextClassifier(priors="even"), "priors"),
        (lambda: TextClassifier(stop_words="the"), "stop_words"),
        (lambda: TextClassifier(smoothing=0), "smoothing"),
        (lambda: TextClassifier(drop_most_frequent=-1), "drop_most_frequent"),
        (lambda: TextClassifier().classify("hello"), "nothing has been trained"),
        (lambda: TextClassifier().train(b"hello", "a"), "expected a str"),
    ],
)
def test_misuse_is_named(misuse, cause):
    with pytest.raises((ValueError, TypeError), match=cause):
        misuse()


def test_importing_the_package_does_not_load_numpy():
    subprocess.run(
        [sys.executable, "-c", "import sys, mailguard; assert 'numpy' not in sys.modules"], check=True
    )

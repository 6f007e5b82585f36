import doctest
import pickle
import subprocess
import sys
from pathlib import Path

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
    outcome = doctest.testfile(str(PROJECT / "docs/reference/api.md"), module_relative=False)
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
    ("form", "as_saved", "after_a_lesson"),
    [
        (
            "multinomial",
            [0.6962050902, 0.2331185964, 0.0706763134],
            [0.5923137561, 0.3494453519, 0.0582408920],
        ),
        ("binary", [0.2558285259, 0.3425630881, 0.4016083860], [0.2539892534, 0.3498354102, 0.3961753363]),
        ("bernoulli", [0.7099209444, 0.2175592917, 0.0725197639], [0.2584169985, 0.7178249959, 0.0237580056]),
    ],
)
def test_a_pickle_from_0_1_0_answers_as_it_did(form, as_saved, after_a_lesson):
    """That release wrote the file and gave these figures. Between them, the three use every option."""
    classifier = pickle.loads(Path(__file__).with_name("text-classifiers-0.1.0.pickle").read_bytes())[form]
    text = "The invoice, the printer: счёт 会议"
    assert classifier.labels == ["billing", 7, ("ru", 1)]
    assert list(classifier.probabilities(text).values()) == pytest.approx(as_saved, abs=1e-9)
    classifier.train("Printer jam", 7)
    assert list(classifier.probabilities(text).values()) == pytest.approx(after_a_lesson, abs=1e-9)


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

"""Each scorer against arithmetic worked out on paper. A word here is just its key."""

import math

import numpy as np
import pytest
from scipy.stats import chi2

from mailguard.config.filter import BayesSettings, FilterSettings
from mailguard.message.features.tokens import Bags
from mailguard.scoring import corrected
from mailguard.scoring.choice import scorer_for
from mailguard.scoring.layer import Layer
from mailguard.scoring.learner import Learner, examples_in
from mailguard.scoring.table import WordTable

UNKNOWN = 999


def layer(spam, ham, words):
    """Each word has: lessons of spam and of ham, uses in spam and in ham, and its correction."""
    counts = np.array([[*row, 0, 0, 0][:5] for row in words.values()], np.int32)
    return Layer(spam, ham, (WordTable.of((np.array(list(words), np.uint64), counts)),))


def bag(*words):
    keys, uses = np.unique(np.array(words, np.uint64), return_counts=True)
    return Bags(keys, uses, np.array([0, len(keys)]))


def score(scorer, model, *words, **bayes):
    settings = FilterSettings(scorer=scorer, bayes=BayesSettings(**bayes))
    return scorer_for(settings)(model, bag(*words)).scores[0]


GRAHAM = {
    1: (6, 1, 6, 1),
    2: (5, 0, 5, 0),
    3: (0, 3, 0, 3),
    4: (2, 1, 2, 1),
    5: (4, 5, 30, 5),
    6: (1, 2, 1, 2),
}


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        pytest.param([1], 0.6 / (0.6 + 2 / 20), id="ham counts double"),
        pytest.param([2], 0.99, id="upper bound"),
        pytest.param([3], 0.01, id="lower bound"),
        pytest.param([4], 0.4, id="four uses are too few"),
        pytest.param([6], 0.1 / (0.1 + 4 / 20), id="five are enough"),
        pytest.param([5], 1 / (1 + 10 / 20), id="a rate stops at 1"),
        pytest.param([UNKNOWN], 0.4, id="unknown"),
        pytest.param([1, 1, 5, UNKNOWN], 8 / 9, id="odds of 6, 2 and 2/3"),
    ],
)
def test_graham(words, expected):
    assert score("graham", layer(10, 20, GRAHAM), *words) == pytest.approx(expected)


def test_graham_takes_the_fifteen_most_telling_words():
    words = {key: (5, 0, 5, 0) if key % 2 else (0, 5, 0, 5) for key in range(1, 15)}
    words |= {20: (6, 1, 6, 1), 21: (4, 5, 30, 5)}
    # Seven pairs cancel out, the fifteenth word has odds of 6, and the sixteenth is left out.
    assert score("graham", layer(10, 20, words), *words) == pytest.approx(6 / 7)


def test_fisher():
    model = layer(10, 20, {1: (3, 0), 2: (1, 6), 3: (5, 10)})
    first, second = (0.225 + 3 * 1) / 3.45, (0.225 + 7 * 0.25) / 7.45
    assert score("fisher", model, 1) == pytest.approx(first)
    assert score("fisher", model, 3, UNKNOWN) == 0.5
    # With four degrees of freedom, the tail at -2 ln p is p (1 - ln p).
    tails = [p * (1 - math.log(p)) for p in (first * second, (1 - first) * (1 - second))]
    assert score("fisher", model, 1, 2, 3, UNKNOWN) == pytest.approx((1 + tails[0] - tails[1]) / 2)


def test_fisher_combines_the_150_most_telling_words_as_scipy_does():
    words = {key: (2, 0) if key <= 78 else (0, 2) if key <= 150 else (1, 0) for key in range(1, 201)}
    chances = np.array([2.225 / 2.45] * 78 + [0.225 / 2.45] * 72)
    tails = [chi2.sf(-2 * np.log(p).sum(), 300) for p in (chances, 1 - chances)]
    expected = (tails[0] - tails[1]) / 2
    assert score("fisher", layer(9, 9, words), *words) - 0.5 == pytest.approx(expected, rel=1e-4)


# Manning, Raghavan and Schütze, Introduction to Information Retrieval, chapter 13. China stands for spam.
CHINESE, BEIJING, SHANGHAI, MACAO, TOKYO, JAPAN = range(1, 7)


@pytest.mark.parametrize(
    ("form", "china", "japan"),
    [
        ("multinomial", (3 / 7) ** 3 * (1 / 14) ** 2, (2 / 9) ** 5),
        ("binary", 4 / 12 * (1 / 12) ** 2, (2 / 9) ** 3),
        ("bernoulli", 4 / 5 * (1 / 5) ** 2 * (3 / 5) ** 3, (2 / 3) ** 6),
    ],
)
@pytest.mark.parametrize(("priors", "odds"), [("observed", 3), ("balanced", 1)])
def test_the_textbook_example(form, china, japan, priors, odds):
    learner = Learner()
    for text in ((CHINESE, BEIJING, CHINESE), (CHINESE, CHINESE, SHANGHAI), (CHINESE, MACAO)):
        learner.learn(examples_in(bag(*text), [True]))
    learner.learn(examples_in(bag(TOKYO, JAPAN, CHINESE), [False]))
    found = score(form, learner.layer(), CHINESE, CHINESE, CHINESE, TOKYO, JAPAN, UNKNOWN, priors=priors)
    assert found == pytest.approx(odds * china / (odds * china + japan))


def test_corrected():
    model = layer(10, 20, {1: (3, 0, 3, 0, 2**18), 2: (1, 6, 1, 6, -(2**19))})
    # The classes stand as 20 to 30, so 6 ham weigh as much as 4 spam, and the smoothing is 0.3 * 0.4.
    odds = [math.log(3.12 / 0.12), math.log(1.12 / 4.12), 0]
    says = [(1 + odds[0]) ** 1.5 / 4**0.25, (1 - 0.45 * odds[1]) ** 1.5 / 8**0.25, 1]
    total = sum(says) + 15
    terms = zip(says, (0.25, -0.5, 0), odds, strict=True)
    weights = [5 * say * (correction / total**0.7 + 0.4 * own / total) for say, correction, own in terms]
    start = 0.9 - 0.6 * math.log(20 / 30)
    found = corrected.score(model, bag(1, 2, UNKNOWN))
    assert found.weights.tolist() == pytest.approx(weights, rel=1e-5)
    assert found.start == pytest.approx(start)
    assert found.scores[0] == pytest.approx(1 / (1 + math.exp(-start - sum(weights))), rel=1e-5)


def test_scarce_ham_makes_corrected_cautious():
    assert corrected.starting_log_odds(190, 10) == pytest.approx(0.9 - 0.6 * math.log(10) - 0.5 * math.log(5))


@pytest.mark.parametrize(("is_spam", "margin"), [(True, 1), (False, -1.5)])
def test_a_first_lesson_adds_one_step_to_each_word(is_spam, margin):
    # Six unknown words have a say of 1 each, so the margin is 6 * step / (6 + 15) ** 0.7.
    learner, lesson = Learner(), examples_in(bag(1, 2, 3, 4, 5, 6), [is_spam])
    learner.learn(lesson, settle=False)
    assert lesson[0].step == pytest.approx(margin * 21**0.7 / 6 * 2**20, abs=1)
    row = [is_spam, not is_spam, is_spam, not is_spam, lesson[0].step]
    assert learner.layer().lookup(lesson[0].keys).tolist() == [row] * 6


@pytest.mark.parametrize("scorer", ["fisher", "multinomial", "binary", "bernoulli"])
def test_overwhelming_evidence_still_ranks(scorer):
    model = layer(50, 50, {key: (40, 0, 40, 0) if key < 200 else (0, 40, 0, 40) for key in range(1, 400)})
    scores = [score(scorer, model, *range(*keys)) for keys in ((200, 340), (200, 300), (1, 100), (1, 140))]
    assert 0 < scores[0] < scores[1] < scores[2] < scores[3] < 1

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import norm
from sklearn.metrics import brier_score_loss, roc_auc_score

from mailguard.cli.evaluation.metrics import Ranking

SCORES = st.lists(st.sampled_from([0, 0.5, 1]) | st.floats(0, 1), min_size=1, max_size=30)


def ranking(spam, ham):
    return Ranking([True] * len(spam) + [False] * len(ham), [*spam, *ham])


@given(SCORES, SCORES)
def test_the_measures_agree_with_scikit_learn(spam, ham):
    ranked, labels = ranking(spam, ham), [1] * len(spam) + [0] * len(ham)
    assert ranked.error() == pytest.approx(100 * (1 - roc_auc_score(labels, spam + ham)), abs=1e-9)
    assert ranked.brier() == pytest.approx(brier_score_loss(labels, spam + ham))
    marked, missed = np.array(ranked.roc()).T
    assert np.trapezoid(missed, marked) / 100 == pytest.approx(ranked.error(), abs=1e-9)
    low, high = ranked.error_interval()
    assert 0 <= low <= ranked.error() <= high <= 100 and low < high


@given(SCORES, SCORES, st.sampled_from([0, 10, 25]))
def test_a_suggested_cutoff_keeps_its_promise_and_catches_all_that_it_can(spam, ham, loss):
    ranked = ranking(spam, ham)
    if (cutoff := ranked.cutoff(loss)) is None:
        assert ranked.rates_at(1)[0] > loss
        return
    marked, caught = ranked.rates_at(cutoff)
    assert 0 < cutoff <= 1 and marked <= loss + 1e-9
    best = max((rates[1] for rates in map(ranked.rates_at, spam) if rates[0] <= loss + 1e-9), default=0)
    assert caught == best == pytest.approx(100 - ranked.spam_missed(loss))


def test_spam_missed_at_a_tenth_of_a_percent():
    # One ham in a thousand may go, so the cutoff lies just above the second highest.
    ranked = ranking([0.5, 0.6, 0.7, 0.99], [0.1] * 998 + [0.6, 0.9])
    assert (ranked.spam_missed(0.1), ranked.cutoff(0.1)) == (50, 0.61)


def test_the_interval_holds_the_true_error_about_95_times_in_100():
    chance, truth = np.random.default_rng(0), 100 * norm.cdf(-2.5 / 2**0.5)
    samples = (ranking(chance.normal(2.5, size=200), chance.normal(size=400)) for _ in range(1000))
    assert 930 <= sum(low <= truth <= high for low, high in map(Ranking.error_interval, samples)) <= 970


def test_bands_take_in_their_lower_edge_and_a_score_of_one():
    bands = ranking([0.5, 1], [0, 0.75]).bands([0, 0.25, 0.5, 1])
    assert [(band.spam, band.ham, band.mean_score) for band in bands] == [
        (0, 1, 0),
        (0, 0, None),
        (2, 1, 0.75),
    ]

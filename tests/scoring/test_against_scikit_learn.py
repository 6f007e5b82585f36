import random
from collections import Counter
from itertools import pairwise

import numpy as np
import pytest
from sklearn.feature_extraction import DictVectorizer
from sklearn.naive_bayes import BernoulliNB, MultinomialNB

from mailguard import TextClassifier
from mailguard.config.filter import BayesSettings, FilterSettings
from mailguard.message.features.passages import BODY
from mailguard.message.features.tokens import Scan
from mailguard.scoring.choice import scorer_for
from mailguard.scoring.learner import Learner, examples_in

WORDS = [f"w{number}" for number in range(80)]

pytestmark = [
    pytest.mark.parametrize("form", ["multinomial", "binary", "bernoulli"]),
    pytest.mark.parametrize("priors", ["observed", "balanced"]),
    pytest.mark.parametrize(
        ("stop_words", "drop"), [((), 0), (("w0", "W7", "unseen"), 0), ((), 2), (("w0",), 2)]
    ),
]


def texts_of(classes):
    """Classes of unequal size, each with a liking for some words, and texts to classify."""
    chance = random.Random(classes)

    def text(label):
        weights = [(1 + (rank % classes == label)) / (1 + rank) ** 1.3 for rank in range(len(WORDS))]
        return " ".join(chance.choices(WORDS, weights, k=chance.randint(1, 15)))

    labels = [label for label in range(classes) for _ in range(10 + 15 * label)]
    return list(map(text, labels)), labels, [text(label) + " novel" for label in labels[::4]]


def reference(form, priors, stop_words, drop, lessons, labels, unseen, smoothing=1.0):
    """Each text is a list of its tokens."""
    ranked = Counter(token for text in lessons for token in text).most_common()
    assert not drop or ranked[drop - 1][1] > ranked[drop][1], "a tie would make the choice arbitrary"
    ignored = {token for token, _ in ranked[:drop]} | {word.lower() for word in stop_words}

    def rows(texts):
        return [
            Counter(t for t in (set(text) if form == "binary" else text) if t not in ignored)
            for text in texts
        ]

    vectorizer = DictVectorizer(sparse=False)
    model = (BernoulliNB if form == "bernoulli" else MultinomialNB)(
        alpha=smoothing, fit_prior=priors == "observed"
    )
    model.fit(vectorizer.fit_transform(rows(lessons)), labels)
    return model.predict_log_proba(vectorizer.transform(rows(unseen)))


@pytest.mark.parametrize(("classes", "smoothing"), [(2, 1.0), (4, 1.0), (3, 0.2)])
def test_the_text_classifier(form, priors, stop_words, drop, classes, smoothing):
    lessons, labels, unseen = texts_of(classes)
    ours = TextClassifier(
        form, priors=priors, stop_words=stop_words, drop_most_frequent=drop, smoothing=smoothing
    )
    for text, label in zip(lessons, labels, strict=True):
        ours.train(text, label)
    split = [text.split() for text in lessons], labels, [text.split() for text in unseen]
    expected = reference(form, priors, stop_words, drop, *split, smoothing)
    found = [list(ours.probabilities(text).values()) for text in unseen]
    np.testing.assert_allclose(np.log(found), expected, atol=1e-9)
    assert list(map(ours.classify, unseen)) == expected.argmax(axis=1).tolist()


def test_the_mail_scorer(form, priors, stop_words, drop):
    def bags(texts):
        return Scan([[(BODY, text.encode())] for text in texts]).bags()

    def tokens(text):
        words = text.split()
        return ["the place", *words, *map(" ".join, pairwise(words))]

    lessons, labels, unseen = texts_of(2)
    learner = Learner()
    learner.learn(examples_in(bags(lessons), [label == 1 for label in labels]))
    scorer = scorer_for(FilterSettings(scorer=form, bayes=BayesSettings(priors, drop, stop_words)))
    expected = reference(
        form, priors, stop_words, drop, list(map(tokens, lessons)), labels, map(tokens, unseen)
    )
    _, weights, start = scorer(learner.layer(), bags(unseen))
    log_odds = [start + weights[span].sum() for span in bags(unseen).spans()]
    np.testing.assert_allclose(log_odds, expected[:, 1] - expected[:, 0], atol=1e-9)

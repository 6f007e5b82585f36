"""Fits the starter's words: logistic regression on words and pairs, each weighted by its rarity."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.linear_model import LogisticRegression

from mailguard.message.features.tokens import Keys, place_keys
from mailguard.scoring import starter
from mailguard.scoring.starter import StarterWords
from starter.languages import ENGLISH
from starter.sources import WRITTEN, Sample

SHARES = {
    "nvdimm": (0.3, 1.0),
    "driverdev": (0.3, 0.7),
    "spamassassin": (2.4, 0.3),
    "enron-farmer": (0.9, 0.15),
    "enron-kaminski": (1.2, 0.15),
    "turkish": (0.45, 0.1),
    "usrp": (0.9, 0.0),
    "notices": (1.8, 0.0),
    WRITTEN: (7.0, 4.5),
}
"""How much each stream's ham and spam count, whatever their numbers. Good mail counts most."""
NEWSLETTER_WEIGHT = 3.0
_MOST_OF_A_CLASS, _LESSONS_FOR_A_SHARE = 1500, 1500
_LEAST_MESSAGES = 3
_LOOSENESS = 10.0
_ANY_LANGUAGES_SHARE = 0.25
_FORMS, _FORM_RARITY = place_keys([b"list-unsubscribe", b"list-id", b"in-reply-to"]), 3.0
"""Whether a message has these helps to tell its category, and has no pull to spam."""

Numbers = NDArray[np.float64]


def chosen(mail: Iterable[Sample]) -> list[Sample]:
    """An even sample of each stream's classes, with each text once."""
    groups: dict[tuple[str, bool, bool], dict[bytes, Sample]] = defaultdict(dict)
    for sample in mail:
        words = sample.bag.words[0]
        text = (words[10:40] if len(words) > 60 else words).tobytes()
        groups[sample.stream, sample.is_spam, sample.kind == "newsletter"].setdefault(text, sample)
    return [
        sample
        for (stream, *_), group in groups.items()
        for sample in list(group.values())[:: 1 if stream == WRITTEN else len(group) // _MOST_OF_A_CLASS + 1]
    ]


def fit_words(mail: Sequence[Sample]) -> StarterWords:
    weights, is_spam = _weights(mail), np.array([sample.is_spam for sample in mail])
    kinds = np.array([sample.kind for sample in mail])
    words, holds = _vocabulary(mail, [sample.text for sample in mail])
    # Headers and markup have no pull, but must be known as everyday, or a site takes them for marks of spam.
    is_everyday = ~is_spam & ((kinds != "") | np.isin([sample.stream for sample in mail], (WRITTEN, "usrp")))
    everyday = [sample for sample, is_one in zip(mail, is_everyday, strict=True) if is_one]
    usual, usual_holds = _vocabulary(everyday, [sample.bag.keys for sample in everyday])

    keys = np.unique(np.concatenate((np.array([0, 2**64 - 1], np.uint64), words, usual, _FORMS)))
    rows, at = np.zeros((len(keys), starter.COLUMNS)), keys.searchsorted(words)
    rarity = (np.log(len(mail) / holds.sum(axis=0)) / 5) ** 2
    weighed = holds @ sparse.diags_array(rarity)
    shortness = sparse.diags_array(1 / np.sqrt(holds @ rarity**2 + starter.SILENT_SIZE))
    pulls = _pulls(sparse.hstack((shortness @ weighed, _languages(mail))), is_spam, weights)
    rows[at, starter.PULL] = pulls[: len(words)] * rarity
    rows[at, starter.SIZE] = rarity**2
    forms = sparse.csr_array(np.array([np.isin(_FORMS, sample.bag.keys) for sample in mail]) * _FORM_RARITY)
    ham = sparse.csr_array(shortness @ sparse.hstack((weighed, forms)))[~is_spam]
    balanced = _balanced_kinds([sample for sample in mail if not sample.is_spam])
    for column, kind in ((starter.NEWSLETTER, "newsletter"), (starter.NOTICE, "notice")):
        pulls = _pulls(ham, kinds[~is_spam] == kind, balanced)
        rows[at, column] = pulls[: len(words)] * rarity
        rows[keys.searchsorted(_FORMS), column] = pulls[len(words) :] * _FORM_RARITY
    rows[keys.searchsorted(usual), starter.EVERYDAY] = _shares(usual_holds, everyday, weights[is_everyday])
    # Fewer digits keep the last bits of floating point, which differ between machines, out of the file.
    return StarterWords(keys, rows.astype(np.float16).astype(np.float32))


def _vocabulary(mail: Sequence[Sample], tokens: Sequence[Keys]) -> tuple[Keys, sparse.csr_array]:
    """The tokens, and which messages hold each. One that only one public source has may be a name."""
    keys, columns = np.unique(np.concatenate(tokens), return_inverse=True)
    bounds = np.cumsum([0, *map(len, tokens)])
    holds = sparse.csr_array((np.ones(len(columns)), columns.astype(np.int32), bounds.astype(np.int32)))
    sources = np.array([sample.source for sample in mail])
    witnesses = sum(
        (holds[sources == source].sum(axis=0) > 0) * (2 if source.startswith(WRITTEN) else 1)
        for source in np.unique(sources)
    )
    kept = np.flatnonzero((witnesses >= 2) & (holds.sum(axis=0) >= _LEAST_MESSAGES))
    return keys[kept], holds[:, kept]


def _shares(holds: sparse.csr_array, mail: Sequence[Sample], weights: Numbers) -> Numbers:
    """The share of this mail that holds each token, where any one language may be a good part of it all.

    Otherwise a site whose spam is often in Japanese would take that language itself for a mark of spam.
    """
    languages = np.array([sample.language for sample in mail])
    shares: Numbers = holds.T @ (weights / weights.sum())
    for language in np.unique(languages):
        own = weights * (languages == language)
        shares = np.maximum(shares, _ANY_LANGUAGES_SHARE * (holds.T @ (own / own.sum())))
    return shares


def _languages(mail: Sequence[Sample]) -> sparse.csr_array:
    """Columns that take the blame where the streams have a language mostly in spam, so its words need not."""
    languages = np.array([sample.language for sample in mail])
    return sparse.csr_array(languages[:, None] == np.setdiff1d(languages, [ENGLISH]), dtype=float)


def _weights(mail: Sequence[Sample]) -> Numbers:
    weights = np.array([NEWSLETTER_WEIGHT if sample.kind == "newsletter" else 1.0 for sample in mail])
    streams, is_spam = np.array([sample.stream for sample in mail]), np.array([s.is_spam for s in mail])
    for stream, shares in SHARES.items():
        for label, share in enumerate(shares):
            if (group := (streams == stream) & (is_spam == label)).any():
                weights[group] *= share * _LESSONS_FOR_A_SHARE / weights[group].sum()
    return weights


def _balanced_kinds(ham: Sequence[Sample]) -> Numbers:
    """In each language the kinds weigh the same, or it would pass for the kind that it has most of."""
    languages = Counter(sample.language for sample in ham)
    groups = Counter((sample.language, sample.kind) for sample in ham)
    return np.array(
        [min(languages[it.language], _LESSONS_FOR_A_SHARE) / groups[it.language, it.kind] for it in ham]
    )


def _pulls(weighed: sparse.csr_array, labels: NDArray[np.bool], weights: Numbers) -> Numbers:
    """Without an intercept, so that a message of unknown words leans neither way."""
    model = LogisticRegression(C=_LOOSENESS, solver="liblinear", dual=True, tol=0.1, fit_intercept=False)
    return model.set_params(random_state=0).fit(sparse.csr_matrix(weighed), labels, weights).coef_[0]

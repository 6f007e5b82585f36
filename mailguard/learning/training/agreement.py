"""Which of the users' lessons others bear out, and what the site learns from them. No I/O.

Users seldom get the same message, so a lesson is put to a model of everybody else's lessons instead.
docs/internals/scoring.md gives the reasons for each rule.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from mailguard.message.features.tokens import Bags, Keys
from mailguard.scoring import corrected
from mailguard.scoring.layer import Layer
from mailguard.scoring.learner import Example, Learner, interleave
from mailguard.scoring.table import CORRECTION, HAM, SPAM, WordTable
from mailguard.store.lessons import chunks

# The others' score that bears a lesson out. For spam it is the default cutoff, so that one person's word
# is never what sends a message to Junk.
_SPAM_FROM, _HAM_BELOW = 0.9, 0.5
# The others' score that contradicts it.
_NOT_SPAM_BELOW, _NOT_HAM_FROM = 0.2, 0.999
# Good mail that looks like spam is what a filter most needs to see, and believing it loses no mail.
_DOUBTFUL_HAM_SHARE = 0.2
# Somebody with this many contradicted lessons in a class, and this share of it, has no say on that class.
_UNRELIABLE_LESSONS, _UNRELIABLE_SHARE = 10, 1 / 3
_ENOUGH_HAM = 25
_MAX_REHEARINGS = 2
_MAX_SETTLING_PASSES = 3
# Steps depend on the order of the lessons. The mean over a few orders leaves less to chance.
_ORDERS = 3


@dataclass(slots=True, eq=False)
class Vote:
    """One person's lesson. The example is a copy, whose step is worked out here."""

    person: str
    layer: str
    digest: bytes
    presumed: bool
    example: Example
    others_score: float = 0.5

    @property
    def is_borne_out(self) -> bool:
        return self.others_score >= _SPAM_FROM if self.example.is_spam else self.others_score < _HAM_BELOW

    @property
    def is_contradicted(self) -> bool:
        if self.example.is_spam:
            return self.others_score < _NOT_SPAM_BELOW
        return self.others_score >= _NOT_HAM_FROM


def agreed_votes(site: Layer, votes: Sequence[Vote]) -> list[Vote]:
    """The votes that reach the site."""
    _ask_the_others(site, votes)
    for _ in range(_MAX_REHEARINGS):
        if not (unreliable := _most_unreliable(votes)):
            break
        votes = [vote for vote in votes if (vote.person, vote.example.is_spam) not in unreliable]
        _ask_the_others(site, votes)
    wanted = {vote.digest for vote in votes if not vote.example.is_spam and not vote.presumed}
    junked = {vote.digest for vote in votes if vote.example.is_spam and not vote.presumed}
    agreed = []
    for own in _by_person(votes):
        agreed += (borne_out := [vote for vote in own if vote.is_borne_out])
        doubtful = [vote for vote in own if _is_doubtful_ham(vote) and vote.digest not in junked]
        doubtful.sort(key=lambda vote: (vote.others_score, vote.digest))
        agreed += doubtful[: math.ceil(_DOUBTFUL_HAM_SHARE * len(borne_out))]
    # What somebody has said that they want is not spam for everybody.
    return [vote for vote in agreed if not (vote.example.is_spam and vote.digest in wanted)]


def agreed_layer(site: Layer, votes: Sequence[Vote], rulings: Sequence[Example]) -> Layer:
    """What the votes add to the site. Its own judged lessons, `rulings`, keep their verdicts."""
    spam, ham, (keys, counts) = _fitted(site, votes).changes()
    others = (_fitted(site, votes, order).changes()[2][1][:, CORRECTION] for order in range(1, _ORDERS))
    counts[:, CORRECTION] = sum(others, counts[:, CORRECTION].astype(np.int64)) // _ORDERS
    known = site.lookup(keys)
    is_common = np.isin(keys, _held_by_several(votes), assume_unique=True)
    is_common |= known[:, SPAM] + known[:, HAM] > 0
    agreed = Layer(spam, ham, (WordTable.of((keys[is_common], counts[is_common])),))
    return agreed + _upholding(site + agreed, rulings)


def scores_of(model: Layer, examples: Sequence[Example]) -> list[float]:
    """Each example must have some words."""
    scores = []
    for some in chunks(examples):
        bounds = np.cumsum([0, *[len(example.keys) for example in some]])
        keys = np.concatenate([example.keys for example in some])
        scores += corrected.score(model, Bags(keys, bounds[:0], bounds)).scores.tolist()
    return scores


def in_doubt(model: Layer, examples: Sequence[Example]) -> list[Example]:
    """The examples that the model does not score close to their own label."""
    examples = [example for example in examples if len(example.keys)]
    scored = zip(examples, scores_of(model, examples), strict=True)
    return [example for example, score in scored if abs(example.is_spam - score) > 0.05]


def _ask_the_others(site: Layer, votes: Sequence[Vote]) -> None:
    """Counts and steps are sums, so one fit serves for all: each person's part is subtracted in turn."""
    everybody = _fitted(site, votes).layer()
    for own in _by_person(votes):
        spam, ham = ([vote for vote in own if vote.example.is_spam == side] for side in (True, False))
        others = Learner(everybody)
        others.count([vote.example for vote in spam], -1)
        # To those who have seen little ham, all mail looks like spam, so the person's own stays in.
        if others.ham - len(ham) < _ENOUGH_HAM:
            _score(others.layer(), spam)
            own = ham
        others.count([vote.example for vote in ham], -1)
        _score(others.layer(), own)


def _score(model: Layer, votes: Sequence[Vote]) -> None:
    for vote, score in zip(votes, scores_of(model, [vote.example for vote in votes]), strict=True):
        vote.others_score = score


def _fitted(site: Layer, votes: Sequence[Vote], order: int = 0) -> Learner:
    ordered = [vote.example for vote in sorted(votes, key=lambda vote: (vote.digest[order:], vote.layer))]
    examples = interleave(
        [example for example in ordered if example.is_spam],
        [example for example in ordered if not example.is_spam],
    )
    learner = Learner(site)
    for some in chunks(examples):
        learner.learn(some, settle=False)
    learner.settle(examples)
    return learner


def _most_unreliable(votes: Sequence[Vote]) -> set[tuple[str, bool]]:
    """Voters, as (person, whether on spam). The worst go first, as they make others look wrong too."""
    taught = Counter((vote.person, vote.example.is_spam) for vote in votes)
    wrong = Counter((vote.person, vote.example.is_spam) for vote in votes if vote.is_contradicted)
    unreliable = {
        voter: count
        for voter, count in wrong.items()
        if count >= max(_UNRELIABLE_LESSONS, _UNRELIABLE_SHARE * taught[voter])
    }
    worst = max(unreliable.values(), default=0)
    return {voter for voter, count in unreliable.items() if 2 * count > worst}


def _is_doubtful_ham(vote: Vote) -> bool:
    return not (vote.example.is_spam or vote.presumed or vote.is_borne_out or vote.is_contradicted)


def _held_by_several(votes: Sequence[Vote]) -> Keys:
    per_person = [np.unique(np.concatenate([vote.example.keys for vote in own])) for own in _by_person(votes)]
    keys, people = np.unique(np.concatenate(per_person), return_counts=True)
    return keys[people > 1]


def _upholding(model: Layer, rulings: Sequence[Example]) -> Layer:
    """The corrections that give the rulings their verdicts back."""
    corrections = Layer()
    for _ in range(_MAX_SETTLING_PASSES):
        if not (overruled := in_doubt(model + corrections, rulings)):
            break
        learner = Learner(model + corrections)
        learner.uphold(overruled)
        corrections += Layer(tables=(WordTable.of(learner.changes()[2]),))
    return corrections


def _by_person(votes: Iterable[Vote]) -> Iterable[list[Vote]]:
    groups = defaultdict(list)
    for vote in votes:
        groups[vote.person].append(vote)
    return groups.values()

"""A model in memory that learns as `train` does and judges as `check` does."""

from collections.abc import Iterable
from typing import NamedTuple

from mailguard.cli.evaluation.stream import LabelledMail
from mailguard.config.cutoffs import Policy
from mailguard.config.filter import FilterSettings
from mailguard.core.envelope import Envelope
from mailguard.core.verdict import Decision
from mailguard.filter.decide import decide
from mailguard.filter.word_score import WordScore
from mailguard.learning.training.method import corrects, learn_a_few, learn_afresh, outranks
from mailguard.scoring.bayes import BayesScorer
from mailguard.scoring.census import Census
from mailguard.scoring.choice import judge_for, scorer_for
from mailguard.scoring.learner import Learner, examples_in
from mailguard.scoring.opinion import Opinion, opinions_of
from mailguard.scoring.semantic.neighbours import (
    Nearest,
    Points,
    is_doubtful,
    lessons_wanted,
    weight_of,
    with_meaning,
)
from mailguard.store.db.database import checksum
from mailguard.store.lessons import Lesson, Note, chunks
from mailguard.store.recent_embeddings import SITE_LESSONS

_NO_ENVELOPE = Envelope(id="")
_SPARE_ROWS = 256


class ScratchMeaning:
    def __init__(self, dimensions: int) -> None:
        self._classes = {True: _Class(dimensions), False: _Class(dimensions)}

    def teach(self, digest: bytes, is_spam: bool, vector: bytes) -> None:
        self._classes[not is_spam].remove(digest)
        self._classes[is_spam].add(digest, vector)

    def heard(self, opinion: Opinion, vector: bytes) -> Opinion:
        if not (is_doubtful(opinion) and any(vector)):
            return opinion
        spam, ham = (self._classes[is_spam].nearest(vector) for is_spam in (True, False))
        least_spam, least_ham = lessons_wanted(opinion)
        if spam.lessons < least_spam or ham.lessons < least_ham:
            return opinion
        return with_meaning(opinion, weight_of(spam, ham))


class _Class:
    """Lessons are gathered into one array only now and then, as that takes longer than a search."""

    def __init__(self, dimensions: int) -> None:
        self._lessons: dict[bytes, bytes] = {}
        self._points = Points.of([], (), dimensions)
        self._rows = 0

    def add(self, digest: bytes, vector: bytes) -> None:
        self._lessons[digest] = vector
        if self._rows == len(self._points.lengths):
            self._gather()
        else:
            [row], [length], _ = Points.of([vector], (), len(vector))
            self._points.vectors[self._rows], self._points.lengths[self._rows] = row, length
            self._rows += 1

    def remove(self, digest: bytes) -> None:
        if self._lessons.pop(digest, None):
            self._gather()

    def nearest(self, vector: bytes) -> Nearest:
        newest = slice(max(self._rows - SITE_LESSONS, 0), self._rows)
        return Points(self._points.vectors[newest], self._points.lengths[newest], ()).nearest(vector)

    def _gather(self) -> None:
        dimensions, newest = self._points.vectors.shape[1], list(self._lessons.values())[-SITE_LESSONS:]
        room = [bytes(dimensions)] * _SPARE_ROWS
        self._points, self._rows = Points.of(newest + room, (), dimensions), len(newest)


class Result(NamedTuple):
    labelled: LabelledMail
    decision: Decision
    is_trained: bool
    """Until then a message is `untrained`, unless the starter marks it."""


class ScratchModel:
    def __init__(self, settings: FilterSettings) -> None:
        self._settings, self._scorer = settings, scorer_for(settings)
        self._judge = judge_for(settings)
        self._learner = Learner()
        self._lessons: dict[bytes, Lesson] = {}
        self._census: Census | None = None
        self._meaning: ScratchMeaning | None = None

    @classmethod
    def fitted(cls, settings: FilterSettings, mail: Iterable[LabelledMail]) -> "ScratchModel":
        """As after one `train` of all this mail."""
        model, taught = cls(settings), {}
        for number, labelled in enumerate(mail):
            lesson, earlier = _lesson(labelled, number), model._lessons.get(labelled.digest)
            if not earlier or outranks(lesson.note, earlier.note):
                model._lessons[labelled.digest], taught[labelled.digest] = lesson, labelled
        # As the store orders the embeddings of one moment.
        for labelled in sorted(taught.values(), key=lambda message: checksum(message.embedding)):
            model._embed(labelled)
        by_id = {lesson.id: lesson for _, lesson in sorted(model._lessons.items())}
        spam, ham = (
            [n for n, lesson in by_id.items() if lesson.note.label == label] for label in ("spam", "ham")
        )
        learn_afresh(
            model._learner, spam, ham, lambda ids: ([by_id[n] for n in some] for some in chunks(ids))
        )
        return model

    def teach(self, labelled: LabelledMail) -> None:
        """As a `train` of this one message: a repeat changes nothing, and the other label corrects."""
        lesson = _lesson(labelled)
        if known := self._lessons.get(labelled.digest):
            if not corrects(lesson.note, known.note):
                return
            self._learner.count([known.example], -1)
            self._census = None
        self._lessons[labelled.digest] = lesson
        self._embed(labelled)
        keys = lesson.example.keys
        before = self._learner.layer().lookup(keys) if self._census else None
        learn_a_few(self._learner, [lesson])
        if self._census and before is not None:
            self._census.add(keys, before, self._learner.layer())

    def _embed(self, labelled: LabelledMail) -> None:
        if labelled.embedding and self._settings.scorer == "corrected":
            self._meaning = self._meaning or ScratchMeaning(len(labelled.embedding))
            self._meaning.teach(labelled.digest, labelled.is_spam, labelled.embedding)

    def judge(self, labelled: LabelledMail) -> Result:
        layer, bag = self._learner.layer(), labelled.bag
        if isinstance(self._scorer, BayesScorer):
            self._census = self._census or self._scorer.take_census(layer)
            [opinion] = opinions_of(self._scorer.score_with(self._census, layer, bag), layer, bag)
        else:
            [opinion] = self._judge(layer, bag, [labelled.signals])
        if self._meaning:
            opinion = self._meaning.heard(opinion, labelled.embedding)
        words = WordScore.of(opinion)
        decision = decide(labelled.results, words, Policy(self._settings), _NO_ENVELOPE)
        return Result(labelled, decision, words.lessons >= self._settings.min_lessons)


def _lesson(labelled: LabelledMail, number: int = 0) -> Lesson:
    note = Note(labelled.digest, "spam" if labelled.is_spam else "ham")
    return Lesson(note, examples_in(labelled.bag, [labelled.is_spam])[0], number)

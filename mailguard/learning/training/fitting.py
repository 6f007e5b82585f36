"""Changes a layer's lessons and counts together. Call these inside `store.changing()`."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from mailguard.learning.training.agreement import in_doubt
from mailguard.learning.training.intake import Intake
from mailguard.learning.training.method import corrects, learn_a_few, learn_afresh
from mailguard.learning.training.refitting import fit_mark
from mailguard.message.features.tokens import Keys
from mailguard.scoring.layer import Layer
from mailguard.scoring.learner import Example, Learner
from mailguard.store.lessons import AGREED, CATEGORY_PREFIX, SITE, Lesson, Note, chunks
from mailguard.store.store import Store


def amend(store: Store, layer: str, model: Layer, removed: Sequence[int], added: Sequence[Lesson]) -> Layer:
    """Subtract some lessons and learn others. `model` is the layer as it stands, with the site beneath it."""
    recount = Recount(model)
    for lessons in store.lessons.load(removed):
        recount.count(lessons, -1)
    store.lessons.remove(removed)
    learn_a_few(recount.learner, added)
    recount.count_categories(added)
    store.lessons.add(layer, added)
    recount.save(store, layer)
    return recount.learner.layer()


def count_lessons(store: Store, layer: str, ids: Sequence[int], sign: int = 1) -> None:
    """Count stored lessons with the steps that they have or, with a sign of -1, subtract and remove them."""
    if not ids:
        return
    recount = Recount()
    for lessons in store.lessons.load(ids):
        recount.count(lessons, sign)
    if sign < 0:
        store.lessons.remove(ids)
    recount.save(store, layer)


def refit(store: Store, layer: str, beneath: Layer, upheld: Sequence[int] = ()) -> Layer:
    """Work the layer out afresh, so that it depends on which lessons it has and not on their history.

    The lessons in `upheld` then have the last word, in that order.
    """
    recount = Recount(beneath)
    stored_steps: dict[int, int] = {}

    def load(ids: list[int]) -> Iterator[list[Lesson]]:
        for lessons in store.lessons.load(ids):
            unseen = [lesson for lesson in lessons if lesson.id not in stored_steps]
            stored_steps.update({lesson.id: lesson.example.step for lesson in unseen})
            recount.count_categories(unseen)
            yield lessons

    steps = learn_afresh(
        recount.learner, store.lessons.ids(layer, "spam"), store.lessons.ids(layer, "ham"), load
    )
    by_rule = dict(steps)
    for lessons in store.lessons.load(upheld):
        for lesson in lessons:
            lesson.example.step = steps[lesson.id]
            recount.learner.uphold(in_doubt(recount.learner.layer(), [lesson.example]))
            steps[lesson.id] = lesson.example.step
    store.lessons.save_steps(
        [(step, number) for number, step in steps.items() if step != stored_steps[number]]
    )
    drop_counts(store, layer)
    recount.save(store, layer)
    store.words.mark_fitted(layer, current_mark(store, layer, is_final=steps == by_rule))
    return recount.learner.layer()


def drop_counts(store: Store, layer: str) -> None:
    """Before counting a layer afresh. The categories are counted with the site."""
    store.words.drop(layer)
    if layer == SITE:
        for name in store.words.layers():
            if name.startswith(CATEGORY_PREFIX):
                store.words.drop(name)


def current_mark(store: Store, layer: str, is_final: bool = True) -> str:
    own, site, agreed = map(store.words.layer, (layer, SITE, AGREED))
    return fit_mark(layer, own, site, agreed, is_final)


class Recount:
    """Changes to a layer's counts. Each category is a layer too, which repeats some of the site's ham."""

    def __init__(self, model: Layer | None = None) -> None:
        self.learner = Learner() if model is None else Learner(model)
        self.categories: defaultdict[str, Learner] = defaultdict(Learner)

    def count(self, lessons: Sequence[Lesson], sign: int = 1) -> None:
        self.learner.count([lesson.example for lesson in lessons], sign)
        self.count_categories(lessons, sign)

    def count_categories(self, lessons: Iterable[Lesson], sign: int = 1) -> None:
        examples = defaultdict(list)
        for lesson in lessons:
            if category := lesson.note.category:
                examples[category].append(Example(False, lesson.example.keys, lesson.example.uses))
        for category, some in examples.items():
            self.categories[category].count(some, sign)

    def save(self, store: Store, layer: str) -> None:
        store.words.add(layer, *self.learner.changes())
        for category, learner in self.categories.items():
            store.words.add(CATEGORY_PREFIX + category, *learner.changes())


def stale_among(store: Store, layer: str, intake: Intake) -> list[int]:
    """The lessons of which the intake has a fresher copy, less those that it is about to correct."""
    return [
        number
        for digest, (number, old) in store.lessons.find(layer, list(intake.notes)).items()
        if old.features < intake.notes[digest].features and not corrects(intake.notes[digest], old)
    ]


def refresh(store: Store, layer: str, ids: Sequence[int], intake: Intake) -> None:
    """Give today's tokens to lessons of older features. Each keeps its label, teacher, date and step."""
    recount = Recount()
    for some in chunks(ids):
        [stale] = store.lessons.load(some)
        fresh = list(intake.lessons([_renewed(old.note, intake.notes[old.note.digest]) for old in stale]))
        for old, new in zip(stale, fresh, strict=True):
            new.id, new.example.step = old.id, old.example.step
        recount.count(stale, -1)
        recount.count(fresh)
        store.lessons.renew(fresh)
    recount.save(store, layer)


def _renewed(old: Note, copy: Note) -> Note:
    if any(old.sender) or not any(copy.sender):
        return replace(old, features=copy.features)
    # Its sender is known only now. Unless somebody has just judged it again, it is one old label among many.
    in_bulk, moment = copy.in_bulk or copy.presumed, old.taught_at * 10**6
    return replace(old, features=copy.features, sender=copy.sender, moment=moment, in_bulk=in_bulk)


def remove_words(store: Store, layer: str, is_wanted: Callable[[Keys], NDArray[np.bool]]) -> bool:
    """Take words out of the lessons themselves, so that the counts stay their sum. True if any went."""
    ids, has_changed = store.lessons.oldest_first(layer), False
    for lessons in store.lessons.load(ids):
        shortened = []
        for lesson in lessons:
            old = lesson.example
            if not (stays := is_wanted(old.keys)).all():
                lesson.example = Example(old.is_spam, old.keys[stays], old.uses[stays], old.step)
                shortened.append(lesson)
        store.lessons.save_words(shortened)
        has_changed = has_changed or bool(shortened)
    if has_changed:
        drop_counts(store, layer)
        count_lessons(store, layer, ids)
    return has_changed

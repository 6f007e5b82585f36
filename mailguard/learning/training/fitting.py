"""Changes a layer's lessons and counts together. Call these inside `store.changing()`."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from mailguard.learning.training.agreement import in_doubt
from mailguard.learning.training.method import learn_a_few, learn_afresh
from mailguard.learning.training.refitting import fit_mark
from mailguard.scoring.layer import Layer
from mailguard.scoring.learner import Example, Learner
from mailguard.store.lessons import AGREED, CATEGORY_PREFIX, SITE, Lesson
from mailguard.store.store import Store


def amend(store: Store, layer: str, model: Layer, removed: Sequence[int], added: Sequence[Lesson]) -> Layer:
    """Subtract some lessons and learn others. `model` is the layer as it stands, with the site beneath it."""
    learner, categories = Learner(model), Categories()
    for lessons in store.lessons.load(removed):
        learner.count([lesson.example for lesson in lessons], -1)
        categories.count(lessons, -1)
    store.lessons.remove(removed)
    learn_a_few(learner, added)
    categories.count(added)
    store.lessons.add(layer, added)
    store.words.add(layer, *learner.changes())
    categories.add_to(store)
    return learner.layer()


def tally(store: Store, layer: str, ids: Sequence[int], sign: int = 1) -> None:
    """Count stored lessons with the steps that they have or, with a sign of -1, subtract and remove them."""
    if not ids:
        return
    learner, categories = Learner(), Categories()
    for lessons in store.lessons.load(ids):
        learner.count([lesson.example for lesson in lessons], sign)
        categories.count(lessons, sign)
    if sign < 0:
        store.lessons.remove(ids)
    store.words.add(layer, *learner.changes())
    categories.add_to(store)


def refit(store: Store, layer: str, beneath: Layer, upheld: Sequence[int] = ()) -> Layer:
    """Work the layer out afresh, so that it depends on which lessons it has and not on their history.

    The lessons in `upheld` then have the last word, in that order.
    """
    learner, categories = Learner(beneath), Categories()
    stored_steps: dict[int, int] = {}

    def load(ids: list[int]) -> Iterator[list[Lesson]]:
        for lessons in store.lessons.load(ids):
            unseen = [lesson for lesson in lessons if lesson.id not in stored_steps]
            stored_steps.update({lesson.id: lesson.example.step for lesson in unseen})
            categories.count(unseen)
            yield lessons

    steps = learn_afresh(learner, store.lessons.ids(layer, "spam"), store.lessons.ids(layer, "ham"), load)
    by_rule = dict(steps)
    for lessons in store.lessons.load(upheld):
        for lesson in lessons:
            lesson.example.step = steps[lesson.id]
            learner.uphold(in_doubt(learner.layer(), [lesson.example]))
            steps[lesson.id] = lesson.example.step
    store.lessons.save_steps(
        [(step, number) for number, step in steps.items() if step != stored_steps[number]]
    )
    drop_counts(store, layer)
    store.words.add(layer, *learner.changes())
    store.words.mark_fitted(layer, current_mark(store, layer, is_final=steps == by_rule))
    categories.add_to(store)
    return learner.layer()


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


class Categories:
    """Each category is a layer of plain counts, which repeats some of the site's ham."""

    def __init__(self) -> None:
        self.learners: defaultdict[str, Learner] = defaultdict(Learner)

    def count(self, lessons: Iterable[Lesson], sign: int = 1) -> None:
        examples = defaultdict(list)
        for lesson in lessons:
            if lesson.note.category:
                examples[lesson.note.category].append(
                    Example(False, lesson.example.keys, lesson.example.uses)
                )
        for category, some in examples.items():
            self.learners[category].count(some, sign)

    def add_to(self, store: Store) -> None:
        for category, learner in self.learners.items():
            store.words.add(CATEGORY_PREFIX + category, *learner.changes())

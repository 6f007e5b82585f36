"""Gives today's tokens to lessons that older features made. Call this inside `store.changing()`."""

from collections.abc import Sequence
from dataclasses import replace

from mailguard.learning.training.fitting import Categories
from mailguard.learning.training.intake import Intake
from mailguard.learning.training.method import corrects
from mailguard.scoring.learner import Learner
from mailguard.store.lessons import Note, chunks
from mailguard.store.store import Store


def stale_among(store: Store, layer: str, intake: Intake) -> list[int]:
    """The lessons of which the intake has a fresher copy, less those that it is about to correct."""
    return [
        number
        for digest, (number, old) in store.lessons.find(layer, list(intake.notes)).items()
        if old.features < intake.notes[digest].features and not corrects(intake.notes[digest], old)
    ]


def refresh(store: Store, layer: str, ids: Sequence[int], intake: Intake) -> None:
    """Each keeps its label, teacher, date and step."""
    learner, categories = Learner(), Categories()
    for some in chunks(ids):
        [stale] = store.lessons.load(some)
        fresh = list(intake.lessons([_renewed(one.note, intake.notes[one.note.digest]) for one in stale]))
        for old, new in zip(stale, fresh, strict=True):
            new.id, new.example.step = old.id, old.example.step
        for lessons, sign in ((stale, -1), (fresh, 1)):
            learner.count([lesson.example for lesson in lessons], sign)
            categories.count(lessons, sign)
        store.lessons.renew(fresh)
    store.words.add(layer, *learner.changes())
    categories.add_to(store)


def _renewed(old: Note, copy: Note) -> Note:
    if any(old.sender) or not any(copy.sender):
        return replace(old, features=copy.features)
    # Its sender is known only now. Unless somebody has just judged it again, it is one old label among many.
    in_bulk, moment = copy.in_bulk or copy.presumed, old.taught_at * 10**6
    return replace(old, features=copy.features, sender=copy.sender, moment=moment, in_bulk=in_bulk)

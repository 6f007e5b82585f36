"""How lessons are learned, wherever they are kept. `train` and `evaluate` both learn through this."""

from collections.abc import Callable, Iterable, Sequence

from mailguard.scoring.learner import Learner, interleave
from mailguard.store.lessons import Lesson, Note
from mailguard.store.presumed import TEACHERS


def outranks(note: Note, earlier: Note) -> bool:
    """Which of two copies that are taught together counts, whatever order they come in.

    A judgement beats a presumption, and then ham beats spam.
    """
    ranks = [(not copy.presumed, copy.label == "ham", copy.category) for copy in (note, earlier)]
    return ranks[0] > ranks[1]


def corrects(note: Note, known: Note) -> bool:
    """Whether a message that is a lesson already must be unlearned, and learned anew."""
    if known.teacher in TEACHERS and known.presumed and note.teacher not in TEACHERS:
        # The daemon's own lesson leaves some of the message out, and is counted apart.
        return True
    agrees = note.label == known.label and note.category in ("", known.category)
    return not agrees and (known.presumed or not note.presumed)


def learn_a_few(learner: Learner, lessons: Sequence[Lesson]) -> None:
    """Learn the lessons on top of what the learner knows, without a refit."""
    by_digest = sorted(lessons, key=lambda lesson: lesson.note.digest)
    spam, ham = (
        [lesson.example for lesson in by_digest if lesson.note.label == label] for label in ("spam", "ham")
    )
    examples = interleave(spam, ham)
    learner.learn(examples)
    learner.settle(examples[:-1])


def learn_afresh(
    learner: Learner,
    spam: Sequence[int],
    ham: Sequence[int],
    load: Callable[[list[int]], Iterable[list[Lesson]]],
) -> dict[int, int]:
    """Learn the lessons with these ids, each class ordered by hash. Returns the step of each.

    `load` gives lessons in the order asked for, a chunk at a time.
    """
    ids = interleave(spam, ham)
    steps: dict[int, int] = {}
    for lessons in load(ids):
        learner.learn([lesson.example for lesson in lessons], settle=False)
        steps |= {lesson.id: lesson.example.step for lesson in lessons}
    for lessons in load([number for number in ids if steps[number]]):
        for lesson in lessons:
            lesson.example.step = steps[lesson.id]
        learner.settle([lesson.example for lesson in lessons])
        steps |= {lesson.id: lesson.example.step for lesson in lessons}
    return steps

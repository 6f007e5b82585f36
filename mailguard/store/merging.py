"""Brings together lessons that are one person's but lie in several layers. Call these in a transaction."""

from collections.abc import Sequence

from mailguard.core.addresses import canonical_address
from mailguard.scoring.learner import Learner
from mailguard.store.db.database import Database, StoreError
from mailguard.store.lessons import SENT, USER_PREFIX, Lessons, Note
from mailguard.store.senders import update_records
from mailguard.store.words import Words, new_stamp


class _FirstLessons(Lessons):
    """The lessons table as it is in version 1, before the later migrations add their columns."""

    columns = "digest, label, category, teacher, presumed, taught_at, 1, 0, 0"

    def _note_change(self, ids: Sequence[int]) -> None:
        """No lesson has a sender yet."""

    def _tell_embeddings(self, ids: Sequence[int]) -> None:
        """No lesson has an embedding yet."""


def canonical_person(name: str) -> str:
    """Never empty for a name that was not, as the empty name is the site's."""
    return canonical_address(name) or name


def canonical_layer(name: str) -> str:
    if not name.startswith(USER_PREFIX):
        return name
    return USER_PREFIX + canonical_person(name.removeprefix(USER_PREFIX))


def standing(note: Note) -> tuple[bool, int, bool]:
    """Of two lessons on one message the greater stays: the judged one, then the later, then the ham."""
    return not note.presumed, note.taught_at, note.label == "ham"


def move_lessons(database: Database, ids: Sequence[int], source: str, target: str) -> None:
    """Move lessons from one person's layer to another, with their counts."""
    lessons = Lessons(database)
    _move(lessons, Words(database), ids, source, target)
    update_records(database, lessons)


def _move(lessons: Lessons, words: Words, ids: Sequence[int], source: str, target: str) -> None:
    if not ids:
        return
    taken, given = Learner(), Learner()
    for batch in lessons.load(ids):
        taken.count([lesson.example for lesson in batch], -1)
        rivals = lessons.find(target, [lesson.note.digest for lesson in batch])
        moved, beaten, dropped = [], [], []
        for lesson in batch:
            rival_id, rival = rivals.get(lesson.note.digest, (0, None))
            if rival and standing(rival) >= standing(lesson.note):
                dropped.append(lesson.id)
                continue
            moved.append(lesson)
            if rival:
                beaten.append(rival_id)
        for losers in lessons.load(beaten):
            given.count([lesson.example for lesson in losers], -1)
        given.count([lesson.example for lesson in moved])
        lessons.remove(beaten + dropped)
        lessons.move([lesson.id for lesson in moved], target)
    words.add(source, *taken.changes())
    words.add(target, *given.changes())


def respell_people(database: Database) -> None:
    """The migration to version 2, in which every person has the canonical spelling of their address."""
    lessons = _FirstLessons(database)
    for layer in lessons.layers():
        # Damage must not keep the store from opening, or no backup could be restored over it.
        if (canonical := canonical_layer(layer)) != layer and _are_sound(database, layer, canonical):
            _move(lessons, Words(database, lessons), lessons.oldest_first(layer), layer, canonical)
    for teacher in lessons.teachers(SENT):
        if (canonical := canonical_person(teacher)) != teacher:
            sql = "UPDATE lessons SET teacher = ? WHERE layer = ? AND teacher = ?"
            database.query(sql, [canonical, SENT, teacher])
    # This has every host bring its snapshot up to date.
    database.query("UPDATE meta SET value = ? WHERE name = 'stamp'", [new_stamp()])


def _are_sound(database: Database, *layers: str) -> bool:
    lessons = _FirstLessons(database)
    try:
        for layer in layers:
            Words(database).layer(layer)
            for _ in lessons.load(lessons.oldest_first(layer)):
                pass
    except StoreError:
        return False
    return True

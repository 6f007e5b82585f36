"""Lessons: each message that was taught, with the tokens and the step that it added to the counts."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from mailguard.authentication.sender import NOBODY, Sender
from mailguard.config.tenants import TENANT_PREFIX
from mailguard.core.verdict import Label
from mailguard.message.features.version import FEATURES
from mailguard.scoring.learner import Example
from mailguard.store.db.database import Database, StoreError, checksum, placeholders
from mailguard.store.embeddings import Embeddings

if TYPE_CHECKING:
    from mailguard.core.clock import Horizon

T = TypeVar("T")

SITE = ""
"""The layer that counts for everybody."""
USER_PREFIX, CATEGORY_PREFIX, SENT = "user:", "category:", "sent"
AGREED = "agreed"
"""The layer of what the site has from its users' lessons. It has counts only."""
TENANTS_LAYERS = USER_PREFIX + TENANT_PREFIX
"""Starts the name of a tenant's layer, which is kept as a person's is."""
SHARE_PREFIX = "share:"
"""Put before a person's layer, it names those of their lessons that are in the agreed layer."""
CATEGORY_NAME = "[A-Za-z0-9][A-Za-z0-9._-]{0,39}"
LABELS: tuple[Label, Label] = ("spam", "ham")

_SENDER = "sender_address, sender_domain, sender_route, accused"
_COLUMNS = f"digest, label, category, teacher, presumed, taught_at, features, moment, in_bulk, {_SENDER}"


@dataclass(frozen=True, slots=True)
class Note:
    """What is recorded about a lesson, beside its words."""

    digest: bytes
    label: Label
    category: str = ""
    teacher: str = ""
    presumed: bool = False
    """The mail only lay where it had been filed. Nobody judged it."""
    taught_at: int = 0
    features: int = FEATURES
    """The version of the features that made its tokens."""
    moment: int = 0
    """In microseconds, to put a sender's lessons in order. Those taught together share it."""
    in_bulk: bool = False
    sender: Sender = NOBODY


@dataclass(slots=True)
class Lesson:
    note: Note
    example: Example
    id: int = 0


def layer_of(user: str) -> str:
    """The layer for an address from `PeopleSettings.person`, or a tenant's `owner_of`. None is the site."""
    return USER_PREFIX + user if user else SITE


def agreed_in(tenant: str) -> str:
    """The layer of what a tenant has from its own users' lessons, or with no name the site from all."""
    return f"{AGREED}:{tenant}" if tenant else AGREED


def chunks(items: Sequence[T], size: int = 250) -> Iterator[Sequence[T]]:
    return (items[at : at + size] for at in range(0, len(items), size))


class Lessons:
    columns = _COLUMNS

    def __init__(self, database: Database) -> None:
        self._database = database
        self.changed: set[tuple[str, str, Sender]] = set()
        """The layer, teacher and sender of lessons whose senders' records are yet to be updated."""

    def find(self, layer: str, digests: Sequence[bytes]) -> dict[bytes, tuple[int, Note]]:
        """The id and note of each message that is a lesson."""
        found: dict[bytes, tuple[int, Note]] = {}
        for some in chunks(digests):
            sql = (
                f"SELECT id, {self.columns} FROM lessons WHERE layer = ? AND digest IN ({placeholders(some)})"
            )
            found |= {row[1]: (row[0], _note(row[1:])) for row in self._database.query(sql, [layer, *some])}
        return found

    def ids(self, layer: str, label: Label) -> list[int]:
        """In an order that depends on the messages alone, not on when they were taught."""
        sql = "SELECT id FROM lessons WHERE layer = ? AND label = ? ORDER BY digest"
        return [row[0] for row in self._database.query(sql, [layer, label])]

    def layers(self) -> list[str]:
        return sorted(row[0] for row in self._database.query("SELECT DISTINCT layer FROM lessons"))

    def oldest_first(self, layer: str, label: Label | None = None) -> list[int]:
        # Lessons of one moment go by digest, which mixes the classes of a bulk `train`.
        sql = "SELECT id FROM lessons WHERE layer = ? AND label IN (?, ?) ORDER BY taught_at, digest"
        return [row[0] for row in self._database.query(sql, [layer, label or "spam", label or "ham"])]

    def past(self, layer: str, horizon: "Horizon") -> list[int]:
        sql = "SELECT id, taught_at FROM lessons WHERE layer = ? AND taught_at < ? ORDER BY taught_at, digest"
        rows = self._database.query(sql, [layer, int(horizon.before)])
        return [number for number, taught_at in rows if horizon.is_past(taught_at)]

    def taught_by(self, layer: str, teacher: str) -> list[int]:
        sql = "SELECT id FROM lessons WHERE layer = ? AND teacher = ?"
        return [row[0] for row in self._database.query(sql, [layer, teacher])]

    def teachers(self, layer: str) -> list[str]:
        sql = "SELECT DISTINCT teacher FROM lessons WHERE layer = ?"
        return [row[0] for row in self._database.query(sql, [layer])]

    def stale(self) -> Counter[str]:
        """How many lessons of each layer were made by older features."""
        sql = "SELECT layer, count(*) FROM lessons WHERE features < ? AND layer != ? GROUP BY layer"
        return Counter({row[0]: row[1] for row in self._database.query(sql, [FEATURES, SENT])})

    def load(self, ids: Sequence[int]) -> Iterator[list[Lesson]]:
        """The lessons in the order given, a few at a time."""
        for some in chunks(ids):
            sql = (
                f"SELECT id, step, keys, uses, checksum, {self.columns} FROM lessons "
                f"JOIN lesson_words USING (id) WHERE id IN ({placeholders(some)})"
            )
            lessons = {}
            for number, step, keys, uses, expected, *row in self._database.query(sql, some):
                if not (type(keys) is type(uses) is bytes and checksum(keys, uses) == expected):
                    raise StoreError(f"{self._database.location}: lesson {number} is damaged")
                note = _note(row)
                words = np.frombuffer(keys, "<u8"), np.frombuffer(uses, np.uint8)
                lessons[number] = Lesson(note, Example(note.label == "spam", *words, step), number)
            if len(lessons) < len(some):
                raise StoreError(f"{self._database.location}: some lessons have lost their words")
            yield [lessons[number] for number in some]

    def add(self, layer: str, lessons: Sequence[Lesson]) -> None:
        """Store them, and give them their ids."""
        last_id = self._database.query("SELECT coalesce(max(id), 0) FROM lessons")[0][0]
        for number, lesson in enumerate(lessons, last_id + 1):
            lesson.id = number
        notes = [(lesson.id, layer, lesson.example.step, *_row(lesson.note)) for lesson in lessons]
        self._database.insert("lessons", f"id, layer, step, {_COLUMNS}", notes)
        words = [(lesson.id, *_words(lesson.example)) for lesson in lessons]
        self._database.insert("lesson_words", "id, keys, uses, checksum", words)
        self._note_change([lesson.id for lesson in lessons if any(lesson.note.sender)])

    def remove(self, ids: Sequence[int]) -> None:
        self._note_change(ids)
        for some in chunks(ids):
            for table in ("lessons", "lesson_words"):
                self._database.query(f"DELETE FROM {table} WHERE id IN ({placeholders(some)})", some)
        self._tell_embeddings(ids)

    def move(self, ids: Sequence[int], layer: str) -> None:
        self._note_change(ids)
        for some in chunks(ids):
            self._database.query(
                f"UPDATE lessons SET layer = ? WHERE id IN ({placeholders(some)})", [layer, *some]
            )
        self._note_change(ids)
        self._tell_embeddings(ids)

    def save_steps(self, steps: Sequence[tuple[int, int]]) -> None:
        """Set the step of each (step, id)."""
        self._database.execute_many("UPDATE lessons SET step = ? WHERE id = ?", steps)

    def save_words(self, lessons: Sequence[Lesson]) -> None:
        rows = [(*_words(lesson.example), lesson.id) for lesson in lessons]
        self._database.execute_many(
            "UPDATE lesson_words SET keys = ?, uses = ?, checksum = ? WHERE id = ?", rows
        )

    def renew(self, lessons: Sequence[Lesson]) -> None:
        """Replace the words of each, and what is known of where they came from."""
        self.save_words(lessons)
        self.save_notes([(lesson.id, lesson.note) for lesson in lessons])
        versions = [(lesson.note.features, lesson.id) for lesson in lessons]
        self._database.execute_many("UPDATE lessons SET features = ? WHERE id = ?", versions)

    def save_notes(self, notes: Sequence[tuple[int, Note]]) -> None:
        """Change who taught each (id, note), and when. The counts do not depend on that."""
        sql = "UPDATE lessons SET teacher = ?, presumed = ?, taught_at = ? WHERE id = ?"
        self._database.execute_many(sql, [(*_row(note)[3:6], number) for number, note in notes])
        # A copy that has lost its headers says nothing against what an earlier one proved.
        proven = [(number, note) for number, note in notes if any(note.sender)]
        self._note_change([number for number, _ in notes])
        sql = "UPDATE lessons SET moment = ?, in_bulk = ? WHERE id = ?"
        self._database.execute_many(sql, [(*_row(note)[7:9], number) for number, note in notes])
        sql = f"UPDATE lessons SET ({_SENDER}) = (?, ?, ?, ?) WHERE id = ?"
        self._database.execute_many(sql, [(*note.sender, number) for number, note in proven])
        self._note_change([number for number, _ in notes])
        self._tell_embeddings([number for number, _ in notes])

    def _tell_embeddings(self, ids: Sequence[int]) -> None:
        for some in chunks(ids):
            Embeddings(self._database).follow(some)

    def _note_change(self, ids: Sequence[int]) -> None:
        for some in chunks(ids):
            sql = f"SELECT layer, teacher, {_SENDER} FROM lessons WHERE id IN ({placeholders(some)})"
            rows = self._database.query(sql, some)
            self.changed |= {(layer, teacher, Sender(*rest)) for layer, teacher, *rest in rows if any(rest)}


def _note(row: Sequence[Any]) -> Note:
    digest, label, category, teacher, presumed, taught_at, features, moment, in_bulk, *sender = row
    about = features, moment, bool(in_bulk), Sender(*sender)
    return Note(digest, label, category, teacher, bool(presumed), taught_at, *about)


def _row(note: Note) -> tuple[object, ...]:
    about = note.features, note.moment, int(note.in_bulk), *note.sender
    return note.digest, note.label, note.category, note.teacher, int(note.presumed), note.taught_at, *about


def _words(example: Example) -> tuple[bytes, bytes, int]:
    blobs = example.keys.astype("<u8", copy=False).tobytes(), example.uses.tobytes()
    return *blobs, checksum(*blobs)

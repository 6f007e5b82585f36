"""Whom each user trusts: those that they write to, and those whose mail was released to them.

Each pair is a lesson in the record of sent mail, as hashes. `store/known_parties.py` gives its words.
"""

import hashlib
import time
from collections.abc import Iterable, Mapping
from dataclasses import replace
from itertools import chain

import numpy as np

from mailguard.authentication.sender import Sender, address_hash, as_released, sender_in, with_sender
from mailguard.learning.training.fitting import count_lessons
from mailguard.learning.training.intake import Material
from mailguard.learning.training.trainer import Teaching, Trainer
from mailguard.message.features.tokens import Keys
from mailguard.message.headers.fields import Field
from mailguard.scoring.learner import Example
from mailguard.store.known_parties import party_keys
from mailguard.store.lessons import SENT, SITE, Lesson, Note
from mailguard.store.senders import within

MAX_RECIPIENTS = 50
"""Mail to more is a mailing, and no correspondence."""
_MAX_WORDS = 20
"""Room for a few names of one correspondent."""

_ROBOT_FIELDS = (b"x-autoreply", b"x-autorespond", b"x-autoresponder", b"x-failed-recipients")
_ROBOT_VALUES = {
    b"auto-submitted": (b"auto",),
    b"precedence": (b"bulk", b"junk", b"list", b"auto"),
    b"content-type": (b"multipart/report",),
}


def is_automatic(fields: Iterable[Field]) -> bool:
    """A bounce, a read receipt or an out-of-office reply goes to spammers too."""
    return any(
        name.lower() in _ROBOT_FIELDS or value.strip().lower().startswith(_ROBOT_VALUES.get(name.lower(), ()))
        for name, value in fields
    )


def note_correspondents(
    trainer: Trainer,
    written: Iterable[tuple[str, str]],
    are_answers: bool = False,
    names: Mapping[str, str] | None = None,
) -> None:
    """Record each (the person who wrote, the address that they wrote to), with that address's display name.

    New mail sets aside the site's earlier lesson about that address. An answer does not, as spam is answered.
    """
    pairs = []
    for person, address in written:
        name, tenant = (names or {}).get(address.lower(), ""), trainer.config.tenancy.of_person(person)
        pairs.append((person, address_hash(address), party_keys(person, address, name, tenant)))
    _note(trainer, pairs, are_answers)


def learn_release(trainer: Trainer, material: Material, people: Iterable[str], layer: str = SITE) -> None:
    """For a release by an operator: its words teach their layer, but only `people` trust its sender."""
    sender = sender_in(material.passages)
    sender = sender._replace(address=as_released(sender.address), domain=0)
    material = replace(material, passages=with_sender(material.passages, sender))
    trainer.learn([Teaching(material, "ham", teacher="release")], layer)
    no_words = np.empty(0, np.uint64)
    _note(trainer, [(person, sender.address, no_words) for person in people if sender.address], False)


def _note(trainer: Trainer, pairs: list[tuple[str, int, Keys]], is_timeless: bool) -> None:
    """Each is (a person, a sender's hash, its words). A timeless one keeps its place among the lessons."""
    moment, store = 0 if is_timeless else time.time_ns() // 1000, trainer.store
    lessons: dict[bytes, Lesson] = {}
    for person, name, keys in pairs:
        digest = hashlib.sha256(f"{name} {person}".encode()).digest()[:16]
        tenant = trainer.config.tenancy.of_person(person)
        sender = Sender(name, route=within(tenant, name) if tenant else 0)
        note = Note(digest, "ham", "", person, False, int(time.time()), sender=sender, moment=moment)
        lessons[digest] = Lesson(
            note, _example(np.union1d(keys, lessons[digest].example.keys) if digest in lessons else keys)
        )
    if not lessons:
        return
    with trainer.changing():
        known = store.lessons.find(SENT, list(lessons))
        unchanged, outgrown = [], []
        for old in chain.from_iterable(store.lessons.load([number for number, _ in known.values()])):
            lesson = lessons[old.note.digest]
            lesson.note = replace(lesson.note, moment=moment or old.note.moment)
            keys = np.union1d(old.example.keys, lesson.example.keys)
            if len(old.example.keys) < len(keys) <= _MAX_WORDS:
                lesson.example = _example(keys)
                outgrown.append(old.id)
            else:
                unchanged.append((old.id, lessons.pop(old.note.digest).note))
        store.lessons.save_notes(unchanged)
        count_lessons(store, SENT, outgrown, -1)
        store.lessons.add(SENT, list(lessons.values()))
        count_lessons(store, SENT, [lesson.id for lesson in lessons.values()])


def _example(keys: Keys) -> Example:
    return Example(False, keys, np.ones(len(keys), np.uint8))

"""Whom each user trusts: those that they write to, and those whose mail was released to them.

Each pair is a lesson without words in the record of sent mail, as hashes.
"""

import hashlib
import time
from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from mailguard.authentication.sender import Sender, address_hash, as_released, sender_in, with_sender
from mailguard.learning.training.fitting import count_lessons
from mailguard.learning.training.intake import Material
from mailguard.learning.training.trainer import Teaching, Trainer
from mailguard.message.headers.fields import Field
from mailguard.scoring.learner import Example
from mailguard.store.lessons import SENT, Lesson, Note

MAX_RECIPIENTS = 50
"""Mail to more is a mailing, and no correspondence."""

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
    trainer: Trainer, written: Iterable[tuple[str, str]], are_answers: bool = False
) -> None:
    """Record each (the person who wrote, the address that they wrote to).

    New mail sets aside the site's earlier lesson about that address. An answer does not, as spam is answered.
    """
    _note(trainer, [(person, address_hash(address)) for person, address in written], are_answers)


def learn_release(trainer: Trainer, material: Material, people: Iterable[str]) -> None:
    """For a release by an administrator: its words teach the site, but only `people` trust its sender."""
    sender = sender_in(material.passages)
    sender = sender._replace(address=as_released(sender.address), domain=0)
    material = replace(material, passages=with_sender(material.passages, sender))
    trainer.learn([Teaching(material, "ham", teacher="release")])
    _note(trainer, [(person, sender.address) for person in people if sender.address], False)


def _note(trainer: Trainer, pairs: list[tuple[str, int]], is_timeless: bool) -> None:
    """Each pair is (a person, a sender's hash). A timeless one keeps its place among the lessons."""
    moment, notes, store = 0 if is_timeless else time.time_ns() // 1000, {}, trainer.store
    for person, name in pairs:
        digest = hashlib.sha256(f"{name} {person}".encode()).digest()[:16]
        notes[digest] = Note(
            digest, "ham", "", person, False, int(time.time()), sender=Sender(name), moment=moment
        )
    if not notes:
        return
    with trainer.changing():
        known = store.lessons.find(SENT, list(notes))
        store.lessons.save_notes(
            [
                (number, replace(notes[old.digest], moment=moment or old.moment))
                for number, old in known.values()
            ]
        )
        no_words = np.empty(0, np.uint64), np.empty(0, np.uint8)
        new = [Lesson(note, Example(False, *no_words)) for note in notes.values() if note.digest not in known]
        store.lessons.add(SENT, new)
        count_lessons(store, SENT, [lesson.id for lesson in new])

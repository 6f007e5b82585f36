"""Whom our users write to. Each pair is a lesson without words in the record of sent mail, as hashes."""

import hashlib
import time
from collections.abc import Iterable

import numpy as np

from mailguard.authentication.sender import Sender, address_hash
from mailguard.message.fields import Field
from mailguard.scoring.learner import Example
from mailguard.store.lessons import SENT, Lesson, Note
from mailguard.training.fitting import tally
from mailguard.training.trainer import Trainer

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


def note_correspondents(trainer: Trainer, written: Iterable[tuple[str, str]]) -> None:
    """Record each (the person who wrote, the address that they wrote to)."""
    moment, notes, store = time.time_ns() // 1000, {}, trainer.store
    for person, address in written:
        sender = Sender(address_hash(address))
        digest = hashlib.sha256(f"{sender.address} {person}".encode()).digest()[:16]
        notes[digest] = Note(digest, "ham", "", person, False, int(time.time()), sender=sender, moment=moment)
    if not notes:
        return
    with trainer.changing():
        known = store.lessons.find(SENT, list(notes))
        store.lessons.save_notes([(number, notes[digest]) for digest, (number, _) in known.items()])
        no_words = np.empty(0, np.uint64), np.empty(0, np.uint8)
        new = [Lesson(note, Example(False, *no_words)) for note in notes.values() if note.digest not in known]
        store.lessons.add(SENT, new)
        tally(store, SENT, [lesson.id for lesson in new])

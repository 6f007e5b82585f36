"""The Message-IDs of mail that our users sent, so that replies to it are recognised.

Each is kept as a lesson in a layer of its own, with a word for each person who may get the reply. That way
it reaches every host's snapshot, is backed up and is erased by the same means as everything else.
"""

import hashlib
import time
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from mailguard.message.features.tokens import Keys
from mailguard.scoring.learner import Example
from mailguard.store.lessons import Lesson, Note


class SentMessage(NamedTuple):
    message_id: bytes
    person: str
    """Who sent it."""
    recipients: Sequence[str] = ()
    """The people that it went to, since a reply to all reaches colleagues among them."""


def reply_keys(message_ids: Sequence[bytes], person: str) -> Keys:
    """Any of these keys makes a message a reply for that person. Sent mail naming nobody counts for all."""
    return _keys([*message_ids, *(_for_person(message_id, person) for message_id in message_ids)])


def sent_lessons(messages: Sequence[SentMessage]) -> list[Lesson]:
    lessons = []
    for message_id, person, recipients in {message.message_id: message for message in messages}.values():
        # The empty name is for the pipe and spamc, which may not be told the recipient.
        keys = np.unique(_keys([_for_person(message_id, name) for name in ("", person, *recipients)]))
        note = Note(_digest(message_id), "ham", teacher=person, taught_at=int(time.time()))
        lessons.append(Lesson(note, Example(False, keys, np.ones(len(keys), np.uint8))))
    return lessons


def _for_person(message_id: bytes, person: str) -> bytes:
    return b"%b>%b" % (message_id, person.encode(errors="replace"))


def _keys(texts: Iterable[bytes]) -> Keys:
    return np.frombuffer(b"".join([_digest(text)[:8] for text in texts]), "<u8")


def _digest(message_id: bytes) -> bytes:
    return hashlib.sha256(message_id).digest()[:16]

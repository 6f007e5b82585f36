"""The Message-IDs of mail that our users sent, so that replies and bounces are recognised.

Each is kept as a lesson in a layer of its own, with a word for each person who may get the reply. That way
it reaches every host's snapshot, is backed up and is erased by the same means as everything else.
"""

import hashlib
import time
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from mailguard.core.addresses import domain_of
from mailguard.message.features.tokens import Keys
from mailguard.scoring.learner import Example
from mailguard.store.lessons import Lesson, Note

BOUNCE_DAYS = 10
"""Servers give up on a message after about five days. Later, its id may only have been kept to be abused."""
_DAY, _WATCHED_MINUTES = 86400, 7 * 24 * 60
_APPLICATION = "\0application"
_SPREAD = np.uint64(0x9E3779B97F4A7C15)


class SentMessage(NamedTuple):
    message_id: bytes
    person: str
    """Who sent it."""
    recipients: Sequence[str] = ()
    """The people that it went to, since a reply to all reaches colleagues among them."""
    login: str | None = ""
    """Who logged in, and may get the bounce. None for an application's mail, whose replies do not count."""


def reply_keys(message_ids: Sequence[bytes], person: str) -> Keys:
    """Any of these keys makes a message a reply for that person. Sent mail naming nobody counts for all."""
    return _keys([*message_ids, *(_for_person(message_id, person) for message_id in message_ids)])


def known_keys(message_ids: Sequence[bytes]) -> Keys:
    """Any of these keys says that somebody here sent one of these messages."""
    return np.concatenate([reply_keys(message_ids, ""), reply_keys(message_ids, _APPLICATION)])


def bounce_keys(message_id: bytes, person: str) -> Keys:
    """Any of these keys says that the person sent it lately. Another host's clock may be ahead."""
    today = int(time.time()) // _DAY
    return _dated(_for_person(message_id, person), today - BOUNCE_DAYS, today + 1)


def watch_keys(sender: str, moment: float) -> Keys:
    """Any of these keys says that a login sent mail as this domain or person in the week before."""
    minute = int(moment) // 60
    return _dated(_for_person(b"", sender), max(minute - _WATCHED_MINUTES, 0), minute)


def sent_lessons(messages: Sequence[SentMessage]) -> list[Lesson]:
    lessons, now = [], int(time.time())
    for message in {message.message_id: message for message in messages}.values():
        keys = np.unique(np.concatenate(list(_keys_of(message, now))))
        note = Note(_digest(message.message_id), "ham", teacher=message.person, taught_at=now)
        lessons.append(Lesson(note, Example(False, keys, np.ones(len(keys), np.uint8))))
    return lessons


def _keys_of(message: SentMessage, now: int) -> Iterator[Keys]:
    message_id, person, recipients, login = message
    for name in (person, login or person):
        yield _dated(_for_person(message_id, name), now // _DAY, now // _DAY)
    if login is None:
        yield _keys([_for_person(message_id, _APPLICATION)])
        return
    # The empty name is for the pipe and spamc, which may not be told the recipient.
    yield _keys([_for_person(message_id, name) for name in ("", person, *recipients)])
    for name in (person, domain_of(person) or person):
        yield _dated(_for_person(b"", name), now // 60, now // 60)


def _dated(text: bytes, first: int, last: int) -> Keys:
    """A key for each of these days or minutes."""
    return _keys([b"dated " + text]) + np.arange(first, last + 1, dtype=np.uint64) * _SPREAD


def _for_person(message_id: bytes, person: str) -> bytes:
    return b"%b>%b" % (message_id, person.encode(errors="replace"))


def _keys(texts: Iterable[bytes]) -> Keys:
    return np.frombuffer(b"".join([_digest(text)[:8] for text in texts]), "<u8")


def _digest(message_id: bytes) -> bytes:
    return hashlib.sha256(message_id).digest()[:16]

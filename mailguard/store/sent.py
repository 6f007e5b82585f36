"""The Message-IDs of mail that our users sent, so that replies to it are recognised.

Each is kept as a lesson of one word in a layer of its own. That way it reaches every host's snapshot, is
backed up and is erased by the same means as everything else.
"""

import hashlib
import time
from collections.abc import Iterable, Sequence

import numpy as np

from mailguard.features.tokens import Keys
from mailguard.scoring.learner import Example
from mailguard.store.lessons import Lesson, Note


def sent_keys(message_ids: Iterable[bytes]) -> Keys:
    return np.frombuffer(b"".join([_digest(message_id)[:8] for message_id in message_ids]), "<u8")


def sent_lessons(sent: Sequence[tuple[bytes, str]]) -> list[Lesson]:
    """From (Message-ID, the person who sent it)."""
    return [
        Lesson(
            Note(_digest(message_id), "ham", teacher=person, taught_at=int(time.time())),
            Example(False, sent_keys([message_id]), np.ones(1, np.uint8)),
        )
        for message_id, person in dict(sent).items()
    ]


def _digest(message_id: bytes) -> bytes:
    return hashlib.sha256(message_id).digest()[:16]

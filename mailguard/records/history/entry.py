"""One message in the history, and the little of it that is kept."""

import re
from datetime import datetime
from typing import NamedTuple

import msgspec
import numpy as np

from mailguard.core.safetext import printable
from mailguard.core.verdict import CheckResult, Label
from mailguard.message.features.tokens import Keys
from mailguard.message.headers.field_text import field_text, shown_text
from mailguard.message.mime.content import Content
from mailguard.message.parsed import ParsedMessage
from mailguard.records.history.kept import Kept
from mailguard.scoring.evidence import Evidence
from mailguard.scoring.scores import Floats

TURNED_AWAY = "turned-away"
"""The `rule` of mail that was deferred or refused before its text came."""

_SHOWN_BYTES = 2000
_SHOWN_CHARACTERS = 300
_MOST_AUTHORS = 3
_RECEIVED_ID = re.compile(rb"id(?<=\sid)\s+([\w.-]{1,80})")


class Fate(msgspec.Struct, frozen=True):
    """What became of a message for one of its recipients."""

    recipient: str
    verdict: str
    score: float
    rule: str
    action: str
    status: str
    reply: str
    would: str


class CheckSummary(msgspec.Struct, frozen=True):
    """What one check found."""

    check: str
    outcome: str
    sentence: str
    reason: str = ""
    """A code for the sentence, where the check and outcome do not say it all."""

    @classmethod
    def of(cls, result: CheckResult) -> "CheckSummary":
        code = result.reason.code if result.reason else ""
        return cls(result.check, result.outcome, printable(result.sentence, _SHOWN_BYTES), code)


class Taught(msgspec.Struct, frozen=True):
    """A lesson that the store has of a message."""

    user: str
    """Empty for the site."""
    label: Label
    time: datetime
    teacher: str
    presumed: bool
    """Nobody judged the message."""
    category: str


class Entry(msgspec.Struct, frozen=True):
    """What became of one message. Where its recipients' verdicts differ, this has the mildest."""

    id: str
    time: datetime
    host: str
    via: str
    client: str
    sender: str
    recipients: list[str]
    author: str
    subject: str
    verdict: str
    score: float
    rule: str
    action: str
    status: str
    reply: str
    taught: str
    """The site's label for it, or else the latest user's. Empty if nobody has judged it."""
    would: str
    """If it was only observed, the action that would have been taken."""
    other_verdict: str
    """If it was only observed, the other filter's: `spam`, `unsure`, `ham`, or `none` if it left none."""
    login: str
    """Who logged in to send it, if it is outgoing mail."""
    checks: list[CheckSummary]
    fates: list[Fate]
    lessons: list[Taught]


class Excerpt(NamedTuple):
    """Enough to explain a verdict and to learn from the message, without holding on to either."""

    author: str = ""
    subject: str = ""
    message_id: str = ""
    mentions: str = ""
    """What else it can be found by."""
    authors: tuple[str, ...] = ()
    digest: bytes = b""
    """The same for each attempt to deliver the message."""
    kept: bytes = b""
    weights: bytes = b""
    """Empty unless its text is kept and was scored."""

    @classmethod
    def of(cls, message: ParsedMessage, kept: Kept, weights: bytes) -> "Excerpt":
        return cls(
            *headlines(message.content),
            _mentions(message.content),
            tuple(message.authors[:_MOST_AUTHORS]),
            message.digest,
            kept.pack(),
            weights,
        )

    @classmethod
    def of_unscored(cls, content: Content) -> "Excerpt":
        return cls(*headlines(content), _mentions(content))


def headlines(content: Content) -> tuple[str, str, str]:
    """From, Subject and Message-ID, as a mail client shows them."""
    return (
        _shortened(field_text(content, b"from")),
        _shortened(field_text(content, b"subject")),
        _shortened(field_text(content, b"message-id")),
    )


def _mentions(content: Content) -> str:
    """To, Cc, and the queue id that the last server gave."""
    named = content.named
    queued = _RECEIVED_ID.search(named.get(b"received", b""), 0, _SHOWN_BYTES)
    values = queued[1] if queued else b"", named.get(b"to", b""), named.get(b"cc", b"")
    return _shortened(shown_text(b" ".join(values)[:_SHOWN_BYTES], content.charset), _SHOWN_BYTES)


def pack_weights(evidence: Evidence) -> bytes:
    """The keys can be made again from the passages, so only their sum is kept, as a check."""
    return _checksum(evidence.keys) + evidence.weights.astype("<f4").tobytes()


def unpack_weights(packed: bytes, keys: Keys) -> Floats | None:
    """The weight of each key, or None if the text was cut into other tokens when it was scored."""
    return np.frombuffer(packed, "<f4", offset=8).astype(float) if packed[:8] == _checksum(keys) else None


def _checksum(keys: Keys) -> bytes:
    return int(np.add.reduce(keys)).to_bytes(8, "little")


def _shortened(text: str, most: int = _SHOWN_CHARACTERS) -> str:
    if not text.isascii():
        # Wide spaces and joiners are ordinary in many scripts, and would be shown as escapes.
        text = " ".join(text.replace("\u200c", " ").replace("\u200d", "").split())
    return text[:most]

"""One message in the history, and the little of it that is kept."""

from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

import msgspec
import numpy as np

from mailguard.features.passages import Passage
from mailguard.features.tokens import Keys
from mailguard.message.fields import Field, decode_field
from mailguard.message.parsed import ParsedMessage
from mailguard.plumbing.safetext import printable
from mailguard.scoring.evidence import Evidence
from mailguard.scoring.scores import Floats
from mailguard.verdict import CheckResult

_SHOWN_BYTES = 2000
_SHOWN_CHARACTERS = 300
_MOST_AUTHORS = 3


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

    @classmethod
    def of(cls, result: CheckResult) -> "CheckSummary":
        return cls(result.check, result.outcome, printable(result.sentence, _SHOWN_BYTES))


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
    would: str
    """If it was only observed, the action that would have been taken."""
    other_verdict: str
    """If it was only observed, the other filter's: `spam`, `unsure`, `ham`, or `none` if it left none."""
    login: str
    """Who logged in to send it, if it is outgoing mail."""
    checks: list[CheckSummary]
    fates: list[Fate]


class Excerpt(NamedTuple):
    """Enough to explain a verdict and to learn from the message, without holding on to either."""

    author: str = ""
    subject: str = ""
    message_id: str = ""
    authors: tuple[str, ...] = ()
    digest: bytes = b""
    passages: bytes = b""
    weights: bytes = b""

    @classmethod
    def of(cls, message: ParsedMessage, passages: list[Passage], evidence: Evidence) -> "Excerpt":
        return cls(
            *headlines(message.fields),
            tuple(message.authors[:_MOST_AUTHORS]),
            message.digest,
            msgspec.msgpack.encode(passages),
            # The keys can be made again from the passages, so only their sum is kept, as a check.
            _checksum(evidence.keys) + evidence.weights.astype("<f4").tobytes(),
        )


def headlines(fields: list[Field]) -> tuple[str, str, str]:
    """From, Subject and Message-ID, as a mail client shows them."""
    named = dict(reversed(fields))
    return (
        _shown(named.get(b"from", b"")),
        _shown(named.get(b"subject", b"")),
        _shown(named.get(b"message-id", b"")),
    )


def pack_checks(results: Sequence[CheckResult]) -> str:
    return msgspec.json.encode(list(map(CheckSummary.of, results))).decode() if results else ""


def unpack_checks(packed: str) -> list[CheckSummary]:
    return msgspec.json.decode(packed, type=list[CheckSummary]) if packed else []


def unpack_passages(packed: bytes) -> list[Passage]:
    return msgspec.msgpack.decode(packed, type=list[Passage])


def unpack_weights(packed: bytes, keys: Keys) -> Floats | None:
    """The weight of each key, or None if the text was cut into other tokens when it was scored."""
    return np.frombuffer(packed, "<f4", offset=8).astype(float) if packed[:8] == _checksum(keys) else None


def _checksum(keys: Keys) -> bytes:
    return int(np.add.reduce(keys)).to_bytes(8, "little")


def _shown(value: bytes) -> str:
    text = decode_field(value[:_SHOWN_BYTES]).decode(errors="replace")
    if not text.isascii():
        # Wide spaces and joiners are ordinary in many scripts, and would be shown as escapes.
        text = text.replace("\u200c", " ").replace("\u200d", "")
    return " ".join(text.split())[:_SHOWN_CHARACTERS]

"""The envelope of a held message, which says for whom it is still held."""

import json
import zlib
from collections.abc import Iterable
from typing import NamedTuple

import msgspec

from mailguard.core.envelope import Signing
from mailguard.core.errors import MailguardError
from mailguard.delivery.transaction import Address

VERSION = 2
WAITING, IN_DOUBT, SETTLED = "w", "?", "-"
"""A recipient's state. In doubt, it is still held, but a release may have reached them."""
DISCARDED = {WAITING: "d", IN_DOUBT: "D"}
"""What those states become when the recipient deletes it. It is still held, so that they can undo that."""
STATES_AT = len('{"states": "')
"""Where the states stand in a packed envelope, so that they can be changed in place on a full disk."""


class DamagedError(MailguardError):
    """A held message, or its envelope, is not as it was written."""


class HoldReason(NamedTuple):
    """Why it was held for one recipient."""

    score: float
    rule: str
    is_local: bool = False
    """The mail server said that it keeps this recipient's mailbox."""


class HeldEnvelope(msgspec.Struct, frozen=True):
    id: str
    held_at: float
    sender: Address
    recipients: list[Address]
    origin: dict[str, str]
    from_stranger: bool
    trace: str
    """Our Received header."""
    score: float
    author: str
    subject: str
    genuine_results: int = 1
    """How many of the topmost Authentication-Results in our servers' names are really theirs."""
    results_header: str = ""
    """The value of our own Authentication-Results."""
    check_passages: list[tuple[str, str]] = []
    """What the checks added to its words, so that a lesson has the answers of the day that it came."""
    leaves: bool = False
    """It is outgoing mail, which gets none of our marks."""
    signs: list[str] = []
    """The signs of deception, which a release names too."""
    signing: Signing | None = None
    """Settled when it came, since a release no longer shows who sent it."""
    reasons: list[HoldReason] = []
    states: str = ""
    """A letter for each recipient."""
    size: int | None = None
    checksum: int | None = None
    restored_at: float = 0
    """When it came back from a backup. Its days count from then."""
    version: int = VERSION

    def __post_init__(self) -> None:
        count = len(self.recipients)
        msgspec.structs.force_setattr(self, "states", self.states or WAITING * count)
        msgspec.structs.force_setattr(self, "reasons", self.reasons or [HoldReason(self.score, "")] * count)
        if not len(self.states) == len(self.reasons) == count or not 0 <= self.held_at < 2**33:
            raise ValueError("the envelope does not add up")

    @property
    def waiting(self) -> list[int]:
        """The places of the recipients for whom it is still held."""
        return [place for place, state in enumerate(self.states) if state != SETTLED]

    def with_state(self, places: Iterable[int], state: str) -> "HeldEnvelope":
        chosen = set(places)
        states = "".join([state if place in chosen else old for place, old in enumerate(self.states)])
        return msgspec.structs.replace(self, states=states)

    def with_discarded(self, places: Iterable[int], is_discarded: bool) -> "HeldEnvelope":
        chosen = set(places)
        change = DISCARDED if is_discarded else {new: old for old, new in DISCARDED.items()}
        states = [change.get(old, old) if place in chosen else old for place, old in enumerate(self.states)]
        return msgspec.structs.replace(self, states="".join(states))

    def only_for(self, places: list[int]) -> "HeldEnvelope":
        """The envelope with no trace of its other recipients."""
        return msgspec.structs.replace(
            self,
            recipients=[self.recipients[place] for place in places],
            reasons=[self.reasons[place] for place in places],
            states="".join([self.states[place] for place in places]),
        )

    def sealed(self, raw: bytes) -> "HeldEnvelope":
        """The envelope with the message's size and checksum, unless the message is already damaged."""
        if self.size is not None or not self.is_whole(raw):
            return self
        return msgspec.structs.replace(self, size=len(raw), checksum=zlib.crc32(raw))

    def is_whole(self, raw: bytes) -> bool:
        if self.size is None:
            # Version 1 noted no size, but all that it held ended with a whole line.
            return raw.endswith(b"\r\n")
        return (len(raw), zlib.crc32(raw)) == (self.size, self.checksum)

    def packed(self) -> bytes:
        # Unlike msgspec's, this JSON can hold the bytes of an address that are not UTF-8.
        return json.dumps({"states": "", **msgspec.structs.asdict(self), "version": VERSION}).encode()


def unpack(packed: bytes, mail_id: str, place: object) -> HeldEnvelope:
    try:
        envelope = json.loads(packed)
        if envelope["version"] > VERSION:
            raise MailguardError(f"{place}: written by a newer mailguard")
        if envelope["id"] == mail_id:
            return msgspec.convert(envelope, HeldEnvelope)
    except (ValueError, LookupError, TypeError, RecursionError, msgspec.ValidationError):
        pass
    raise DamagedError(f"{place}: its envelope is damaged")


def moment_of(mail_id: str) -> int:
    """An id starts with the second in which it was made."""
    return int(mail_id[:8], 16)

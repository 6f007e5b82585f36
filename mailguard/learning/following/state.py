"""What is remembered of an account from one poll to the next.

These records are stored as bookmarks: fields by their stored name, or by their place where `array_like`.
"""

from msgspec import Struct, field

from mailguard.core.verdict import Label
from mailguard.learning.mailboxes.account import Role
from mailguard.learning.mailboxes.bookmarks import VERSION

READER = 1
"""Raised when more can be read from an account than before, so that each is looked through again."""

FLAGGED = "flagged"
"""In place of our verdict: another filter called the message spam, and delivery filed it by that."""


class FolderCopy(Struct, array_like=True):
    """A message as it lies in one folder."""

    delivery: str
    """Which message it is: its digest in hex, a space, and a hash of our header. Empty if unusable."""
    verdict: str
    received: float
    moved: bool | None
    seen: bool
    valued: bool = False
    marks: tuple[Label, ...] = ()
    placed: Label | None = None


class FolderState(Struct):
    """A folder as it was last listed."""

    role: Role
    copies: dict[str, FolderCopy] = {}


class DeliveryState(Struct, array_like=True):
    """One delivered message, across its copies and moves."""

    label: Label
    """Where it was last put: spam for Junk, and ham for the inbox or a folder for keeping."""
    settled: bool = False
    """The message has taught all that it will unless it is moved."""
    gone_at: float = 0
    marks: tuple[Label, ...] | None = None
    """What its keywords said when it was last seen. None if they were not looked at."""
    placed: Label | None = None
    """Where a recall, or its undoing, was last seen to have put it."""


class AccountState(Struct):
    version: int = VERSION
    folders: dict[str, FolderState] = field(default_factory=dict, name="shelves")
    deliveries: dict[str, DeliveryState] = field(default_factory=dict, name="trails")
    filing_since: float | None = None
    """When the earliest spam was received that delivery itself put in Junk."""
    reader: int = 0
    """The `READER` that listed the folders."""


class AccountSummary(Struct):
    """Enough to tell that nothing is new, without loading the account's state."""

    version: int = VERSION
    store: str = ""
    """The identity of the store that was taught. Empty if nothing had ever been taught to it."""
    stamps: dict[str, str] = {}
    oldest_waiting: float | None = None
    """When the first of the unread messages that wait out `wait_days` was received."""

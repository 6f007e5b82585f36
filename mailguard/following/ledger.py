"""What is remembered of an account from one look to the next."""

from msgspec import Struct

from mailguard.mailboxes.account import Role
from mailguard.mailboxes.bookmarks import VERSION
from mailguard.verdict import Label


class Copy(Struct, array_like=True):
    """A message as it lies in one folder."""

    delivery: str
    """Which message it is: its digest in hex, a space, and a hash of our header. Empty if unusable."""
    verdict: str
    received: float
    moved: bool | None
    seen: bool


class Shelf(Struct):
    """A folder as it was last listed."""

    role: Role
    copies: dict[str, Copy] = {}

    @property
    def side(self) -> Label:
        return "spam" if self.role == "junk" else "ham"


class Trail(Struct, array_like=True):
    """One delivered message, across its copies and moves."""

    side: Label
    """Where it was last put: in Junk or outside it."""
    settled: bool = False
    """It has taught all that it will by lying there."""
    gone_at: float = 0


class Ledger(Struct):
    version: int = VERSION
    shelves: dict[str, Shelf] = {}
    trails: dict[str, Trail] = {}
    filing_since: float | None = None
    """When the earliest spam was received that delivery itself put in Junk."""


class Glance(Struct):
    """Enough to tell that nothing is new, without loading the ledger."""

    version: int = VERSION
    store: str = ""
    """The identity of the store that was taught. Empty if nothing had ever been taught to it."""
    stamps: dict[str, str] = {}
    oldest_waiting: float | None = None
    """When the first of the unread messages that will come of age was received."""

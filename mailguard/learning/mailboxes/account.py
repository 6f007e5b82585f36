"""One person's folders, whether they are on this machine or behind IMAP."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple, Protocol

from mailguard.config.sources import FollowingSettings
from mailguard.core.verdict import Label

Role = Literal["inbox", "kept", "junk", "unknown"]
_DATED_SUBFOLDERS = r"(?:/[0-9][0-9-]*)*"
MOVE_SECONDS = 10
"""A message that enters a folder this long after its delivery was moved there."""


class Folder(NamedTuple):
    name: str
    role: Role
    stamp: str
    """Stays the same only while the messages and their flags do. Empty where that cannot be told."""


class Flags(NamedTuple):
    seen: bool
    valued: bool
    """Answered or flagged."""
    marks: tuple[Label, ...]
    """What its junk and not-junk keywords say, sorted. Two mail programs may have left one each."""
    placed: Label | None = None
    """Where a recall, or its undoing, last put it: spam for Junk, and ham for the inbox."""


@dataclass(frozen=True, slots=True)
class FetchedMessage:
    raw: bytes
    """Empty for what will never be learned, such as a message over the size limit."""
    received: float = 0
    moved: bool | None = None
    """Whether it came from another folder. None where that cannot be told."""
    entered_after: float = 0
    entered_before: float = float("inf")
    """With `entered_after`, the bounds of when it entered this folder."""


def message_name(account: str, folder: str, id: str) -> str:
    return f"{account}, {folder or 'INBOX'}, {id}"


class Account(Protocol):
    """Only ever reads. A failure of the whole is a MailguardError or an OSError."""

    passed_over: list[str]
    """The folders that `folders` left out."""

    def folders(self) -> list[Folder]:
        """The folders that can teach anything."""

    def listing(self, folder: str) -> dict[str, Flags]:
        """A lasting id for each message that is not marked as deleted, and its flags."""

    def latest(self, folder: str, ids: Sequence[str], count: int) -> dict[str, float]:
        """Of these ids from `listing`, the last `count` to arrive, and about when. No message is read."""

    def read(self, folder: str, ids: Sequence[str]) -> Iterator[tuple[str, FetchedMessage]]:
        """Leaves out the messages that cannot be had just now."""


class Roles:
    """What a folder is for, going by its name. A name that nobody has listed is evidence of nothing."""

    def __init__(self, settings: FollowingSettings) -> None:
        self._junk = {_normalised(name) for name in settings.junk_folders}
        self._special = self._junk | {_normalised(name) for name in settings.ignored_folders}
        patterns = (re.escape(_normalised(name)).replace(r"\*", ".*") for name in settings.ham_folders)
        self._kept = [re.compile(pattern + _DATED_SUBFOLDERS) for pattern in patterns]

    def of(self, name: str) -> Role | None:
        """None for a folder that is not to be read."""
        if (plain := _normalised(name)) == "inbox":
            return "inbox"
        if plain in self._junk:
            return "junk"
        # Junk/Mistakes and Archive/Spam could each hold either class.
        if any(f"/{special}/" in f"/{plain}/" for special in self._special):
            return None
        return "kept" if any(pattern.fullmatch(plain) for pattern in self._kept) else "unknown"


def _normalised(name: str) -> str:
    """Servers differ in their separator, and in whether folders lie within the inbox."""
    return unicodedata.normalize("NFC", name).casefold().replace(".", "/").lstrip("/").removeprefix("inbox/")

"""What a recall needs of one person's mailbox, however that is reached."""

import re
from collections.abc import Sequence
from datetime import date
from typing import NamedTuple, Protocol

from mailguard.core.errors import MailguardError

INBOX = "INBOX"
TIMEOUT_SECONDS = 60
_MAIL_ID = re.compile(rb"\s*[a-z]+;\s+score=[0-9.]+;\s+id=([0-9a-f]+)(?:;|\s|\Z)")


class NoAccessError(MailguardError):
    """The server is out of reach or will not have us, so no other mailbox would fare better."""


class StoredCopy(NamedTuple):
    folder: str
    uid: int
    flags: frozenset[bytes]
    """In lower case, with its keywords."""
    header: bytes
    """The value of its topmost X-Mailguard field."""

    @property
    def mail_id(self) -> str:
        return mail_id_in(self.header)


class Mailbox(Protocol):
    """A failure is a MailguardError or an OSError."""

    def folders(self) -> dict[str, bool]:
        """The person's folders, and whether each has the special use of Junk."""

    def find(self, folder: str, mail_ids: Sequence[str], since: date) -> list[StoredCopy]:
        """The messages that have any of these ids in any X-Mailguard field. No flag changes."""

    def create_junk(self) -> str:
        """Returns its name."""

    def set_keyword(self, folder: str, uids: Sequence[int], keyword: str, is_on: bool) -> None: ...

    def move(self, folder: str, uids: Sequence[int], target: str) -> None: ...


def mail_id_in(our_header: bytes) -> str:
    """The id is random, and we remove any such field that mail arrives with, so no sender can choose it."""
    found = _MAIL_ID.match(our_header)
    return found[1].decode() if found else ""

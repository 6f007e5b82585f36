"""What a recall needs of one person's mailbox, however that is reached."""

from collections.abc import Sequence
from datetime import date
from typing import NamedTuple, Protocol

from mailguard.core.errors import MailguardError
from mailguard.message.headers.marking import mail_id_in

INBOX = "INBOX"
TIMEOUT_SECONDS = 60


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

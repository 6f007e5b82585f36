"""Finds a probe where it was delivered. It only reads."""

import functools
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from mailguard.config import Config
from mailguard.core.errors import MailguardError
from mailguard.learning.following.sources import Opener, accounts_of, described
from mailguard.learning.mailboxes.account import Role, Roles
from mailguard.learning.mailboxes.maildirs import MaildirAccount
from mailguard.learning.mailboxes.reader import Reader, ignore
from mailguard.message.headers.fields import Field
from mailguard.message.headers.header import Header

_NEWEST = 20


class Copy(NamedTuple):
    folder: str
    role: Role
    fields: list[Field]


class Mailbox:
    """The Maildir that is named, or else the recipient's account among the sources."""

    def __init__(self, config: Config, recipient: str, maildir: Path | None) -> None:
        self._config, self._recipient, self._maildir = config, recipient, maildir
        self._copies: dict[tuple[str, str, str], Copy] = {}
        self.obstacle = ""
        """Why the last look saw nothing, if that is known."""

    def newest(self) -> list[Copy]:
        """The latest messages of each folder, and those that earlier looks saw."""
        # The first delivery may be what creates the Maildir, so it is sought afresh each time.
        self.obstacle = f"no source is the account of {self._recipient}"
        for name, opener in self._accounts():
            try:
                self._read(name, opener)
                self.obstacle = ""
                break
            except (MailguardError, OSError) as error:
                self.obstacle = described(name, error)
        return list(self._copies.values())

    def _accounts(self) -> Iterator[tuple[str, Opener]]:
        config, person = self._config, self._config.people.person
        if self._maildir:
            path, reader = str(self._maildir.absolute()), Reader(ignore, ignore, config.limits.message_bytes)
            yield path, functools.partial(MaildirAccount, path, Roles(config.following), reader)
            return
        for source in config.sources:
            for account in accounts_of(config, source, ignore, self._fail):
                if person(account.owner) == person(self._recipient):
                    yield account.name, account.open

    def _fail(self, name: str, error: Exception) -> None:
        if isinstance(error, PermissionError):
            self.obstacle = described(name, error)

    def _read(self, name: str, opener: Opener) -> None:
        with opener() as account:
            for folder, role, _ in account.folders():
                latest = account.latest(folder, list(account.listing(folder)), _NEWEST)
                unseen = [key for key in latest if (name, folder, key) not in self._copies]
                for key, message in account.read(folder, unseen):
                    fields = Header(message.raw).fields()
                    self._copies[name, folder, key] = Copy(folder.lstrip(".") or "INBOX", role, fields)

"""Opens people's mailboxes with the access that the administrator has granted for recalls."""

import contextlib
from collections.abc import Iterator

from mailguard.config import Config
from mailguard.config.sources import PLACEHOLDER
from mailguard.core.errors import MailguardError
from mailguard.core.passwords import read_password
from mailguard.records.recall.doveadm import open_by_doveadm
from mailguard.records.recall.mailbox import Mailbox, NoAccessError


class NotSetUpError(MailguardError):
    """The config names no way to the mailboxes."""


class Accounts:
    def __init__(self, config: Config) -> None:
        self._settings = settings = config.recall
        if not settings.server:
            raise NotSetUpError(
                "recall needs access to the mailboxes; see `mailguard setup dovecot --mode recall`"
            )
        self._password = read_password(settings.password_file, settings.password_credential)
        self._no_access: NoAccessError | None = None

    @contextlib.contextmanager
    def open(self, address: str) -> Iterator[Mailbox]:
        """Once the server has been out of reach, this fails without waiting for it again."""
        from mailguard.records.recall.imap import open_by_imap

        if self._no_access:
            raise self._no_access
        opener = open_by_doveadm if self._settings.doveadm else open_by_imap
        try:
            with opener(self._settings, self._password, self._account_of(address)) as mailbox:
                yield mailbox
        except NoAccessError as error:
            self._no_access = error
            raise

    def _account_of(self, address: str) -> str:
        user, at, domain = address.rpartition("@")
        names = {"user": user, "domain": domain}
        account = PLACEHOLDER.sub(lambda found: names[found[1]], self._settings.mailbox) if at else address
        # The sender chose the address, and doveadm takes these signs for wildcards.
        if not account or "*" in account or "?" in account or not account.isprintable():
            raise MailguardError("that is no account's name")
        return account

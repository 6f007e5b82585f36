"""A mailbox behind IMAP, opened with a master login."""

import contextlib
from collections.abc import Iterator, Sequence
from datetime import date
from typing import Any

from mailguard.config.recall import RecallSettings
from mailguard.core.errors import MailguardError
from mailguard.learning.mailboxes.imap import connect_imap
from mailguard.message.headers.header import Header
from mailguard.records.recall.mailbox import NoAccessError, StoredCopy

# A virtual folder would show each message a second time.
_NOT_SEARCHED = {rb"\noselect", rb"\nonexistent", rb"\all", rb"\flagged", rb"\important"}


@contextlib.contextmanager
def open_by_imap(settings: RecallSettings, password: str, account: str) -> Iterator["ImapMailbox"]:
    assert settings.imap
    is_connected = False
    try:
        with connect_imap(settings.imap, settings.encryption, settings.tls_ca) as client:
            is_connected = True
            client.plain_login(settings.login, password, account)
            yield ImapMailbox(client)
    except (MailguardError, OSError) as error:
        if is_connected:
            raise
        raise NoAccessError(f"{settings.imap}: {getattr(error, 'strerror', None) or error}") from None


class ImapMailbox:
    """A `Mailbox`. It never sends CLOSE or a plain EXPUNGE, which would purge what the user has deleted."""

    def __init__(self, client: Any) -> None:
        self._client = client

    def folders(self) -> dict[str, bool]:
        shared = tuple(self._client.shared_prefixes())
        listed = {name: {flag.lower() for flag in flags} for flags, _, name in self._client.list_folders()}
        return {
            name: rb"\junk" in flags
            for name, flags in listed.items()
            if not flags & _NOT_SEARCHED and not name.startswith(shared)
        }

    def find(self, folder: str, mail_ids: Sequence[str], since: date) -> list[StoredCopy]:
        self._client.select_folder(folder, readonly=True)
        any_of = ["OR"] * (len(mail_ids) - 1)
        any_of += [word for mail_id in mail_ids for word in ("HEADER", "X-Mailguard", mail_id)]
        uids = self._client.search(["SINCE", since, *any_of])
        fetched = self._client.fetch(uids, ["FLAGS", "BODY.PEEK[HEADER]"])
        return [
            StoredCopy(
                folder,
                uid,
                frozenset(flag.lower() for flag in answer[b"FLAGS"] if isinstance(flag, bytes)),
                Header(header).first(b"x-mailguard") or b"",
            )
            for uid, answer in fetched.items()
            if (header := answer.get(b"BODY[HEADER]"))
        ]

    def create_junk(self) -> str:
        own = self._client.namespace().personal if self._client.has_capability("NAMESPACE") else None
        self._client.create_folder(name := f"{own[0][0] if own else ''}Junk")
        self._client.subscribe_folder(name)
        return name

    def set_keyword(self, folder: str, uids: Sequence[int], keyword: str, is_on: bool) -> None:
        kept = self._client.select_folder(folder).get(b"PERMANENTFLAGS", [rb"\*"])
        if not is_on:
            self._client.remove_flags(uids, [keyword], silent=True)
        elif rb"\*" in kept or keyword.encode() in kept:
            self._client.add_flags(uids, [keyword], silent=True)
        else:
            raise MailguardError(f"{folder} takes no keywords, so a move could not be told from the user's")

    def move(self, folder: str, uids: Sequence[int], target: str) -> None:
        self._client.select_folder(folder)
        self._client.move(uids, target)

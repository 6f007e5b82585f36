"""Finds the accounts that a site moves in with."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from functools import partial
from pathlib import Path
from typing import NamedTuple

from mailguard.config import Config
from mailguard.config.sources import Source
from mailguard.core.errors import MailguardError
from mailguard.learning.mailboxes.account import Account, Roles
from mailguard.learning.mailboxes.folders import Skipped, is_dbox, is_maildir, is_maildir_part
from mailguard.learning.mailboxes.maildirs import MaildirAccount, find_maildirs
from mailguard.learning.mailboxes.reader import Reader, ignore

Failed = Callable[[str, Exception], None]

# Enough for DOMAIN/USER/Maildir, with a level to spare.
_DEEPEST = 4
_USUAL_NAMES = ("Maildir", ".maildir")


class FoundAccount(NamedTuple):
    name: str
    open: Callable[[], AbstractContextManager[Account]]


def find_accounts(
    config: Config, sources: Sequence[Source], skipped: Skipped, failed: Failed
) -> list[FoundAccount]:
    """Each account is found once, however many sources name it."""
    roles, max_bytes = Roles(config.following), config.limits.message_bytes
    reader, found = Reader(skipped, ignore, max_bytes), {}

    def add(key: str, account: FoundAccount, owner: str) -> None:
        # The inbox of spam@ or quarantine@ is no evidence of good mail.
        if roles.of(owner.partition("@")[0].replace(".", "_")) in ("junk", None):
            skipped(account.name, "by its name, it is not a person's account")
        else:
            found[key] = account

    for source in sources:
        if source.imap:
            from mailguard.learning.mailboxes.imap import open_imap

            name = f"{source.login} at {source.imap}"
            add(name, FoundAccount(name, partial(open_imap, source, roles, skipped, max_bytes)), source.login)
        elif source.maildir:
            paths = [
                path
                for match, _ in find_maildirs(source.maildir, failed)
                for path in _maildirs_at(match, failed)
            ]
            if not paths:
                failed(
                    str(source.maildir), MailguardError("no Maildir is there; other mailboxes need `train`")
                )
            for path in paths:
                if _is_part_of_an_account(path):
                    failed(path, MailguardError("is one folder of a Maildir; name the Maildir itself"))
                    continue
                owner = Path(path).parent.name if Path(path).name in _USUAL_NAMES else Path(path).name
                account = FoundAccount(path, partial(MaildirAccount, path, roles, reader))
                add(os.path.realpath(path), account, owner)
    return sorted(found.values(), key=lambda account: account.name)


def _maildirs_at(path: str, failed: Failed, depth: int = 0) -> Iterator[str]:
    try:
        inner = sorted(entry.name for entry in os.scandir(path) if entry.is_dir(follow_symlinks=False))
        is_account = is_maildir(path) or _has_inbox(path) or is_dbox(path, os.listdir(path))
    except OSError as error:
        if os.path.basename(path) != "lost+found":
            failed(path, error)
        return
    if is_account or is_maildir_part(path):
        yield path
    elif depth < _DEEPEST:
        # The other Maildirs in a home may hold anything.
        usual = [name for name in inner if name in _USUAL_NAMES]
        for name in usual or [name for name in inner if not name.startswith(".")]:
            yield from _maildirs_at(os.path.join(path, name), failed, depth + 1)


def _has_inbox(path: str) -> bool:
    return any(is_maildir(os.path.join(path, name)) for name in ("INBOX", "Inbox", "inbox"))


def _is_part_of_an_account(path: str) -> bool:
    """Taken for an account, a folder would be its inbox, and teach ham whatever it holds."""
    folder = Path(path)
    if folder.name in _USUAL_NAMES:
        return False
    return folder.name.startswith(".") or any(
        (parent / "cur").is_dir() or _has_inbox(str(parent)) for parent in folder.parents[:_DEEPEST]
    )

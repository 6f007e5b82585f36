"""Which files of a folder or a Maildir may be mail."""

import os
import re
from collections.abc import Callable
from operator import attrgetter

from mailguard.errors import MailguardError

Skipped = Callable[[str, str], None]

_MAILDIR_METADATA = re.compile(
    r"(?:cur|new|tmp|subscriptions|maildirfolder|maildirsize|sieve)\Z"
    r"|\.?dovecot|courier|\.uidvalidity|\.mbsync|\.isync"
)
# Where a file system forbids the colon, programs write one of the others.
_FLAGS = re.compile(r"[:;!]2,([A-Za-z]*)\Z")
_SUBFOLDER = "a subfolder; name it to have it read"


def is_maildir(path: str) -> bool:
    """Copies and archives drop empty directories, so `cur` alone will do, or `new` with no loose mail."""
    if os.path.isdir(os.path.join(path, "cur")):
        return True
    if not os.path.isdir(os.path.join(path, "new")):
        return False
    return os.path.isdir(os.path.join(path, "tmp")) or all(
        name.startswith(".") or _MAILDIR_METADATA.match(name) for name in os.listdir(path)
    )


def is_maildir_part(path: str) -> bool:
    parent, name = os.path.split(path.rstrip("/"))
    return name in ("cur", "new") and is_maildir(parent or ".")


def unique_name(file: str) -> str:
    """The part of a Maildir file's name that stays when it is read, flagged or moved to `cur`."""
    return _FLAGS.sub("", file.rpartition("/")[2])


def flags_of(file: str) -> str:
    flags = _FLAGS.search(file, len(file) - 40)
    return flags[1] if flags else ""


def maildir_files(path: str, skipped: Skipped) -> list[str] | None:
    """The message files of a Maildir, or of its `cur` or `new`. None for any other folder."""
    if is_maildir_part(path):
        parts = [path]
    elif is_maildir(path):
        for entry in _entries(path):
            if not _MAILDIR_METADATA.match(entry.name):
                skipped(entry.path, _SUBFOLDER if entry.is_dir() else "outside the Maildir's cur and new")
        # In this order, a message that moves meanwhile is still listed.
        parts = [part for name in ("new", "cur") if os.path.isdir(part := os.path.join(path, name))]
    else:
        return None
    files = []
    for file in (file for part in parts for file in _plain_files(part, skipped)):
        if "T" in flags_of(file):
            # Many clients move a message by copying it and marking the original so.
            skipped(file, "marked as deleted")
        else:
            files.append(file)
    return files


def folder_files(path: str, skipped: Skipped) -> list[str]:
    files = _plain_files(path, skipped)
    indexed = [os.path.basename(file)[:-4] for file in files if file.endswith(".msf")]
    if len(indexed) > 1:
        raise MailguardError(
            f"{path}: holds several Thunderbird mailboxes ({', '.join(indexed[:8])}); name the one you mean"
        )
    apple_index = os.path.join(path, "table_of_contents")
    return [file for file in files if file != apple_index]


def _plain_files(path: str, skipped: Skipped) -> list[str]:
    files = []
    for entry in _entries(path):
        if not entry.is_file():
            skipped(entry.path, _SUBFOLDER if entry.is_dir() else "not a regular file")
        elif entry.name[0] == ".":
            skipped(entry.path, "a hidden file")
        else:
            files.append(entry.path)
    return files


def _entries(path: str) -> list[os.DirEntry[str]]:
    try:
        return sorted(os.scandir(path), key=attrgetter("name"))
    except OSError as error:
        raise MailguardError(f"{path}: {error.strerror}") from None

"""Which files of a folder or a Maildir may be mail, and what their flags and junk keywords say."""

import os
import re
import stat
from collections.abc import Callable, Collection, Iterable
from operator import attrgetter

from mailguard.core.errors import MailguardError
from mailguard.core.verdict import Label
from mailguard.learning.mailboxes.formats import DBOX

Skipped = Callable[[str, str], None]

_MAILDIR_METADATA = re.compile(
    r"(?:cur|new|tmp|subscriptions|maildirfolder|maildirsize|sieve)\Z"
    r"|\.?dovecot|courier|\.uidvalidity|\.mbsync|\.isync"
)
# Where a file system forbids the colon, programs write one of the others.
_FLAGS = re.compile(r"[:;!]2,([A-Za-z]*)\Z")
_DBOX_FILE = re.compile(r"[mu]\.[0-9]+")
_UUID = re.compile(r"[0-9A-Fa-f]{8}(?:-[0-9A-Fa-f]{4}){3}-[0-9A-Fa-f]{12}")
_SUBFOLDER = "a subfolder; name it to have it read"
KEYWORDS_FILE = "dovecot-keywords"
_LABELS: dict[str, Label] = {"junk": "spam", "notjunk": "ham", "nonjunk": "ham"}
RECALL_KEYWORDS: dict[Label, str] = {"spam": "$MailguardRecalled", "ham": "$MailguardRestored"}
"""On a message that mailguard itself moved to Junk, or back. Such a move is nobody's judgement."""
_FILE_BYTES = 64 * 1024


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


def is_dbox(path: str, names: Collection[str]) -> bool:
    """Whether a directory with these entries is any level of an mdbox or an sdbox."""
    return (
        "dbox-Mails" in (os.path.basename(path.rstrip("/")), *names)
        or any(name.startswith("dovecot.map.index") for name in names)
        or (os.path.basename(path.rstrip("/")) == "storage" and any(map(_DBOX_FILE.fullmatch, names)))
        or any(
            os.path.isdir(os.path.join(path, inbox, "dbox-Mails")) for inbox in ("INBOX", "mailboxes/INBOX")
        )
    )


def folder_files(path: str, skipped: Skipped) -> list[str]:
    entries = _entries(path)
    if is_dbox(path, [entry.name for entry in entries]):
        raise MailguardError(f"{path}: {DBOX}")
    if live := _apple_mail_files(path, entries):
        for entry in entries:
            if entry.name.endswith(".mbox"):
                skipped(entry.path, _SUBFOLDER)
        return live
    files = _plain_files(path, skipped)
    indexed = [os.path.basename(file)[:-4] for file in files if file.endswith(".msf")]
    if len(indexed) > 1:
        raise MailguardError(
            f"{path}: holds several Thunderbird mailboxes ({', '.join(indexed[:8])}); name the one you mean"
        )
    apple_index = os.path.join(path, "table_of_contents")
    return [file for file in files if file != apple_index]


def _apple_mail_files(path: str, entries: list[os.DirEntry[str]]) -> list[str]:
    """Mail keeps a mailbox as NAME.mbox/UUID/Data/1/2/Messages/*.emlx, with more or fewer digits."""
    is_data = os.path.basename(path.rstrip("/")) == "Data"
    files = []
    for entry in entries:
        if not (entry.name in ("Data", "Messages") or entry.name.isdigit() or _UUID.fullmatch(entry.name)):
            continue
        if entry.is_dir(follow_symlinks=False) and (is_data or not entry.name.isdigit()):
            for folder, inner, names in os.walk(entry.path):
                inner[:] = [name for name in inner if name in ("Data", "Messages") or name.isdigit()]
                if os.path.basename(folder) == "Messages":
                    files += [os.path.join(folder, name) for name in names if name.endswith(".emlx")]
    return sorted(file for file in files if os.path.isfile(file))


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


def label_of_keyword(keyword: bytes) -> Label | None:
    return _LABELS.get(keyword.decode("ascii", "replace").lower().removeprefix("$"))


def marks_of(keywords: Iterable[bytes]) -> tuple[Label, ...]:
    return tuple(sorted({label for keyword in keywords if (label := label_of_keyword(keyword))}))


def placed_by_recall(keywords: Iterable[bytes]) -> Label | None:
    given = {keyword.lower() for keyword in keywords}
    return next((label for label, name in RECALL_KEYWORDS.items() if name.lower().encode() in given), None)


def keyword_letters(directory: int) -> dict[str, bytes]:
    """The keyword that each letter in the names of a Maildir's files stands for. Each folder has its own."""
    try:
        descriptor = os.open(KEYWORDS_FILE, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=directory)
    except FileNotFoundError:
        return {}
    try:
        text = os.read(descriptor, _FILE_BYTES) if stat.S_ISREG(os.fstat(descriptor).st_mode) else b""
    finally:
        os.close(descriptor)
    letters = {}
    for number, _, keyword in (line.strip().partition(b" ") for line in text.splitlines()):
        if len(number) <= 2 and number.isdigit() and int(number) < 26:
            letters[chr(ord("a") + int(number))] = keyword
    return letters

"""Accounts on this machine: Maildirs found by pattern, with their Maildir++ or nested folders."""

import contextlib
import heapq
import os
import re
import stat
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from mailguard.config.sources import PLACEHOLDER
from mailguard.core.errors import MailguardError
from mailguard.learning.mailboxes.account import MOVE_SECONDS, FetchedMessage, Flags, Folder, Roles
from mailguard.learning.mailboxes.folders import (
    flags_of,
    is_dbox,
    keyword_letters,
    marks_of,
    placed_by_recall,
    unique_name,
)
from mailguard.learning.mailboxes.formats import DBOX, ENCRYPTED, UnreadableError
from mailguard.learning.mailboxes.reader import Reader, reason_of
from mailguard.learning.mailboxes.symlinks import is_foreign, open_safely

# In this order, a message that moves meanwhile is still listed.
_PARTS = ("new", "cur")
_WITHIN_A_HOME = {"Maildir", "mail", "mailboxes", "mdbox", "sdbox"}
_MAX_DEPTH = 12
# Within one tick of the file system's clock, a directory can change again and keep its time.
_SETTLED_SECONDS = 2
_SAVED_AT = re.compile(r"([0-9]{9,10})\.(?:M([0-9]{1,6})P)?")
_NAME = r"[^.].*"


def find_maildirs(pattern: Path, failed: Callable[[str, OSError], None]) -> list[tuple[str, dict[str, str]]]:
    """Each directory that matches, with what its placeholders stood for."""
    found: list[tuple[str, dict[str, str]]] = [("/", {})]
    for part in pattern.parts[1:]:
        parents, found = found, []
        for parent, names in parents:
            try:
                found += _matches(parent, part, names)
            except (FileNotFoundError, NotADirectoryError):
                continue
            except OSError as error:
                if os.path.basename(parent) != "lost+found":
                    failed(parent, error)
    return found


def _matches(parent: str, part: str, names: dict[str, str]) -> Iterator[tuple[str, dict[str, str]]]:
    if "*" not in part and not PLACEHOLDER.search(part):
        if stat.S_ISDIR(os.stat(path := os.path.join(parent, part)).st_mode):
            yield path, names
        return
    expression = ""
    for index, piece in enumerate(PLACEHOLDER.split(part)):
        if index % 2 == 0:
            expression += _NAME.join(map(re.escape, piece.split("*")))
        elif piece in names:
            expression += re.escape(names[piece])
        else:
            expression += f"(?P={piece})" if f"(?P<{piece}>" in expression else f"(?P<{piece}>{_NAME})"
    for name in sorted(os.listdir(parent)):
        if (match := re.fullmatch(expression, name)) and os.path.isdir(path := os.path.join(parent, name)):
            yield path, names | match.groupdict()


class MaildirAccount(contextlib.ExitStack):
    """An `Account`, within a `with` block. No link inside the Maildir is followed."""

    def __init__(self, path: str, roles: Roles, reader: Reader) -> None:
        super().__init__()
        self._path, self._roles, self._reader = path, roles, reader
        self.passed_over: list[str] = []
        self._root = open_safely(path, os.O_RDONLY | os.O_DIRECTORY)
        self.callback(os.close, self._root)

    def folders(self) -> list[Folder]:
        names = set(os.listdir(self._root))
        if names.isdisjoint(_PARTS) and is_dbox(self._path, names):
            raise MailguardError(DBOX)
        # Taking a home directory for a Maildir would put every folder in the wrong role.
        if names.isdisjoint({*_PARTS, "INBOX"}) and (stray := _WITHIN_A_HOME & names):
            raise MailguardError(f"not a Maildir, but it holds {min(stray)}; check the pattern")
        self.passed_over = []
        return list(self._folders_at(""))

    def listing(self, folder: str) -> dict[str, Flags]:
        flags = {name: flags_of(file) for name, (_, file) in self._files(folder).items()}
        letters = {}
        # Read after the names, since Dovecot lists a keyword before it gives it to a file.
        if any(given != given.upper() for given in flags.values()):
            with self._directory(folder) as directory:
                letters = keyword_letters(directory)
        meanings = {}
        for given in set(flags.values()):
            keywords = [letters[flag] for flag in given if flag in letters]
            is_valued = "R" in given or "F" in given
            meanings[given] = Flags("S" in given, is_valued, marks_of(keywords), placed_by_recall(keywords))
        return {name: meanings[given] for name, given in flags.items()}

    def latest(self, folder: str, ids: Sequence[str], count: int) -> dict[str, float]:
        files, times = self._files(folder) if ids else {}, {}
        # Names begin with a time, which spares a look at each file of a huge folder.
        for name in heapq.nlargest(count, filter(files.__contains__, ids), key=_time_in_name):
            with contextlib.suppress(FileNotFoundError):
                times[name] = os.lstat(os.path.join(*files[name]), dir_fd=self._root).st_mtime
        return times

    def read(self, folder: str, ids: Sequence[str]) -> Iterator[tuple[str, FetchedMessage]]:
        files = self._files(folder)
        for name in filter(files.__contains__, ids):
            subpath, file = files[name]
            path = os.path.join(self._path, subpath, file)
            try:
                yield name, self._fetch(subpath, file, path)
            except FileNotFoundError:
                continue
            except UnreadableError as error:
                self._reader.skip(path, reason_of(error))
                # What is encrypted stays unread, so that each look reports it.
                if str(error) != ENCRYPTED:
                    yield name, FetchedMessage(b"")
            except OSError as error:
                self._reader.skip(path, reason_of(error))

    def _folders_at(self, subpath: str) -> Iterator[Folder]:
        if not (role := self._roles.of(decoded_name(subpath) or "INBOX")):
            self.passed_over.append(subpath)
            return
        with self._directory(subpath) as descriptor:
            inner = {entry.name for entry in os.scandir(descriptor) if entry.is_dir(follow_symlinks=False)}
            times = [os.lstat(part, dir_fd=descriptor).st_ctime for part in _PARTS if part in inner]
        if times:
            yield Folder(subpath, role, str(times) if time.time() - max(times) > _SETTLED_SECONDS else "")
        if not subpath.startswith(".") and subpath.count("/") < _MAX_DEPTH:
            for name in sorted(inner - {*_PARTS, "tmp"}):
                # Maildir++ folders lie at the top only. Dovecot gives one two dots while it deletes it.
                if not name.startswith("." if subpath else ".."):
                    yield from self._folders_at(os.path.join(subpath, name))

    def _files(self, folder: str) -> dict[str, tuple[str, str]]:
        files = {}
        for subpath in (os.path.join(folder, part) for part in _PARTS):
            with contextlib.suppress(FileNotFoundError, NotADirectoryError), self._directory(subpath) as part:
                for entry in os.scandir(part):
                    is_mail = entry.is_file(follow_symlinks=False) and not entry.name.startswith(".")
                    if is_mail and "T" not in flags_of(entry.name):
                        files[unique_name(entry.name)] = (subpath, entry.name)
        return files

    def _fetch(self, subpath: str, name: str, path: str) -> FetchedMessage:
        with self._directory(subpath) as directory:
            parent = os.fstat(directory)
            descriptor = os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=directory)
        with open(descriptor, "rb") as file:
            status = os.fstat(descriptor)
            if not stat.S_ISREG(status.st_mode):
                raise UnreadableError("not a regular file")
            if is_foreign(status, parent):
                raise UnreadableError("a hard link to another user's file")
            raw = b"".join(message.raw for message in self._reader.stream(path, file, is_message=True))
        # A file's time tells when it was delivered, and its name when it was saved in this folder.
        if not (saved := _SAVED_AT.match(name)):
            return FetchedMessage(raw, status.st_mtime, None, 0, status.st_ctime)
        saved_at = min(int(saved[1]) + int(saved[2] or 0) / 1e6, status.st_ctime)
        moved = saved_at > status.st_mtime + MOVE_SECONDS
        return FetchedMessage(raw, status.st_mtime, moved, saved_at, status.st_ctime)

    @contextlib.contextmanager
    def _directory(self, subpath: str) -> Iterator[int]:
        descriptor = os.dup(self._root)
        try:
            for name in filter(None, subpath.split("/")):
                try:
                    inner = os.open(name, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=descriptor)
                except PermissionError as error:
                    raise MailguardError(f"{subpath}: {error.strerror}") from None
                os.close(descriptor)
                descriptor = inner
            yield descriptor
        finally:
            os.close(descriptor)


def _time_in_name(name: str) -> tuple[int, str]:
    return int(saved[1]) if (saved := _SAVED_AT.match(name)) else 0, name


def decoded_name(name: str) -> str:
    """Most servers keep folder names on disk as IMAP spells them."""
    if "&" not in name or not name.isascii():
        return name
    from imapclient import imap_utf7  # type: ignore[import-untyped]

    with contextlib.suppress(UnicodeError):
        return str(imap_utf7.decode(name.encode()))
    return name

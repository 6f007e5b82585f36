"""The quarantine's folder. A held message is one file: its envelope as a line of JSON, then its bytes."""

import contextlib
import errno
import json
import logging
import os
import re
import shutil
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import BinaryIO

import msgspec

from mailguard.delivery.passes import FOLDER, expire_passes
from mailguard.delivery.transaction import Address
from mailguard.errors import MailguardError
from mailguard.history.database import NotFoundError
from mailguard.plumbing.safetext import printable
from mailguard.plumbing.statedir import (
    exclusive_lock,
    make_private_dir,
    opened_folder,
    remove_leftovers,
    replace_durably,
    sync_dir,
)

log = logging.getLogger(__name__)

VERSION = 1
_ID = re.compile("[0-9a-f]{20}")
_DAY = 86400
# Spam must not take the last of a disk that the store and the mail server's queue may share.
_RESERVED_SHARE, _MOST_RESERVED_BYTES = 0.05, 1024**3


class Held(msgspec.Struct, frozen=True):
    id: str
    held_at: float
    sender: Address
    recipients: list[Address]
    origin: dict[str, str]
    from_stranger: bool
    trace: str
    """Our Received header."""
    score: float
    author: str
    subject: str
    genuine_results: int = 1
    """How many of the topmost Authentication-Results in our servers' names are really theirs."""
    results_header: str = ""
    """The value of our own Authentication-Results."""
    check_passages: list[tuple[str, str]] = []
    """What the checks added to its words, so that a lesson has the answers of the day that it came."""
    version: int = VERSION


class Spool:
    def __init__(self, state_dir: Path) -> None:
        self._folder = state_dir / FOLDER

    def put(self, held: Held, raw: bytes) -> None:
        """The message is on disk when this returns."""
        for folder in (self._folder.parent, self._folder):
            if not folder.is_dir():
                sync_dir(make_private_dir(folder).parent)
        if not self.has_room(len(raw)):
            raise OSError(errno.ENOSPC, "Too little of the disk is left", str(self._folder))
        self._write(held, raw)

    def has_room(self, size: int) -> bool:
        folder = next(path for path in (self._folder, *self._folder.absolute().parents) if path.exists())
        disk = shutil.disk_usage(folder)
        # A file system without a limit gives its size as zero.
        return not disk.total or disk.free - size >= min(disk.total * _RESERVED_SHARE, _MOST_RESERVED_BYTES)

    def _write(self, held: Held, raw: bytes) -> None:
        with replace_durably(self._path(held.id)) as file:
            # Unlike msgspec's, this JSON can hold the bytes of an address that are not UTF-8.
            file.writelines((json.dumps(msgspec.structs.asdict(held)).encode(), b"\n", raw))

    def ids(self) -> list[str]:
        """Newest first."""
        try:
            return sorted(filter(_ID.fullmatch, os.listdir(self._folder)), reverse=True)
        except FileNotFoundError:
            return []

    def has(self, mail_id: str) -> bool:
        return bool(_ID.fullmatch(mail_id)) and self._path(mail_id).exists()

    def envelopes(self, before: str = "") -> Iterator[Held]:
        """Newest first, from after the id `before`. An unreadable file does not hide the others."""
        for mail_id in self.ids():
            if not before or mail_id < before:
                try:
                    with self._open(mail_id) as (held, _):
                        pass
                except NotFoundError:
                    continue
                except (MailguardError, OSError) as error:
                    log.warning("%s", error)
                    continue
                yield held

    def read(self, mail_id: str) -> tuple[Held, bytes]:
        with self._open(mail_id) as (held, file):
            return held, file.read()

    @contextlib.contextmanager
    def claim(self, mail_id: str) -> Iterator[None]:
        """Keep others from changing a message. Raises NotFoundError if it is gone when our turn comes."""
        if self.has(mail_id):
            # A lock outlives its message, so messages share a fixed number of them.
            with exclusive_lock(self._folder / f".lock-{mail_id[-2:]}"):
                if self.has(mail_id):
                    yield
                    return
        raise _not_held(mail_id)

    def keep_for(self, recipients: list[Address], held: Held, raw: bytes) -> None:
        """Inside `claim`: hold the message for these alone, or with none not at all."""
        if not recipients:
            self._remove(held.id)
        elif recipients != held.recipients:
            self._write(msgspec.structs.replace(held, recipients=recipients), raw)

    def delete(self, mail_id: str) -> None:
        with self.claim(mail_id):
            self._remove(mail_id)

    def disown(self, is_theirs: Callable[[str], bool]) -> int:
        """Take such recipients off every message. Returns how many messages had one."""
        ids = [held.id for held in self.envelopes() if any(is_theirs(to.text) for to in held.recipients)]
        for mail_id in ids:
            with contextlib.suppress(NotFoundError), self.claim(mail_id):
                held, raw = self.read(mail_id)
                self.keep_for([to for to in held.recipients if not is_theirs(to.text)], held, raw)
        return len(ids)

    def expire(self, days: int) -> Iterator[Held]:
        """Delete what has been held too long, and give each envelope as it goes."""
        now = time.time()
        # An id starts with its time, so younger files need not be opened.
        for held in self.envelopes(before=f"{max(int(now - days * _DAY), 0):08x}"):
            with contextlib.suppress(NotFoundError):
                self.delete(held.id)
                yield held
        remove_leftovers(self._folder)
        expire_passes(self._folder.parent)

    def _path(self, mail_id: str) -> Path:
        if not _ID.fullmatch(mail_id):
            raise _not_held(mail_id)
        return self._folder / mail_id

    def _remove(self, mail_id: str) -> None:
        with opened_folder(self._folder) as folder:
            os.unlink(self._path(mail_id).name, dir_fd=folder)
            os.fsync(folder)

    @contextlib.contextmanager
    def _open(self, mail_id: str) -> Iterator[tuple[Held, BinaryIO]]:
        path = self._path(mail_id)
        try:
            descriptor = os.open(path, os.O_RDONLY | os.O_NOFOLLOW)
        except FileNotFoundError:
            raise _not_held(mail_id) from None
        with open(descriptor, "rb") as file:
            try:
                envelope = json.loads(file.readline())
                if envelope["version"] > VERSION:
                    raise MailguardError(f"{path}: written by a newer mailguard")
                held = msgspec.convert(envelope, Held)
            except (ValueError, LookupError, TypeError, msgspec.ValidationError):
                raise MailguardError(f"{path}: its envelope is damaged") from None
            yield held, file


def _not_held(mail_id: str) -> NotFoundError:
    return NotFoundError(f"no message with the id {printable(mail_id, 40)} is in this host's quarantine")

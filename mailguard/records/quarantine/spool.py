"""The quarantine's folder. A held message is one file: its envelope as a line of JSON, then its bytes."""

import contextlib
import errno
import fcntl
import logging
import os
import time
from collections.abc import Hashable, Iterator, Sequence
from pathlib import Path
from typing import BinaryIO

from mailguard.core.clock import Horizon
from mailguard.core.errors import MailguardError
from mailguard.core.statedir import (
    has_room,
    make_private_dir,
    opened_folder,
    remove_leftovers,
    replace_durably,
    sync_dir,
    touch_private,
)
from mailguard.delivery.passes import FOLDER, expire_passes
from mailguard.delivery.receipts import expire_receipts
from mailguard.records.quarantine.envelope import STATES_AT, HeldEnvelope, moment_of, unpack
from mailguard.records.quarantine.storage import is_id, not_held, wait_for_turn

log = logging.getLogger(__name__)

_SETTLED_FOLDER = "settled"
_SETTLED_SECONDS = 90 * 86400


class Spool:
    def __init__(self, state_dir: Path) -> None:
        self.folder = state_dir / FOLDER
        self.location = str(self.folder)

    def put(self, held: HeldEnvelope, raw: bytes) -> None:
        """The message is on disk when this returns."""
        self._store(self._path(held.id), held, raw)

    def stage(self, held: HeldEnvelope, raw: bytes) -> None:
        """Put the message on disk under a draft's name, until `commit` or `withdraw`."""
        self._store(self._staged(held.id), held, raw)

    def commit(self, mail_id: str) -> None:
        self._staged(mail_id).replace(self._path(mail_id))
        sync_dir(self.folder)

    def withdraw(self, mail_id: str) -> None:
        # `tidy` takes what is left.
        with contextlib.suppress(OSError):
            self._staged(mail_id).unlink()

    def was_settled(self, mail_id: str) -> bool:
        """Whether the message left this folder for good: released, deleted, expired or erased."""
        return bool(is_id(mail_id)) and (self.folder.parent / _SETTLED_FOLDER / mail_id).exists()

    def _staged(self, mail_id: str) -> Path:
        return self.folder / f".{mail_id}.tmp"

    def _store(self, path: Path, held: HeldEnvelope, raw: bytes) -> None:
        for folder in (self.folder.parent, self.folder):
            if not folder.is_dir():
                sync_dir(make_private_dir(folder).parent)
        if not has_room(self.folder, len(raw)):
            raise OSError(errno.ENOSPC, "Too little of the disk is left", self.location)
        with replace_durably(path) as file:
            _write(file, held, raw)

    def ids(self) -> list[str]:
        try:
            return sorted(filter(is_id, os.listdir(self.folder)))
        except FileNotFoundError:
            return []

    def stamps(self) -> dict[str, Hashable]:
        stamps: dict[str, Hashable] = {}
        for mail_id in self.ids():
            with contextlib.suppress(FileNotFoundError):
                status = os.lstat(f"{self.location}/{mail_id}")
                stamps[mail_id] = status.st_ino, status.st_mtime_ns, status.st_size
        return stamps

    def has(self, mail_id: str) -> bool:
        return bool(is_id(mail_id)) and self._path(mail_id).exists()

    def envelopes(self, ids: Sequence[str]) -> Iterator[HeldEnvelope]:
        for mail_id in ids:
            path = f"{self.location}/{mail_id}"
            try:
                with open(os.open(path, os.O_RDONLY | os.O_NOFOLLOW), "rb") as file:
                    held = unpack(file.readline(), mail_id, path)
            except FileNotFoundError:
                continue
            except (MailguardError, OSError) as error:
                log.warning("%s", error)
                continue
            yield held

    def read(self, mail_id: str) -> tuple[HeldEnvelope, bytes]:
        path = self._path(mail_id)
        with _open(path, os.O_RDONLY) as file:
            return unpack(file.readline(), mail_id, path), file.read()

    @contextlib.contextmanager
    def claim(self, mail_id: str) -> Iterator["_Claim"]:
        with contextlib.closing(_Claim(self._path(mail_id))) as claim:
            wait_for_turn(claim.try_to_lock, mail_id)
            yield claim

    def due(self, horizon: Horizon) -> list[str]:
        """Age is read from the files' names, so that a message with a damaged envelope expires too."""
        old = [mail_id for mail_id in self.ids() if horizon.is_past(moment_of(mail_id))]
        restored = {
            held.id
            for held in self.envelopes(old)
            if held.restored_at and not horizon.is_past(held.restored_at)
        }
        return [mail_id for mail_id in old if mail_id not in restored]

    def sync(self) -> None:
        """See that what was removed stays removed after a power cut."""
        with contextlib.suppress(FileNotFoundError):
            sync_dir(self.folder)

    def tidy(self) -> None:
        remove_leftovers(self.folder)
        expire_passes(self.folder.parent)
        expire_receipts(self.folder.parent)
        remove_leftovers(self.folder.parent / _SETTLED_FOLDER, "*", _SETTLED_SECONDS)

    def _path(self, mail_id: str) -> Path:
        if not is_id(mail_id):
            raise not_held(mail_id)
        return self.folder / mail_id


class _Claim:
    """The lock is on the message's own file, so it takes no room."""

    _file: BinaryIO

    def __init__(self, path: Path) -> None:
        self._path, self._opened = path, contextlib.ExitStack()

    def try_to_lock(self) -> bool:
        self.close()
        self._file = self._opened.enter_context(_open(self._path, os.O_RDWR))
        try:
            fcntl.flock(self._file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            # Whoever had the lock may have replaced or removed the file.
            return os.path.samestat(os.fstat(self._file.fileno()), self._path.lstat())
        except (BlockingIOError, FileNotFoundError):
            return False

    def close(self) -> None:
        self._opened.close()

    def envelope(self) -> HeldEnvelope:
        self._file.seek(0)
        return unpack(self._file.readline(), self._path.name, self._path)

    def message(self) -> bytes:
        self._file.seek(0)
        self._file.readline()
        return self._file.read()

    def save_states(self, held: HeldEnvelope) -> None:
        descriptor = self._file.fileno()
        if os.pread(descriptor, STATES_AT, 0) != held.packed()[:STATES_AT]:
            # Version 1 had no states.
            self.save_envelope(held)
            return
        os.pwrite(descriptor, held.states.encode(), STATES_AT)
        # The kernel's own stamp is too coarse to tell two changes apart.
        os.utime(descriptor, ns=(time.time_ns(),) * 2)
        os.fsync(descriptor)

    def save_envelope(self, held: HeldEnvelope) -> None:
        with replace_durably(self._path) as file:
            _write(file, held, self.message())
            successor = self._opened.enter_context(os.fdopen(os.dup(file.fileno()), "rb"))
            fcntl.flock(successor, fcntl.LOCK_EX)
        self._file = successor

    def remove(self) -> None:
        """An empty file is left, if there is room, so that a restore does not bring the message back."""
        self.hand_over()
        with contextlib.suppress(OSError):
            touch_private(make_private_dir(self._path.parent.parent / _SETTLED_FOLDER) / self._path.name)

    def hand_over(self) -> None:
        """Remove the file of a message that is now held in the shared database."""
        with opened_folder(self._path.parent) as folder:
            os.unlink(self._path.name, dir_fd=folder)


def _write(file: BinaryIO, held: HeldEnvelope, raw: bytes) -> None:
    file.writelines((held.sealed(raw).packed(), b"\n", raw))


def _open(path: Path, flags: int) -> BinaryIO:
    try:
        with opened_folder(path.parent) as folder:
            return open(os.open(path.name, flags | os.O_NOFOLLOW, dir_fd=folder), "rb")
    except FileNotFoundError:
        raise not_held(path.name) from None

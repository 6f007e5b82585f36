"""Private files in the state directory, left to the directory's owner even when root writes them."""

import contextlib
import errno
import fcntl
import fnmatch
import os
import time
from collections.abc import Iterator
from contextvars import ContextVar
from pathlib import Path
from typing import BinaryIO

# Spam must not take the last of a disk that the store and the mail server's queue may share.
_RESERVED_SHARE, _MOST_RESERVED_BYTES = 0.05, 1024**3
_LEFTOVER_SECONDS = 6 * 3600
_lock_patience: ContextVar[float | None] = ContextVar("lock_patience", default=None)


def make_private_dir(path: Path) -> Path:
    """Create the directory and any missing parents. The directory itself is for its owner alone."""
    if not path.is_dir():
        if path.is_file():
            raise NotADirectoryError(errno.ENOTDIR, "expected a folder, but this is a file", str(path))
        path.parent.mkdir(parents=True, exist_ok=True)
        path.mkdir(mode=0o700, exist_ok=True)
        if os.geteuid() == 0 and not (parent := path.parent.stat()).st_mode & 0o002:
            os.chown(path, parent.st_uid, parent.st_gid, follow_symlinks=False)
    return path


@contextlib.contextmanager
def opened_folder(path: Path) -> Iterator[int]:
    """A descriptor to work relative to. Root follows no link that another user could have planted."""
    is_planted = os.geteuid() == 0 and not _is_roots_alone(path)
    try:
        descriptor = os.open(path, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW * is_planted)
    except OSError:
        if is_planted and path.is_symlink():
            raise _link_refused(path) from None
        raise
    try:
        yield descriptor
    except OSError as error:
        if not isinstance(error.filename, int) and error.errno:
            error.filename = str(path / (error.filename or ""))
        raise
    finally:
        os.close(descriptor)


def _is_roots_alone(path: Path) -> bool:
    return path.parent.stat().st_uid == path.lstat().st_uid == 0


def _link_refused(path: Path) -> OSError:
    return OSError(errno.ELOOP, "is a symbolic link, which is not followed here", str(path))


def open_private(path: Path, flags: int = os.O_RDWR) -> int:
    """A descriptor of the file, created if need be. Links are refused: the service could plant one."""
    with opened_folder(path.parent) as folder:
        return _open_in(folder, path.name, flags)


def _open_in(folder: int, name: str, flags: int) -> int:
    try:
        descriptor = os.open(name, flags | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=folder)
    except FileExistsError:
        return os.open(name, flags | os.O_NOFOLLOW, dir_fd=folder)
    if os.geteuid() == 0:
        parent = os.fstat(folder)
        os.fchown(descriptor, parent.st_uid, parent.st_gid)
    return descriptor


def touch_private(path: Path) -> Path:
    """Create an empty file for a library that opens it by name."""
    if path.is_symlink():
        raise _link_refused(path)
    # Closing a descriptor drops this process's SQLite locks on the file, so an existing one is not opened.
    if not path.exists():
        os.close(open_private(path))
    return path


def draft_name(name: str) -> str:
    """For a file that `remove_leftovers` may take away if its writer is killed."""
    return f".{name}.{os.urandom(6).hex()}.tmp"


@contextlib.contextmanager
def replace_durably(path: Path) -> Iterator[BinaryIO]:
    """Write a file that appears whole or not at all, and is on disk when the block ends."""
    draft = draft_name(path.name)
    with opened_folder(path.parent) as folder:
        try:
            with open(_open_in(folder, draft, os.O_RDWR), "wb") as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            os.replace(draft, path.name, src_dir_fd=folder, dst_dir_fd=folder)
        except BaseException as error:
            with contextlib.suppress(OSError):
                os.unlink(draft, dir_fd=folder)
            if isinstance(error, OSError) and error.filename == draft:
                error.filename = str(path)
            raise
        os.fsync(folder)


def remove_leftovers(path: Path, pattern: str = ".*.tmp*", seconds: float = _LEFTOVER_SECONDS) -> None:
    """Delete the folder's matching files once they are that old: by default, drafts of killed writers."""
    with contextlib.suppress(FileNotFoundError), opened_folder(path) as folder:
        for name in fnmatch.filter(os.listdir(folder), pattern):
            with contextlib.suppress(FileNotFoundError, IsADirectoryError):
                if os.lstat(name, dir_fd=folder).st_mtime <= time.time() - seconds:
                    os.unlink(name, dir_fd=folder)


def sync_dir(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY | os.O_DIRECTORY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


@contextlib.contextmanager
def exclusive_lock(path: Path) -> Iterator[None]:
    """Wait for a turn among processes. The lock goes with its holder, however that ends."""
    descriptor = open_private(path)
    try:
        if (seconds := _lock_patience.get()) is None:
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        else:
            _lock_within(descriptor, seconds, path)
        yield
    finally:
        os.close(descriptor)


@contextlib.contextmanager
def lock_patience(seconds: float) -> Iterator[None]:
    """Inside, a lock that stays held raises TimeoutError. Mail must not wait for a suspended command."""
    token = _lock_patience.set(seconds)
    try:
        yield
    finally:
        _lock_patience.reset(token)


def _lock_within(descriptor: int, seconds: float, path: Path) -> None:
    give_up = time.monotonic() + seconds
    while time.monotonic() < give_up:
        with contextlib.suppress(BlockingIOError):
            return fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        time.sleep(0.02)
    raise TimeoutError(f"{path}: another mailguard command holds this lock; is it suspended?")


def has_room(path: Path, size: int = 0) -> bool:
    """Whether that many bytes can be written there. The folder need not exist yet."""
    import shutil

    disk = shutil.disk_usage(next(folder for folder in (path, *path.absolute().parents) if folder.exists()))
    # A file system without a limit gives its size as zero.
    return not disk.total or disk.free - size >= min(disk.total * _RESERVED_SHARE, _MOST_RESERVED_BYTES)

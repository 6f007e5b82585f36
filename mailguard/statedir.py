"""Private files in the state directory, left to the directory's owner even when root writes them."""

import contextlib
import fcntl
import os
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO


def make_private_dir(path: Path) -> Path:
    """Create the directory and any missing parents. The directory itself is for its owner alone."""
    if not path.is_dir():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.mkdir(mode=0o700, exist_ok=True)
        if os.geteuid() == 0 and not (parent := path.parent.stat()).st_mode & 0o002:
            os.chown(path, parent.st_uid, parent.st_gid, follow_symlinks=False)
    return path


def open_private(path: Path, flags: int = os.O_RDWR) -> int:
    """A descriptor of the file, created if need be. Links are refused: the service could plant one."""
    try:
        descriptor = os.open(path, flags | os.O_CREAT | os.O_EXCL, 0o600)
    except FileExistsError:
        return os.open(path, flags | os.O_NOFOLLOW)
    if os.geteuid() == 0:
        parent = path.parent.stat()
        os.fchown(descriptor, parent.st_uid, parent.st_gid)
    return descriptor


def touch_private(path: Path) -> Path:
    """Create an empty file for a library that opens it by name."""
    # Closing a descriptor drops this process's SQLite locks on the file, so an existing one is not opened.
    if not path.exists():
        os.close(open_private(path))
    return path


@contextlib.contextmanager
def replace_durably(path: Path) -> Iterator[BinaryIO]:
    """Write a file that appears whole or not at all, and is on disk when the block ends."""
    draft = path.with_name(f".{path.name}.{os.urandom(6).hex()}.tmp")
    try:
        with open(open_private(draft), "wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        os.replace(draft, path)
    except BaseException:
        draft.unlink(missing_ok=True)
        raise
    sync_dir(path.parent)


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
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)

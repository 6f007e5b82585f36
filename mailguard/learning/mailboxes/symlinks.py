"""People own their mail folders, and we may be root: a link of theirs must not lead us to other files."""

import errno
import os
import stat
from pathlib import Path

_DIRECTORY_FLAGS = getattr(os, "O_PATH", os.O_RDONLY) | os.O_DIRECTORY


def open_safely(path: str, flags: int = os.O_RDONLY) -> int:
    """A descriptor, reached a step at a time so that no link can be slipped in. A pipe does not block it."""
    *directories, last = Path(path).absolute().parts
    descriptor = os.open("/", _DIRECTORY_FLAGS)
    try:
        for name in directories[1:]:
            inner = _open_within(descriptor, name, _DIRECTORY_FLAGS)
            os.close(descriptor)
            descriptor = inner
        opened = _open_within(descriptor, last, flags | os.O_NONBLOCK)
        if not _is_ours(directory := os.fstat(descriptor)) and is_foreign(os.fstat(opened), directory):
            os.close(opened)
            raise OSError(errno.EMLINK, "a hard link to another user's file")
        return opened
    finally:
        os.close(descriptor)


def is_foreign(file: os.stat_result, directory: os.stat_result) -> bool:
    """Whether it is a hard link to a file that the directory's owner does not own."""
    return stat.S_ISREG(file.st_mode) and file.st_nlink > 1 and file.st_uid != directory.st_uid


def _open_within(directory: int, name: str, flags: int) -> int:
    try:
        return os.open(name, flags | os.O_NOFOLLOW, dir_fd=directory)
    except OSError:
        if not stat.S_ISLNK(os.lstat(name, dir_fd=directory).st_mode):
            raise
    if not _is_ours(os.fstat(directory)):
        raise OSError(errno.ELOOP, f"{name} is a symbolic link that another user could have made")
    return os.open(name, flags, dir_fd=directory)


def _is_ours(directory: os.stat_result) -> bool:
    """Whether no other user can write to the directory."""
    return directory.st_uid in (0, os.geteuid()) and not directory.st_mode & 0o022

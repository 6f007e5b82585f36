"""People own their mail folders, and we may be root: a link of theirs must not lead us to other files."""

import errno
import os
import stat
from pathlib import PurePath

from mailguard.errors import MailguardError

LINK_REFUSED = "a symbolic link that another user could have made, so it is not followed"
_PASSAGE = getattr(os, "O_PATH", os.O_RDONLY) | os.O_DIRECTORY


def is_planted(path: str) -> bool:
    """Whether it is a link in a directory that somebody else can write to."""
    return os.path.islink(path) and not _is_ours(os.stat(os.path.dirname(path) or "."))


def refuse_planted_links(path: str) -> None:
    for step in map(str, (*PurePath(path).parents, path)):
        if is_planted(step):
            raise MailguardError(f"{step}: {LINK_REFUSED}")


def open_directory(path: str) -> int:
    """A descriptor of an absolute path, reached a step at a time so that no link can be slipped in."""
    descriptor = os.open("/", _PASSAGE)
    try:
        for name in PurePath(path).parts[1:]:
            try:
                inner = os.open(name, _PASSAGE | os.O_NOFOLLOW, dir_fd=descriptor)
            except OSError:
                if not stat.S_ISLNK(os.lstat(name, dir_fd=descriptor).st_mode):
                    raise
                if not _is_ours(os.fstat(descriptor)):
                    raise OSError(errno.ELOOP, f"{name} is {LINK_REFUSED}") from None
                inner = os.open(name, _PASSAGE, dir_fd=descriptor)
            os.close(descriptor)
            descriptor = inner
        return os.open(".", os.O_RDONLY, dir_fd=descriptor)
    finally:
        os.close(descriptor)


def _is_ours(directory: os.stat_result) -> bool:
    return directory.st_uid in (0, os.geteuid()) and not directory.st_mode & 0o022

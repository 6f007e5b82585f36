"""7z, RAR, CAB and LHA archives and ISO images, through libarchive."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import libarchive

from mailguard.attachments.readers import Member
from mailguard.message.unread import ProblemError


def read(name: str, data: bytes) -> Iterator[Member]:
    with _noticing_encryption(), libarchive.memory_reader(data) as archive:
        for entry in archive:
            if not entry.isdir:
                path = entry.pathname or ""
                yield Member(
                    path.decode(errors="replace") if isinstance(path, bytes) else path, _blocks(entry)
                )


def _blocks(entry: Any) -> Iterator[bytes]:
    with _noticing_encryption():
        yield from entry.get_blocks()


@contextmanager
def _noticing_encryption() -> Iterator[None]:
    try:
        yield
    except libarchive.ArchiveError as error:
        if re.search("(?i)encrypt|passphrase", str(error.msg)):
            raise ProblemError("encrypted") from None
        raise

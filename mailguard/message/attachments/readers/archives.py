"""7z, RAR, CAB and LHA archives and ISO images, through libarchive."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import libarchive

from mailguard.message.attachments.formats import ISO, by_signature
from mailguard.message.attachments.readers import Member
from mailguard.message.mime.unread import ProblemError

_EMPTY_BYTES = 10240
_UDF, _DESCRIPTORS = (b"NSR02\1", b"NSR03\1"), range(32769, 32769 + 64 * 2048, 2048)


def read(name: str, data: bytes) -> Iterator[Member]:
    is_empty = True
    with _noticing_encryption(), libarchive.memory_reader(data) as archive:
        for entry in archive:
            is_empty = False
            if not entry.isdir:
                path = entry.pathname or ""
                yield Member(
                    path.decode(errors="replace") if isinstance(path, bytes) else path, _blocks(entry)
                )
    if is_empty and len(data) > _EMPTY_BYTES:
        # libarchive takes the zeros that a disk image starts with for an empty tar.
        raise ProblemError("unreadable")
    if by_signature(data) == ISO and any(data.startswith(_UDF, at) for at in _DESCRIPTORS):
        # Windows shows the image's UDF side, which can hold other files than these.
        raise ProblemError("unreadable")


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

"""Tar archives, and single files that are compressed."""

import bz2
import gzip
import lzma
import sys
import tarfile
from collections.abc import Callable, Iterator
from functools import partial
from io import BytesIO
from typing import IO, Any, cast

from mailguard.message.attachments.attachment import saved_name
from mailguard.message.attachments.formats import BZIP2, GZIP, TAR, XZ, ZSTD, Format, by_signature
from mailguard.message.attachments.readers import Finding, Member, blocks_of

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

_OPENERS: dict[Format, Callable[[BytesIO], Any]] = {
    GZIP: gzip.open,
    BZIP2: bz2.open,
    XZ: lzma.open,
    ZSTD: zstd.open,
}
_GZIP_HAS_EXTRA, _GZIP_HAS_NAME, _GZIP_HEADER_BYTES = 0x4, 0x8, 10


def read(name: str, data: bytes) -> Iterator[Finding]:
    format = by_signature(data)
    if format == TAR:
        with tarfile.open(fileobj=BytesIO(data), mode="r:", ignore_zeros=True) as archive:
            for entry in archive:
                if entry.isfile():
                    yield Member(entry.name, blocks_of(partial(_open_entry, archive, entry)))
                elif entry.islnk() or entry.issym():
                    yield Member(entry.name, ())
        return
    if format == GZIP:
        # Some senders of DMARC reports add a line end, which gunzip passes over.
        data = data.rstrip(b"\r\n")
    # Some programs unpack it under the archive's own name, and some under one that gzip keeps inside.
    yield Member(
        inner := saved_name(name).rpartition(".")[0], blocks_of(lambda: _OPENERS[format](BytesIO(data)))
    )
    if format == GZIP and (stored := _stored_name(data)) not in ("", inner):
        yield Member(stored, ())


def _open_entry(archive: tarfile.TarFile, entry: tarfile.TarInfo) -> IO[bytes]:
    return cast(IO[bytes], archive.extractfile(entry))


def _stored_name(data: bytes) -> str:
    flags, at = data[3], _GZIP_HEADER_BYTES
    if flags & _GZIP_HAS_EXTRA:
        at += 2 + int.from_bytes(data[at : at + 2], "little")
    return data[at : at + 2000].partition(b"\0")[0].decode(errors="replace") if flags & _GZIP_HAS_NAME else ""

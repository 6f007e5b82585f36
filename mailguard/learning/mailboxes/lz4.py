"""Dovecot's own framing of LZ4: a header, and then blocks that each follow their length."""

import io
import struct
from typing import Any

from lz4.block import decompress  # type: ignore[import-untyped]

_HEADER = struct.Struct(">15sI")
_LENGTH = struct.Struct(">I")
# Dovecot writes blocks of 64 kB, and reads none over this.
_MAX_BLOCK_BYTES = 1024 * 1024


class _Blocks(io.RawIOBase):
    def __init__(self, file: io.BufferedReader) -> None:
        self._file, self._block_bytes, self._ready = file, 0, b""

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        if not self._block_bytes:
            _, self._block_bytes = _HEADER.unpack(self._file.read(_HEADER.size))
        while not self._ready and (prefix := self._file.read(_LENGTH.size)):
            (length,) = _LENGTH.unpack(prefix)
            if max(length, self._block_bytes) > _MAX_BLOCK_BYTES:
                raise ValueError("an LZ4 block is too large")
            if len(block := self._file.read(length)) < length:
                raise EOFError("an LZ4 block ends early")
            self._ready = decompress(block, uncompressed_size=self._block_bytes)
        size = min(len(buffer), len(self._ready))
        buffer[:size], self._ready = self._ready[:size], self._ready[size:]
        return size


def open(file: io.BufferedReader) -> io.BufferedReader:
    """As `gzip.open` is for gzip."""
    return io.BufferedReader(_Blocks(file))

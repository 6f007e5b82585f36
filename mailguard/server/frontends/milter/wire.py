"""The milter protocol's packets and constants, as in libmilter's mfdef.h. No I/O."""

import struct
from collections.abc import Iterator

VERSION, OLDEST_VERSION = 6, 2
MAX_PACKET_BYTES = 1024 * 1024
"""The largest that libmilter can negotiate."""

NEGOTIATE, MACROS, CONNECT, HELO, MAIL, RECIPIENT, DATA = b"O", b"D", b"C", b"H", b"M", b"R", b"T"
HEADER, END_OF_HEADERS, BODY, END_OF_MESSAGE, UNKNOWN = b"L", b"N", b"B", b"E", b"U"
ABORT, QUIT, NEXT_CLIENT = b"A", b"Q", b"K"

MAY_ADD_HEADERS, MAY_CHANGE_BODY, MAY_DELETE_RECIPIENTS, MAY_CHANGE_HEADERS = 0x01, 0x02, 0x08, 0x10
_BODY_CHUNK_BYTES = 65535

LEADING_SPACE = 0x100000
"""Header values travel with the blanks that follow the colon."""
NO_REPLY = {
    HEADER: 0x80,
    CONNECT: 0x1000,
    HELO: 0x2000,
    MAIL: 0x4000,
    DATA: 0x10000,
    UNKNOWN: 0x20000,
    END_OF_HEADERS: 0x40000,
    BODY: 0x80000,
}
"""For each command that we never refuse, the option by which the server stops waiting for a reply."""

OPTIONS = struct.Struct("!III")
_NUMBER = struct.Struct("!I")


class ProtocolError(Exception):
    """The connection cannot go on. The text holds nothing that the client sent but numbers."""


class Packets:
    """Cuts a stream into (command, data), wherever its blocks happen to end."""

    def __init__(self) -> None:
        self._held = b""

    @property
    def is_mid_packet(self) -> bool:
        return bool(self._held)

    def feed(self, block: bytes) -> Iterator[tuple[bytes, bytes]]:
        data, at = self._held + block, 0
        while len(data) - at >= _NUMBER.size:
            (length,) = _NUMBER.unpack_from(data, at)
            if not 0 < length <= MAX_PACKET_BYTES:
                raise ProtocolError(f"a packet of {length} bytes, where the limit is {MAX_PACKET_BYTES}")
            start = at + _NUMBER.size
            if start + length > len(data):
                break
            at = start + length
            yield data[start : start + 1], data[start + 1 : at]
        self._held = data[at:]


def packet(command: bytes, data: bytes = b"") -> bytes:
    return _NUMBER.pack(len(data) + 1) + command + data


CONTINUE, ACCEPT, DISCARD = packet(b"c"), packet(b"a"), packet(b"d")


def reply(text: str) -> bytes:
    """Refuse with this SMTP reply. Servers read it as a printf format."""
    return packet(b"y", text.replace("%", "%%").encode() + b"\0")


def insert_header(name: bytes, value: bytes) -> bytes:
    """Insert a header above all others."""
    return packet(b"i", b"%b%b\0%b\0" % (_NUMBER.pack(0), name, value))


def change_header(name: bytes, occurrence: int, value: bytes) -> bytes:
    """Occurrences of a name count from 1. An empty value deletes the header."""
    return packet(b"m", b"%b%b\0%b\0" % (_NUMBER.pack(occurrence), name, value))


def replace_body(body: bytes) -> list[bytes]:
    return [packet(b"b", body[at : at + _BODY_CHUNK_BYTES]) for at in range(0, len(body), _BODY_CHUNK_BYTES)]


def delete_recipient(path: bytes) -> bytes:
    return packet(b"-", path + b"\0")

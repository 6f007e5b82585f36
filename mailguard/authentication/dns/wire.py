"""Queries and replies as bytes (RFC 1035), for the types of record that mail needs.

c-ares (aiodns) cannot take this over. It refuses names with "+", "=" or "@", even escaped, and SPF macros
make those from senders' addresses. It also takes a referral from a server that is no resolver for "no data".
"""

import re
import struct
from collections.abc import Iterator
from enum import IntEnum
from ipaddress import IPv4Address, IPv6Address
from typing import Any, NamedTuple

from mailguard.core.addresses import MAX_NAME


class RecordType(IntEnum):
    A = 1
    NS = 2
    SOA = 6
    PTR = 12
    MX = 15
    TXT = 16
    AAAA = 28


class ZoneTimers(NamedTuple):
    """Of an SOA record, in seconds."""

    refresh: int
    negative_ttl: int


class Answer(NamedTuple):
    records: tuple[Any, ...] = ()
    ttl: float = 0
    exists: bool = True
    """False for NXDOMAIN."""
    error: str = ""
    """Why there is no answer, if there is none."""


MAX_UDP_REPLY = 1232  # What crosses any network unfragmented.
MAX_RECORDS = 512
MAX_HOSTS = 32
"""MX and PTR records that are kept. Compression lets a small reply hold a great many long names."""

_CNAME = 5
_MAX_ALIASES = 16
_TTL_WITHOUT_SOA = 5
_IS_REPLY, _AUTHORITATIVE, _TRUNCATED = 0x8000, 0x400, 0x200
_WANTS_RECURSION, _HAS_RECURSION, _RCODE = 0x100, 0x80, 0xF
_NOERROR, _FORMERR, _NXDOMAIN = 0, 1, 3
_RCODE_NAMES = {1: "FORMERR", 2: "SERVFAIL", 4: "NOTIMP", 5: "REFUSED"}
_POINTER = 0xC0
_POINTER_TO_QUESTION = b"\xc0\x0c"

_HEADER = struct.Struct("!HHHHHH")  # id, flags, and the sizes of the four sections
_QUESTION_TAIL = struct.Struct("!BHH")  # the root label, type, class
_RECORD = struct.Struct("!HHiH")  # type, class, TTL, length
_SOA_TAIL = struct.Struct("!I8xI")  # refresh, retry and expire, minimum
_EDNS = b"\0" + _RECORD.pack(41, MAX_UDP_REPLY, 0, 0)

# Any printable ASCII but a dot: SPF macros make labels with spaces and signs in them.
_LABEL = r"[ -\-/-~]{1,63}"
_NAME = re.compile(rf"{_LABEL}(?:\.{_LABEL})*")


def is_valid_name(name: str) -> bool:
    return len(name) <= MAX_NAME and _NAME.fullmatch(name) is not None


def encode_question(name: str, record_type: RecordType) -> bytes:
    """The name must be valid."""
    labels = "".join([chr(len(label)) + label for label in name.split(".")])
    return labels.encode() + _QUESTION_TAIL.pack(0, record_type, 1)


def udp_query(query_id: bytes, question: bytes) -> bytes:
    return query_id + _HEADER.pack(0, _WANTS_RECURSION, 1, 0, 0, 1)[2:] + question + _EDNS


def tcp_query(question: bytes) -> bytes:
    query = _HEADER.pack(0, _WANTS_RECURSION, 1, 0, 0, 0) + question
    return len(query).to_bytes(2) + query


def is_reply_to(reply: bytes, question: bytes) -> bool:
    if len(reply) < _HEADER.size:
        return False
    _, flags, questions, *_ = _HEADER.unpack_from(reply)
    if not flags & _IS_REPLY:
        return False
    if questions == 0:  # A server need not repeat a question that it turns down.
        return flags & _RCODE not in (_NOERROR, _NXDOMAIN)
    return questions == 1 and reply[_HEADER.size : _HEADER.size + len(question)].lower() == question


def needs_tcp(reply: bytes) -> bool:
    """It was cut short, or the server does not know EDNS, which is left out over TCP."""
    flags = int.from_bytes(reply[2:4])
    return bool(flags & _TRUNCATED) or flags & _RCODE == _FORMERR


def parse_reply(reply: bytes, question: bytes, name: str, record_type: RecordType) -> Answer:
    """What a reply to the question says. Never raises."""
    try:
        return _parse(reply, _HEADER.size + len(question), name, record_type)
    except (IndexError, ValueError, struct.error):
        return Answer(error="the DNS server's answer is malformed")


def _parse(reply: bytes, start: int, name: str, record_type: RecordType) -> Answer:
    _, flags, _, answers, authorities, _ = _HEADER.unpack_from(reply)
    rcode = flags & _RCODE
    if rcode not in (_NOERROR, _NXDOMAIN):
        return Answer(error=f"the DNS server answered {_RCODE_NAMES.get(rcode, f'with error {rcode}')}")
    if answers > MAX_RECORDS:
        return Answer(error=f"the answer has more than {MAX_RECORDS} records")
    if not answers and not flags & (_AUTHORITATIVE | _HAS_RECURSION):
        return Answer(error="the DNS server is not a resolver")

    found = []
    aliases = {}
    ttls = []
    for owner, its_type, ttl, at, end in _records(reply, start, answers, name):
        if its_type == record_type:
            found.append((owner, at, end))
        elif its_type == _CNAME:
            aliases[owner] = _name_at(reply, at)[0]
        ttls.append(ttl)
        start = end

    target = name
    for _ in range(_MAX_ALIASES):
        if target not in aliases:
            break
        target = aliases[target]
    else:
        return Answer(error="the name's aliases go round in a loop")

    places = [(at, end) for owner, at, end in found if owner == target]
    if places and rcode == _NOERROR:
        return Answer(_values(reply, record_type, places), max(0, min(ttls)))
    ttls.append(_negative_ttl(reply, start, min(authorities, MAX_RECORDS)))
    # NXDOMAIN speaks of the end of a chain of aliases (RFC 6604).
    return Answer((), max(0, min(ttls)), exists=rcode == _NOERROR or target != name)


def _negative_ttl(reply: bytes, start: int, count: int) -> int:
    """RFC 2308, section 5."""
    for _, its_type, ttl, _, end in _records(reply, start, count, ""):
        if its_type == RecordType.SOA:
            return min(ttl, int.from_bytes(reply[end - 4 : end]))
    return _TTL_WITHOUT_SOA


def _records(reply: bytes, at: int, count: int, name: str) -> Iterator[tuple[str, int, int, int, int]]:
    """Each record's owner, type and TTL, and where its data starts and ends."""
    for _ in range(count):
        owner, at = (name, at + 2) if reply.startswith(_POINTER_TO_QUESTION, at) else _name_at(reply, at)
        record_type, _, ttl, length = _RECORD.unpack_from(reply, at)
        at += _RECORD.size + length
        if at > len(reply):
            raise ValueError("a record runs past the end")
        yield owner, record_type, ttl, at - length, at


def _values(reply: bytes, record_type: RecordType, places: list[tuple[int, int]]) -> tuple[Any, ...]:
    if record_type is RecordType.TXT:
        return tuple([_joined_strings(reply, at, end) for at, end in places])
    if record_type is RecordType.A:
        return tuple([IPv4Address(reply[at:end]) for at, end in places])
    if record_type is RecordType.AAAA:
        return tuple([IPv6Address(reply[at:end]) for at, end in places])
    if record_type is RecordType.SOA:
        return tuple([ZoneTimers(*_SOA_TAIL.unpack(reply[at:end][-_SOA_TAIL.size :])) for at, end in places])
    if record_type is RecordType.MX:
        by_preference = sorted(places, key=lambda place: reply[place[0] : place[0] + 2])
        places = [(at + 2, end) for at, end in by_preference]
    return tuple([_name_at(reply, at)[0] for at, _ in places[:MAX_HOSTS]])


def _joined_strings(reply: bytes, at: int, end: int) -> bytes:
    strings = []
    while at < end:
        start, at = at + 1, at + 1 + reply[at]
        strings.append(reply[start:at])
    if at != end:
        raise ValueError("a string runs past its record")
    return b"".join(strings)


def _name_at(reply: bytes, at: int) -> tuple[str, int]:
    """The name in lower case, and where the next field starts."""
    labels: list[bytes] = []
    end = 0
    for _ in range(MAX_NAME):
        length = reply[at]
        if length == 0:
            name = b".".join(labels).lower().decode("latin-1")
            if len(name) > MAX_NAME:
                break
            return name, end or at + 1
        if length >= _POINTER:
            end = end or at + 2
            at = (length - _POINTER) << 8 | reply[at + 1]
        else:
            # A dot within a label must not pass for the border between two.
            labels.append(reply[at + 1 : at + 1 + length].replace(b".", b"\xff"))
            at += 1 + length
    raise ValueError("a name is too long, or points to itself")

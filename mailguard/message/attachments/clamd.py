"""Has clamd scan a message, with its INSTREAM command."""

import asyncio
import contextlib
import socket
import struct
from collections.abc import Iterator
from itertools import chain
from typing import NamedTuple

from mailguard.config.endpoint import Endpoint
from mailguard.core.errors import MailguardError
from mailguard.core.safetext import printable
from mailguard.message.attachments.parts import content_of
from mailguard.message.mime.tree import take_apart

# clamd decodes a message only if it knows the first header, which is the sender's to choose.
MAIL_MARK = b"Received: by mailguard\r\n"
_CHUNK_BYTES, _ANSWER_BYTES = 256 * 1024, 1024
_TOO_LARGE = "INSTREAM size limit exceeded"
_HEURISTIC = "Heuristics."


class ScanError(MailguardError):
    """Nothing is known of the message."""


class TooLargeError(ScanError):
    pass


class ScanResult(NamedTuple):
    """Both are empty if the message is clean."""

    virus: str = ""
    """The name of the signature that matched."""
    heuristic: str = ""
    """The name of a guess, which good mail can set off too: a bank's tracked links, or a zip's password."""


async def scan(address: Endpoint, raw: bytes, seconds: float) -> ScanResult:
    found = await first_match(address, raw, seconds)
    if not found.startswith(_HEURISTIC):
        return ScanResult(virus=found)
    # clamd gives one name, and may stop at a guess. So each part is shown to it alone.
    content = await asyncio.to_thread(take_apart, raw)
    text = b"\n".join(text.utf8 for text in content.texts)
    for part in chain(map(content_of, content.files), [text]):
        if (name := await first_match(address, part, seconds, mark=b"")) and not name.startswith(_HEURISTIC):
            return ScanResult(virus=name)
    return ScanResult(heuristic=found)


async def first_match(address: Endpoint, raw: bytes, seconds: float, mark: bytes = MAIL_MARK) -> str:
    """The name that clamd answers with, or nothing if it finds nothing."""
    answer = await _ask(address, _stream(raw, mark), seconds)
    if answer == "stream: OK":
        return ""
    if answer.startswith("stream: ") and answer.endswith(" FOUND"):
        return answer.removeprefix("stream: ").removesuffix(" FOUND") or "a virus"
    if answer.startswith(_TOO_LARGE):
        raise TooLargeError(f"clamd at {address} does not take {len(raw)} bytes: raise its StreamMaxLength")
    raise ScanError(f"clamd at {address} answered {answer!r}")


async def version(address: Endpoint, seconds: float) -> str:
    """clamd's version, with the number and date of its signatures if they are ClamAV's own."""
    answer = await _ask(address, iter([b"zVERSION\0"]), seconds)
    return answer if answer.startswith("ClamAV") else "clamd"


def _stream(raw: bytes, mark: bytes) -> Iterator[bytes]:
    yield b"zINSTREAM\0" + (_chunk(mark) if mark else b"")
    for start in range(0, len(raw), _CHUNK_BYTES):
        yield _chunk(raw[start : start + _CHUNK_BYTES])
    yield _chunk(b"")


def _chunk(data: bytes) -> bytes:
    return struct.pack(">I", len(data)) + data


async def _ask(address: Endpoint, request: Iterator[bytes], seconds: float) -> str:
    try:
        async with asyncio.timeout(seconds):
            with await _connect(address) as connection:
                answer = await _exchange(connection, request)
    except TimeoutError:
        raise ScanError(f"clamd at {address} gave no answer in {seconds:g} seconds") from None
    except OSError as error:
        raise ScanError(f"clamd at {address} cannot be reached: {error.strerror or error}") from None
    return printable(answer.decode(errors="replace"))


async def _connect(address: Endpoint) -> socket.socket:
    loop = asyncio.get_running_loop()
    if address.path:
        return await _connected(socket.AF_UNIX, address.path)
    *others, last = await loop.getaddrinfo(address.host, address.port, type=socket.SOCK_STREAM)
    for family, *_, place in others:
        try:
            return await _connected(family, place)
        except OSError:
            continue
    return await _connected(last[0], last[-1])


async def _connected(family: int, place: str | tuple[object, ...]) -> socket.socket:
    connection = socket.socket(family)
    try:
        connection.setblocking(False)
        if family != socket.AF_UNIX:
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        await asyncio.get_running_loop().sock_connect(connection, place)
    except BaseException:
        connection.close()
        raise
    return connection


async def _exchange(connection: socket.socket, request: Iterator[bytes]) -> bytes:
    """Uses a bare socket: a stream would drop clamd's answer as it hangs up on a large message."""
    loop, answer = asyncio.get_running_loop(), b""
    with contextlib.suppress(ConnectionError):
        for piece in request:
            await loop.sock_sendall(connection, piece)
    while b"\0" not in answer and len(answer) < _ANSWER_BYTES:
        if not (more := await loop.sock_recv(connection, _ANSWER_BYTES)):
            raise ConnectionError("it hung up")
        answer += more
    return answer.partition(b"\0")[0]

"""Reads a request of SpamAssassin's spamc protocol."""

import re
import time
import zlib
from dataclasses import dataclass
from os import EX_DATAERR, EX_PROTOCOL, EX_TEMPFAIL

from mailguard.config.server import Limits
from mailguard.delivery.reply import Reply
from mailguard.server.frontends.buffers import MessageBuffer
from mailguard.server.frontends.stream import BLOCK_BYTES, Stream

MAX_HEAD_BYTES = 8192
VERBS = ("PING", "SKIP", "CHECK", "SYMBOLS", "REPORT", "REPORT_IFSPAM", "PROCESS", "HEADERS", "TELL")

_REQUEST_LINE = re.compile(rb"(%b) SPAMC/(\d\.\d{1,2})\r?\n" % "|".join(VERBS).encode())
_BLANK_LINE = re.compile(rb"\n\r?\n")


class RefusalError(Exception):
    """`code` is from sysexits.h. `text` holds nothing that the client sent but numbers."""

    def __init__(self, code: int, text: str) -> None:
        super().__init__(f"{code} {text}")
        self.code = code

    @classmethod
    def of(cls, reply: Reply) -> "RefusalError":
        return cls(EX_TEMPFAIL if reply.temporary else EX_DATAERR, reply.text.partition(" ")[2])

    def wire(self) -> bytes:
        # With a blank line after it, spamc would take a refused lesson for one that was known already.
        return f"SPAMD/1.5 {self}\r\n".encode()


@dataclass(slots=True)
class Request:
    verb: str
    version: float
    headers: dict[str, str]
    """By their names in lower case."""
    read_ahead: bytes = b""

    @property
    def user(self) -> str:
        return self.headers.get("user", "")


async def read_head(stream: Stream, limits: Limits) -> Request | None:
    """None if the client hangs up without a word."""
    data, give_up = b"", time.monotonic() + limits.idle_seconds
    while block := await stream.read(max(give_up - time.monotonic(), 0)):
        stream.idle = False
        data += block
        line = _REQUEST_LINE.match(data)
        if not line and b"\n" in data:
            raise RefusalError(EX_PROTOCOL, "Expected a request such as CHECK SPAMC/1.5")
        # Before version 1.5 these two had no blank line.
        if line and line[1] in (b"PING", b"SKIP") and line[2] < b"1.5":
            return Request(line[1].decode(), float(line[2]), {})
        if line and (blank := _BLANK_LINE.search(data, 0, MAX_HEAD_BYTES)):
            headers = _headers(data[line.end() : blank.start()])
            return Request(line[1].decode(), float(line[2]), headers, data[blank.end() :])
        if len(data) >= MAX_HEAD_BYTES:
            raise RefusalError(EX_PROTOCOL, f"The limit for a request's headers is {MAX_HEAD_BYTES} bytes")
    if data:
        raise RefusalError(EX_PROTOCOL, "The request ended within its headers")
    return None


def _headers(lines: bytes) -> dict[str, str]:
    fields = [line.partition(":") for line in lines.decode(errors="replace").split("\n")]
    return {name.strip().lower(): value.strip() for name, _, value in fields}


def declared_length(request: Request) -> int | None:
    text = request.headers.get("content-length")
    if text is not None and not (text.isascii() and text.isdecimal() and len(text) < 20):
        raise RefusalError(EX_PROTOCOL, "Content-length must be a number")
    return None if text is None else int(text)


async def read_message(stream: Stream, limits: Limits, request: Request, buffer: MessageBuffer) -> bytes:
    """As much as Content-length says or, without that, all that the client sends."""
    length, inflater = declared_length(request), _inflater(request)
    block, received, give_up = request.read_ahead, 0, time.monotonic() + limits.data_seconds
    while True:
        if length is not None and received + len(block) > length:
            # Answering with part of a message would damage it. Some clients add a line end.
            if block[length - received :].strip(b"\r\n"):
                raise RefusalError(EX_PROTOCOL, "The message is longer than its Content-length")
            block = block[: length - received]
        received += len(block)
        if inflater:
            _inflate(inflater, block, buffer)
        else:
            buffer.add(block)
        if buffer.refusal:
            raise RefusalError.of(buffer.refusal)
        if received == length:
            break
        if time.monotonic() > give_up:
            raise TimeoutError
        if not (block := await stream.read(limits.idle_seconds)):
            break
    if (length is not None and received < length) or (inflater and not inflater.eof):
        raise RefusalError(EX_PROTOCOL, "The message is cut short")
    return buffer.message()


def _inflater(request: Request) -> "zlib._Decompress | None":
    method = request.headers.get("compress")
    if method not in (None, "zlib"):
        raise RefusalError(EX_PROTOCOL, "Compress must be zlib")
    return zlib.decompressobj() if method else None


def _inflate(inflater: "zlib._Decompress", block: bytes, buffer: MessageBuffer) -> None:
    try:
        while not (inflater.eof or buffer.refusal) and (piece := inflater.decompress(block, BLOCK_BYTES)):
            buffer.add(piece)
            block = inflater.unconsumed_tail
    except zlib.error:
        raise RefusalError(EX_DATAERR, "The compressed message is damaged") from None
    if inflater.unused_data:
        raise RefusalError(EX_DATAERR, "Something follows the compressed message")

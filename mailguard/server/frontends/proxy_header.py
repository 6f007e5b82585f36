"""The PROXY protocol, by which a load balancer names its client before the client's first byte."""

import asyncio
import socket
import struct
from ipaddress import IPv4Address, IPv6Address

from proxyprotocol import ProxyProtocolChecksumError, ProxyProtocolSyntaxError
from proxyprotocol.detect import ProxyProtocolDetect
from proxyprotocol.reader import ProxyProtocolReader

from mailguard.core.addresses import parse_ip

VERSION_2_SIGNATURE = b"\r\n\r\n\0\r\nQUIT\n"
_LONGEST_LINE = 107
_PATIENCE_SECONDS = 5


class BadHeaderError(Exception):
    """What came was no PROXY header, or it came too late."""


async def read_client(sock: socket.socket) -> IPv4Address | IPv6Address | None:
    """None if the proxy names nobody, as in its health checks. Raises EOFError if it hangs up first."""
    try:
        async with asyncio.timeout(_PATIENCE_SECONDS):
            header = await ProxyProtocolReader(ProxyProtocolDetect()).read(_Unbuffered(sock))
    except (ProxyProtocolSyntaxError, ProxyProtocolChecksumError, ValueError, struct.error, TimeoutError):
        raise BadHeaderError from None
    return parse_ip(str(header.source[0])) if isinstance(header.source, tuple) else None


class _Unbuffered:
    """Leaves all that follows the header in the socket, for the front end."""

    def __init__(self, sock: socket.socket) -> None:
        self._socket = sock

    async def readexactly(self, n: int) -> bytes:
        data = b""
        while len(data) < n:
            if not (more := await asyncio.get_running_loop().sock_recv(self._socket, n - len(data))):
                raise EOFError
            data += more
        return data

    async def readline(self) -> bytes:
        line = b""
        while not line.endswith(b"\n"):
            if len(line) > _LONGEST_LINE:
                raise BadHeaderError
            line += await self.readexactly(1)
        return line

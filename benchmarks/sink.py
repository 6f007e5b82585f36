"""An SMTP server that discards mail without reading its lines. Usage: python -m benchmarks.sink PORT

Postfix's smtp-sink holds up its other clients while it reads a large message, which would count as our delay.
"""

import asyncio
import sys

import uvloop

_END = b"\r\n.\r\n"


class _Discard(asyncio.Protocol):
    def connection_made(self, transport: asyncio.Transport) -> None:
        self._transport, self._unread, self._in_data = transport, b"", False
        transport.write(b"220 sink\r\n")

    def data_received(self, data: bytes) -> None:
        unread, replies = self._unread + data, []
        while True:
            before, end, after = unread.partition(_END if self._in_data else b"\r\n")
            if not end:
                break
            verb, unread = b"" if self._in_data else before[:4].upper(), after
            self._in_data = verb == b"DATA"
            special = {b"DATA": b"354 go on\r\n", b"EHLO": b"250-sink\r\n250-8BITMIME\r\n250 PIPELINING\r\n"}
            replies.append(special.get(verb, b"250 ok\r\n"))
        self._unread = unread[-len(_END) :] if self._in_data else unread
        if replies:
            self._transport.write(b"".join(replies))


async def _serve(port: int) -> None:
    server = await asyncio.get_running_loop().create_server(_Discard, "127.0.0.1", port)
    await server.serve_forever()


if __name__ == "__main__":
    uvloop.run(_serve(int(sys.argv[1])))

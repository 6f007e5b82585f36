"""Gets one question answered: over UDP, again or elsewhere after silence, and over TCP if it is long."""

import asyncio
import os
import socket
import time
from collections.abc import Callable

from mailguard.authentication.dns import wire
from mailguard.authentication.dns.servers import Server
from mailguard.authentication.dns.wire import Answer, RecordType

NO_ANSWER = "the DNS server did not answer in time"
FIRST_RETRY_SECONDS = 0.6
QUERIES_PER_SOCKET = 64
"""The port changes this often, to foil forgers. So many replies also fit in a socket's buffer."""
MAX_SOCKETS = 64
"""For each server."""
MAX_CONNECTIONS = 16


class Transport:
    def __init__(self, servers: list[Server]) -> None:
        self.servers = servers
        self.preferred = 0
        """The server that answered last, so that a dead one delays few queries."""
        self.connections = asyncio.Semaphore(MAX_CONNECTIONS)
        self._sockets: list[list[_Socket]] = [[] for _ in servers]

    def socket_to(self, server: int) -> "_Socket":
        sockets = self._sockets[server]
        if not sockets or (sockets[-1].sent >= QUERIES_PER_SOCKET and len(sockets) < MAX_SOCKETS):
            sockets.append(_Socket(self.servers[server], server, sockets.remove))
        return sockets[-1]


class Query:
    """After `send`, calls `on_answer` once, by the time `give_up` at the latest."""

    def __init__(
        self,
        transport: Transport,
        name: str,
        record_type: RecordType,
        give_up: float,
        on_answer: Callable[["Query", Answer], None],
    ) -> None:
        self.name, self.record_type, self.give_up = name, record_type, give_up
        self.question = wire.encode_question(name, record_type)
        self.waiters: list[asyncio.Future[Answer]] = []
        self._transport, self._on_answer = transport, on_answer
        self._loop = asyncio.get_running_loop()
        first, count = transport.preferred, len(transport.servers)
        self._servers = [(first + step) % count for step in range(count)]  # Those that have not failed.
        self._sent: list[tuple[_Socket, bytes]] = []
        self._pause = FIRST_RETRY_SECONDS
        self._timer: asyncio.TimerHandle | None = None
        self._over_tcp: asyncio.Task[None] | None = None
        self._is_done = False

    def send(self) -> None:
        """Asks the next server. A late reply to an earlier try still counts."""
        if self._timer:
            self._timer.cancel()
        self._timer = self._loop.call_later(min(self._pause, self.give_up - time.monotonic()), self._retry)
        server = self._servers.pop(0)
        self._servers.append(server)
        try:
            sock = self._transport.socket_to(server)
        except OSError as error:
            self.on_failure(server, _unreachable(error))
            return
        query_id = sock.register(self)
        self._sent.append((sock, query_id))
        sock.send(wire.udp_query(query_id, self.question))

    def _retry(self) -> None:
        if time.monotonic() >= self.give_up:
            self.finish(Answer(error=NO_ANSWER))
            return
        if len(self._sent) >= len(self._servers):
            self._pause *= 2
        self.send()

    def on_reply(self, server: int, reply: bytes) -> None:
        if not wire.needs_tcp(reply):
            self._accept(server, reply)
        elif not self._over_tcp:
            self._over_tcp = self._loop.create_task(self._ask_over_tcp(server))

    def _accept(self, server: int, reply: bytes) -> None:
        answer = wire.parse_reply(reply, self.question, self.name, self.record_type)
        if answer.error:
            self.on_failure(server, answer.error)
        else:
            self._transport.preferred = server
            self.finish(answer)

    def on_failure(self, server: int, reason: str) -> None:
        if self._is_done or server not in self._servers:
            return
        self._servers.remove(server)
        if self._servers:
            self.send()
        else:
            self.finish(Answer(error=reason))

    def finish(self, answer: Answer) -> None:
        if self._is_done:
            return
        self._is_done = True
        for pending in (self._timer, self._over_tcp):
            if pending:
                pending.cancel()
        for sock, query_id in self._sent:
            sock.release(query_id)
        self._on_answer(self, answer)

    async def _ask_over_tcp(self, server: int) -> None:
        family, address = self._transport.servers[server]
        try:
            async with self._transport.connections:
                with socket.socket(family, socket.SOCK_STREAM | socket.SOCK_NONBLOCK) as sock:
                    await self._loop.sock_connect(sock, address)
                    await self._loop.sock_sendall(sock, wire.tcp_query(self.question))
                    reply = await self._receive(sock, int.from_bytes(await self._receive(sock, 2)))
            if not wire.is_reply_to(reply, self.question) or wire.needs_tcp(reply):
                raise ConnectionError("its answer is malformed")
        except OSError as error:
            self._over_tcp = None
            self.on_failure(server, _unreachable(error, " over TCP"))
        else:
            self._over_tcp = None
            self._accept(server, reply)

    async def _receive(self, sock: socket.socket, size: int) -> bytes:
        data = b""
        while len(data) < size:
            if not (more := await self._loop.sock_recv(sock, size - len(data))):
                raise ConnectionError("it hung up")
            data += more
        return data


class _Socket:
    """A UDP socket to one server, on a port that the kernel chose at random. It closes when it falls idle."""

    def __init__(self, server: Server, number: int, on_close: Callable[["_Socket"], None]) -> None:
        self.sent = 0
        self._server, self._on_close = number, on_close
        self._queries: dict[bytes, Query] = {}
        self._loop = asyncio.get_running_loop()
        self._socket = socket.socket(server.family, socket.SOCK_DGRAM | socket.SOCK_NONBLOCK)
        try:
            self._socket.connect(server.address)
        except OSError:
            self._socket.close()
            raise
        self._loop.add_reader(self._socket.fileno(), self._read)

    def register(self, query: Query) -> bytes:
        while (query_id := os.urandom(2)) in self._queries:
            pass
        self._queries[query_id] = query
        self.sent += 1
        return query_id

    def release(self, query_id: bytes) -> None:
        del self._queries[query_id]
        if not self._queries:
            self._loop.remove_reader(self._socket.fileno())
            self._socket.close()
            self._on_close(self)

    def send(self, packet: bytes) -> None:
        try:
            self._socket.send(packet)
        except BlockingIOError:
            pass  # As good as lost on the way: it will be sent again.
        except OSError as error:
            self._fail(error)

    def _read(self) -> None:
        for _ in range(QUERIES_PER_SOCKET):
            if not self._queries:
                return
            try:
                reply = self._socket.recv(4096)
            except BlockingIOError:
                return
            except OSError as error:
                self._fail(error)
                return
            query = self._queries.get(reply[:2])
            if query and wire.is_reply_to(reply, query.question):
                query.on_reply(self._server, reply)

    def _fail(self, error: OSError) -> None:
        for query in list(self._queries.values()):
            query.on_failure(self._server, _unreachable(error))


def _unreachable(error: OSError, how: str = "") -> str:
    return f"the DNS server cannot be reached{how} ({os.strerror(error.errno) if error.errno else error})"

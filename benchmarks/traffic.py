"""Clients that put a bounded load on a server on loopback."""

import contextlib
import http.client
import socket
import threading
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

from tests.support.milter import MilterClient

CONNECTIONS = 8
_MILTER_EDITS = (b"h", b"i", b"m")


def spamd_check(port: int, raw: bytes) -> None:
    with socket.create_connection(("127.0.0.1", port), 120) as link:
        link.sendall(b"CHECK SPAMC/1.5\r\nContent-length: %d\r\n\r\n%b" % (len(raw), raw))
        link.shutdown(socket.SHUT_WR)
        with link.makefile("rb") as answer:
            if b"Spam: " not in (text := answer.read()):
                raise RuntimeError(f"no verdict in {text!r}")


def http_ask(port: int, path: str, body: bytes | None = None, headers: dict[str, str] | None = None) -> bytes:
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port, timeout=120)) as link:
        link.request("GET" if body is None else "POST", path, body, headers or {})
        return link.getresponse().read()


def on_the_wire(raw: bytes) -> bytes:
    lines = raw.splitlines()
    return b"".join(b"." * line.startswith(b".") + line + b"\r\n" for line in lines) + b".\r\n"


class SmtpClient:
    def __init__(self, port: int, greeting: bytes = b"EHLO") -> None:
        self._link = socket.create_connection(("127.0.0.1", port), 120)
        self._link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._replies = self._link.makefile("rb")
        self._ask(b"", b"220")
        self._ask(greeting + b" client.example\r\n", b"250")

    def send(self, wire: bytes) -> None:
        envelope = b"MAIL FROM:<a@example.org>\r\nRCPT TO:<b@example.test>\r\nDATA\r\n"
        self._ask(envelope, b"250", b"250", b"354")
        self._ask(wire, b"250")

    def close(self) -> None:
        self._replies.close()
        self._link.close()

    def _ask(self, data: bytes, *codes: bytes) -> None:
        self._link.sendall(data)
        for code in codes:
            while (line := self._replies.readline())[3:4] == b"-":
                pass
            if not line.startswith(code):
                raise RuntimeError(f"expected {code!r}, not {line!r}")


def paced_delays(port: int, wire: bytes, per_second: float, seconds: float) -> list[float]:
    """How long each message took from when it was due, so that a stall counts against all it holds up."""
    clients = [SmtpClient(port) for _ in range(CONNECTIONS)]
    start = time.perf_counter() + 0.1

    def run(number: int) -> list[float]:
        delays = []
        for turn in range(number, int(per_second * seconds), CONNECTIONS):
            due = start + turn / per_second
            time.sleep(max(due - time.perf_counter(), 0))
            clients[number].send(wire)
            delays.append(time.perf_counter() - due)
        clients[number].close()
        return delays

    with ThreadPoolExecutor(CONNECTIONS) as pool:
        return [delay for delays in pool.map(run, range(CONNECTIONS)) for delay in delays]


def milter_ask(port: int, raw: bytes) -> None:
    """As Postfix would for a client that brings one message. `raw` has CRLF line ends."""
    with MilterClient(port) as client:
        client.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        client.tell(b"C", b"client.example\0" + b"4\0\x19" + b"198.51.100.7\0")
        client.tell(b"H", b"client.example\0")
        client.begin(raw)
        command, _ = client.tell(b"E")
        while command in _MILTER_EDITS:
            command, _ = client.read()
        if not command:
            raise RuntimeError("the milter hung up without a verdict")


def send_later(port: int, wire: bytes, seconds: float) -> threading.Thread:
    def send() -> None:
        client = SmtpClient(port)
        client.send(wire)
        client.close()

    (timer := threading.Timer(seconds, send)).start()
    return timer


def percentile_99(values: Sequence[float]) -> float:
    return sorted(values)[len(values) * 99 // 100]

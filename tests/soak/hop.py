"""A next hop that can be told to go wrong in one way at one stage."""

import contextlib
import random
import socket
import threading

from tests.support.network import free_port

STAGES = ("greeting", "hello", "mail", "rcpt", "data", "body", "end")
MANNERS = ("refuses", "stalls", "babbles", "hangs up")
OWN_REFUSAL = "550 5.7.1 The next hop itself says no"

_BABBLE = (b"\x00\xff\x1b[2J\r\n", b"HTTP/1.1 200 OK\r\n", b"221 2.0.0 Bye\r\n", b"250-on and on\r\n" * 5000)
_STAGE_OF = {b"EHLO": "hello", b"HELO": "hello", b"MAIL": "mail", b"RCPT": "rcpt", b"DATA": "data"}
_USUAL = {"greeting": b"220 hop", "hello": b"250-hop\r\n250-PIPELINING\r\n250 8BITMIME", "data": b"354 Go on"}


class Hop:
    def __init__(self, ledger):
        self.port, self._ledger = free_port(), ledger
        self._chance, self._fault, self._open = random.Random(ledger.seed), ("", ""), set()
        self.start()

    def start(self):
        self._listener = socket.create_server(("127.0.0.1", self.port))
        threading.Thread(target=self._accept, args=(self._listener,), daemon=True).start()

    def stop(self):
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()
        self._drop_connections()

    @contextlib.contextmanager
    def failing(self, manner, stage):
        self._fault = manner, stage
        if stage in ("greeting", "hello"):
            self._drop_connections()
        try:
            yield
        finally:
            self._fault = "", ""

    def _drop_connections(self):
        for connection in list(self._open):
            with contextlib.suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)

    def _accept(self, listener):
        with contextlib.suppress(OSError):
            while True:
                threading.Thread(target=self._serve, args=(listener.accept()[0],), daemon=True).start()

    def _serve(self, connection):
        self._open.add(connection)
        with contextlib.suppress(OSError), connection, connection.makefile("rb") as file:
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            self._converse(connection, file)
        self._open.discard(connection)

    def _converse(self, connection, file):
        stage = "greeting"
        while not self._goes_wrong(stage, connection, file):
            connection.sendall(_USUAL.get(stage, b"250 2.0.0 Ok") + b"\r\n")
            if stage == "data" and not self._take_message(connection, file):
                return
            if (verb := file.readline()[:4]) in (b"", b"QUIT"):
                return
            stage = _STAGE_OF.get(verb, "other")

    def _take_message(self, connection, file):
        data = bytearray(b"\r\n" + file.read1())
        if self._goes_wrong("body", connection, file):
            return False
        while not data.endswith(b"\r\n.\r\n"):
            if not (more := file.read1()):
                return False
            data += more
        failed = self._goes_wrong("end", connection, file)
        self._ledger.delivered(bytes(data[:-3].replace(b"\r\n.", b"\r\n")[2:]), kept=not failed)
        if not failed:
            connection.sendall(b"250 2.0.0 Queued\r\n")
        return not failed

    def _goes_wrong(self, stage, connection, file):
        manner, failing_stage = self._fault
        if stage != failing_stage:
            return False
        if manner == "stalls":
            file.read()
        elif manner == "babbles":
            connection.sendall(self._chance.choice(_BABBLE))
        elif manner == "refuses":
            # Before MAIL no refusal is about the message, so none may reach the client as a 5xx.
            for_good = "554 5.7.1 Go away" if stage in ("greeting", "hello") else OWN_REFUSAL
            refusals = for_good, "451 4.3.0 Later", "421 4.3.2 Closing", "530 5.7.0 Log in first"
            connection.sendall(f"{self._chance.choice(refusals)}\r\n".encode())
        self._ledger.note("next hop faults")
        return True

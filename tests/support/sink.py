"""A next hop that records what it is sent, and misbehaves on request."""

import contextlib
import socketserver
import threading
from dataclasses import dataclass, field

from tests.support.network import wait_until

EXTENSIONS = ("PIPELINING", "SIZE", "8BITMIME", "SMTPUTF8", "DSN", "XFORWARD NAME ADDR PROTO HELO SOURCE")
HANG_UP, STALL, WITHHOLD = object(), object(), object()


@dataclass
class Received:
    mail: bytes = b""
    """The MAIL command as it came; likewise `rcpts` and `xforward`."""
    rcpts: list = field(default_factory=list)
    xforward: list = field(default_factory=list)
    data: bytes = b""
    tls: bool = False


class Sink(socketserver.ThreadingTCPServer):
    """An SMTP or LMTP server on `port`, as a context manager. Accepted mail is in `messages`.

    `script` maps a stage ("greeting", a verb such as "RCPT", "body" or ".") to what happens there instead: a
    reply, HANG_UP, STALL, WITHHOLD (a command is obeyed in silence), or a function of the command that gives
    one of these or None. For "." in LMTP the command is each RCPT.
    """

    allow_reuse_address = daemon_threads = True
    request_queue_size = 128

    def __init__(self, port=0, lmtp=False, extensions=EXTENSIONS, tls=None):
        super().__init__(("127.0.0.1", port), _Handler)
        self.port = self.server_address[1]
        self.lmtp, self.extensions, self.tls = lmtp, extensions, tls
        self.closing = threading.Event()
        self.reset()

    def reset(self):
        self.messages, self.commands, self.script, self.connections = [], [], {}, 0

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.closing.set()
        self.shutdown()
        self.server_close()

    def wait_for(self, count, seconds=30):
        wait_until(lambda: len(self.messages) >= count, lambda: f"{count}, not {len(self.messages)}", seconds)
        return self.messages


class _Handler(socketserver.StreamRequestHandler):
    disable_nagle_algorithm = True

    def handle(self):
        self.server.connections += 1
        self.message, self.secure = Received(), False
        with contextlib.suppress(OSError, EOFError):
            self.answer("greeting", b"", b"220 sink.example.test")
            while line := self.rfile.readline():
                self.server.commands.append(line := line.removesuffix(b"\r\n"))
                self.obey(line.partition(b" ")[0].upper().decode(errors="replace"), line)

    def decide(self, stage, line, usual):
        action = self.server.script.get(stage)
        action = (action(line) if callable(action) else action) or usual
        if action is STALL:
            self.server.closing.wait(60)
        if action in (STALL, HANG_UP):
            raise EOFError
        return action

    def answer(self, stage, line, usual):
        reply = self.decide(stage, line, usual)
        if reply is WITHHOLD:
            return True
        self.connection.sendall(reply + b"\r\n")
        return reply[:1] in b"23"

    def obey(self, verb, line):
        if verb == ("LHLO" if self.server.lmtp else "EHLO"):
            offers = ["sink.example.test", *self.server.extensions, *["STARTTLS"] * bool(self.server.tls)]
            self.answer("EHLO", line, "".join(f"250-{offer}\r\n" for offer in offers).encode() + b"250 HELP")
        elif verb == "STARTTLS":
            self.answer(verb, line, b"220 2.0.0 Go ahead")
            self.connection = self.server.tls.wrap_socket(self.connection, server_side=True)
            self.rfile, self.secure = self.connection.makefile("rb"), True
        elif verb == "DATA":
            if self.answer(verb, line, b"354 Go ahead"):
                self.take_message()
        elif verb == "MAIL" and self.message.mail:
            self.answer("", line, b"503 5.5.1 Nested MAIL")
        elif self.answer(verb, line, b"250 2.0.0 Ok"):
            if verb == "MAIL":
                self.message.mail = line
            elif verb == "RCPT":
                self.message.rcpts.append(line)
            elif verb == "XFORWARD":
                self.message.xforward.append(line)
            elif verb == "RSET":
                self.message = Received()

    def take_message(self):
        self.decide("body", b"", None)
        lines = []
        # As lax as any real server: a dot between bare line feeds ends the message too.
        while (line := self.rfile.readline()) not in (b".\r\n", b".\n"):
            if not line:
                raise EOFError
            lines.append(line.removeprefix(b"."))
        message, self.message = self.message, Received()
        message.data, message.tls = b"".join(lines), self.secure
        for rcpts in [[rcpt] for rcpt in message.rcpts] if self.server.lmtp else [message.rcpts]:
            reply = self.decide(".", rcpts[0], b"250 2.0.0 Queued as SINK1")
            if reply.startswith(b"250 "):
                self.server.messages.append(Received(**{**vars(message), "rcpts": rcpts}))
            self.connection.sendall(reply + b"\r\n")

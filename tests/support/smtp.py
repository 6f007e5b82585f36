"""An SMTP and LMTP client that sends exactly what it is told to."""

import re
import socket

from tests.support.network import connect

SENDER, READER = "sender@example.org", "reader@example.test"
_OURS = re.compile(
    rb"X-Mailguard: [^\r]*\r\n(?:X-(?:Spam|Mailguard)-[^\r]*\r\n)+"
    rb"(?:Authentication-Results: [^\r]*\r\n)?"
    rb"Received: [^\r]*\r\n\tby \S+ \(mailguard\)[^\r]*\r\n(?:\tfor <[^\r]*\r\n)?"
)


def without_our_headers(data):
    ours = _OURS.match(data)
    assert ours, data[:500]
    return data[ours.end() :]


def verdict_of(data):
    return re.search(rb"^X-Mailguard: (\w+);", data, re.MULTILINE)[1].decode()


def stuffed(raw):
    """A message with CRLF line ends as DATA carries it, final dot included."""
    return (b"\r\n" + raw).replace(b"\r\n.", b"\r\n..")[2:] + b".\r\n"


class Client:
    """Connects to a loopback port or a Unix socket, and says `hello` unless that is None."""

    def __init__(self, address, hello="EHLO", source=None):
        self.socket = connect(address, source)
        if isinstance(address, int):
            self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.file = self.socket.makefile("rb")
        self.greeting = self.reply()
        self.offers = self.ask(f"{hello} client.example.org") if hello else ""

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def close(self):
        self.file.close()
        self.socket.close()

    def write(self, data):
        self.socket.sendall(data)

    def reply(self):
        """Empty if the server has hung up."""
        lines = [self.file.readline()]
        while lines[-1][3:4] == b"-":
            lines.append(self.file.readline())
        return b"".join(lines).decode().rstrip("\r\n")

    def ask(self, command):
        self.write((command if isinstance(command, bytes) else command.encode()) + b"\r\n")
        return self.reply()

    def begin(self, sender=SENDER, recipients=(READER,)):
        """Go as far as DATA. Returns its 354, or the first refusal."""
        for command in (f"MAIL FROM:<{sender}>", *(f"RCPT TO:<{one}>" for one in recipients), "DATA"):
            if (reply := self.ask(command))[:1] not in ("2", "3"):
                break
        return reply

    def send(self, raw, sender=SENDER, recipients=(READER,)):
        """The first refusal, or the first reply to the message."""
        if not (reply := self.begin(sender, recipients)).startswith("354"):
            return reply
        self.write(stuffed(raw))
        return self.reply()

    def start_tls(self, context, name):
        self.socket = context.wrap_socket(self.socket, server_hostname=name)
        self.file = self.socket.makefile("rb")


def send(address, raw, **envelope):
    """Send one message over a connection of its own."""
    with Client(address) as client:
        return client.send(raw, **envelope)

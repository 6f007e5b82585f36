"""The mail server's side of the milter protocol, written apart from the milter's own code."""

import re
import struct

from tests.support.network import connect
from tests.support.smtp import READER, SENDER

EVERY_ACTION, EVERY_OPTION, LEADING_SPACE = 0x1FF, 0x1FFFFF, 0x100000
_NO_REPLY = {b"L": 0x80, b"H": 0x2000, b"C": 0x1000, b"M": 0x4000, b"R": 0x8000, b"N": 0x40000, b"B": 0x80000}


def packet(command, data=b""):
    return struct.pack("!I", len(data) + 1) + command + data


def fields_of(raw):
    """([(name, value)], body) of a message with CRLF line ends. Folds become LF, as Postfix passes them."""
    head, _, body = raw.partition(b"\r\n\r\n")
    lines = re.split(rb"\n(?![ \t])", head.replace(b"\r\n", b"\n"))
    return [tuple(line.split(b":", 1)) for line in lines], body


class MilterClient:
    """Connects to a loopback port or a Unix socket, and negotiates unless `version` is None."""

    def __init__(self, address, version=6, actions=EVERY_ACTION, options=EVERY_OPTION):
        self.socket = connect(address)
        self.file = self.socket.makefile("rb")
        if version:
            self.socket.sendall(packet(b"O", struct.pack("!III", version, actions, options)))
            command, data = self.read()
            assert command == b"O", data
            self.version, self.actions, self.options = struct.unpack("!III", data)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.file.close()
        self.socket.close()

    def read(self):
        """(command, data), both empty once the milter has hung up."""
        length = self.file.read(4)
        data = self.file.read(int.from_bytes(length, "big"))
        return data[:1], data[1:]

    def tell(self, command, data=b""):
        """The reply, if the command is one that gets any."""
        self.socket.sendall(packet(command, data))
        silent = command in b"DAKQ" or self.options & _NO_REPLY.get(command, 0)
        return None if silent else self.read()

    def begin(self, raw, sender=SENDER, recipients=(READER,), login="", chunk=65535):
        """Pass everything but the end of the message."""
        if login:
            self.tell(b"D", b"M{auth_type}\0PLAIN\0{auth_authen}\0%b\0" % login.encode())
        self.tell(b"M", b"<%b>\0SIZE=1\0" % sender.encode())
        for recipient in recipients:
            self.tell(b"R", b"<%b>\0" % recipient.encode())
        fields, body = fields_of(raw)
        for name, value in fields:
            self.tell(
                b"L", b"%b\0%b\0" % (name, value if self.options & LEADING_SPACE else value.lstrip(b" "))
            )
        self.tell(b"N")
        for start in range(0, len(body), chunk):
            self.tell(b"B", body[start : start + chunk])

    def finish(self):
        """The milter's requests, with its final answer last."""
        answers = [self.tell(b"E")]
        while answers[-1][0] in (b"i", b"m", b"-"):
            answers.append(self.read())
        return answers

    def send(self, raw, **envelope):
        self.begin(raw, **envelope)
        return self.finish()


def edited(raw, answers):
    """The message as a mail server would have it after the milter's requests."""
    assert answers[-1] == (b"a", b""), answers
    fields, body = fields_of(raw)
    for command, data in answers:
        if command in (b"i", b"m"):
            index, (name, value, _) = int.from_bytes(data[:4], "big"), data[4:].split(b"\0")
            if command == b"i":
                fields.insert(index, (name, value))
            else:
                at = [at for at, field in enumerate(fields) if field[0].lower() == name.lower()][index - 1]
                fields[at : at + 1] = [(name, value)] if value else []
    return b"".join(b"%b:%b\n" % field for field in fields).replace(b"\n", b"\r\n") + b"\r\n" + body

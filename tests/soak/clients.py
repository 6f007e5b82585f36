"""A client for each front end. `send` says what became of a message, and raises OSError if it was cut off."""

import re
import socket
import subprocess
from os import EX_TEMPFAIL

from tests.soak.hop import OWN_REFUSAL
from tests.soak.patience import SECONDS
from tests.support import milter, spamd
from tests.support.command import MAILGUARD
from tests.support.smtp import READER, SENDER, Client, stuffed

RELAYED, RETURNED, HELD, VIRUS, LATER = "relayed", "handed back", "held", "refused as infected", "turned away"
_ENVELOPE = f"MAIL FROM:<{SENDER}>\r\nRCPT TO:<{READER}>\r\nDATA\r\n".encode()
_SPAMD_ANSWER = re.compile(rb"SPAMD/1.1 0 EX_OK\r\nContent-length: (\d+)\r\nSpam: [^\r]*\r\n\r\n")


class BounceError(Exception):
    """A refusal for good."""


def _refusal(reply):
    if not reply:
        raise ConnectionError
    if "it holds a virus" in reply:
        return VIRUS
    if reply.startswith("4") or reply == OWN_REFUSAL:
        return LATER
    raise BounceError(reply)


def _handed_back(ledger, data):
    if b"The mail filter has held this message back" in data and b"X-Soak" not in data:
        return HELD
    ledger.delivered(data)
    return RETURNED


class Smtp:
    hello = "EHLO"

    def __init__(self, port, _ledger):
        self._client = Client(port, self.hello)
        self.close = self._client.close

    def send(self, raw):
        client = self._client
        client.write(_ENVELOPE)
        for expected in ("250", "250", "354"):
            if not (reply := client.reply()).startswith(expected):
                return _refusal(reply)
        client.write(stuffed(raw))
        if (reply := client.reply()).startswith("2"):
            return HELD if "Quarantined" in reply else RELAYED
        return _refusal(reply)


class Lmtp(Smtp):
    hello = "LHLO"


class Milter:
    def __init__(self, port, ledger):
        self._client, self._ledger = milter.MilterClient(port, version=None), ledger
        self.close = self._client.__exit__
        self._client.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        offer = b"".join(one.to_bytes(4) for one in (6, milter.EVERY_ACTION, milter.EVERY_OPTION))
        self._opening = milter.packet(b"O", offer)
        self._opening += milter.packet(b"C", b"client.example.org\x004\x00\x19192.0.2.7\0")
        self._opening += milter.packet(b"H", b"client.example.org\0")

    def send(self, raw):
        """All in one write, as the milter asks not to be waited for before the end."""
        fields, body = milter.fields_of(raw)
        packets = [(b"M", b"<%b>\0" % SENDER.encode()), (b"R", b"<%b>\0" % READER.encode())]
        packets += [(b"L", b"%b\0%b\0" % field) for field in fields]
        packets += [(b"B", body[at : at + 65535]) for at in range(0, len(body), 65535)]
        data = b"".join([milter.packet(*one) for one in packets]) + milter.packet(b"E")
        self._client.socket.sendall(self._opening + data)
        self._opening, answers = b"", []
        while not answers or answers[-1][0] in (b"O", b"c", b"i", b"m"):
            answers.append(self._client.read())
        command, text = answers[-1]
        if command == b"a":
            return _handed_back(self._ledger, milter.edited(raw, answers))
        if command == b"d":
            return HELD
        if command == b"t":
            return LATER
        return _refusal((text if command == b"y" else command).decode())


class Spamd:
    def __init__(self, port, ledger):
        self._port, self._ledger = port, ledger

    def close(self):
        """The protocol has a connection for each message."""

    def send(self, raw):
        answer = spamd.ask(self._port, spamd.request("PROCESS", raw))
        if head := _SPAMD_ANSWER.match(answer):
            if len(answer) - head.end() < int(head[1]):
                raise ConnectionError
            return _handed_back(self._ledger, answer[head.end() :])
        if not answer:
            raise ConnectionError
        if answer.split()[1] == b"%d" % EX_TEMPFAIL:
            return LATER
        raise BounceError(answer[:200])


class Pipe:
    def __init__(self, config_file, ledger):
        self._command, self._ledger = [*MAILGUARD, "filter", "--config", config_file], ledger

    def close(self):
        """Each message has a process of its own."""

    def send(self, raw):
        done = subprocess.run(self._command, input=raw, capture_output=True, timeout=SECONDS)
        if done.returncode < 0:
            raise ConnectionError
        if done.returncode == EX_TEMPFAIL:
            return LATER
        if done.returncode:
            raise BounceError(done.stderr[-500:])
        return _handed_back(self._ledger, done.stdout)

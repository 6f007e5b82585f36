"""A bank, a forger, and the DNS server on loopback that tells them apart."""

import base64
import contextlib
import hashlib
import socket
import socketserver
import struct
import threading
from collections.abc import Iterator
from typing import NamedTuple

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from mailguard.authentication.dns.wire import RecordType, encode_question
from mailguard.cli.demo.material import RECIPIENT

BANK = "bank.example"
AUTHOR = f"service@{BANK}"
_BANKS_HOST, _FORGERS_HOST = "192.0.2.1", "198.51.100.66"
_HEADER = f"From: Your Bank <{AUTHOR}>\r\nTo: {RECIPIENT}\r\nSubject: Your statement is ready\r\n".encode()
_BODY = b"Your statement for March is ready. Sign in to read it.\r\n"
_FALSE_LINK = (
    f'Read it at <a href="https://files.thistle.example/login">https://{BANK}/statements</a>\r\n'.encode()
)

_DNS_HEADER_BYTES = 12
_FOUND, _NO_SUCH_NAME = 0x8180, 0x8183
_NAME_OF_THE_QUESTION = 0xC00C


class Letter(NamedTuple):
    story: str
    client: str
    raw: bytes


class Bank:
    def __init__(self) -> None:
        self._key = Ed25519PrivateKey.generate()
        public = base64.b64encode(self._key.public_key().public_bytes_raw()).decode()
        self.records = {
            BANK: f"v=spf1 ip4:{_BANKS_HOST} -all",
            f"demo._domainkey.{BANK}": f"v=DKIM1; k=ed25519; p={public}",
            f"_dmarc.{BANK}": "v=DMARC1; p=reject",
        }

    def letters(self) -> list[Letter]:
        unsigned = _HEADER + b"\r\n" + _BODY
        return [
            Letter("Signed by the bank, from its own server", _BANKS_HOST, self._signature(_BODY) + unsigned),
            Letter("The same words, from a forger", _FORGERS_HOST, unsigned),
        ]

    def deceptive_letter(self) -> Letter:
        raw = self._signature(_FALSE_LINK) + _HEADER + b"Content-Type: text/html\r\n\r\n" + _FALSE_LINK
        return Letter("Signed by the bank too, but by a thief with its password", _BANKS_HOST, raw)

    def _signature(self, body: bytes) -> bytes:
        """In DKIM's simple form, what is signed is the bytes as they stand."""
        field = b"DKIM-Signature: v=1; a=ed25519-sha256; d=%b; s=demo; h=from:to:subject; bh=%b; b=" % (
            BANK.encode(),
            base64.b64encode(hashlib.sha256(body).digest()),
        )
        return field + base64.b64encode(self._key.sign(hashlib.sha256(_HEADER + field).digest())) + b"\r\n"


@contextlib.contextmanager
def serving_dns(host: str, records: dict[str, str]) -> Iterator[str]:
    """Gives the server's address. It has these TXT records and no other name, and asks nobody."""
    answers = {encode_question(name, RecordType.TXT): text.encode() for name, text in records.items()}

    class Handler(socketserver.BaseRequestHandler):
        request: tuple[bytes, socket.socket]

        def handle(self) -> None:
            query, sock = self.request
            sock.sendto(_reply(query, answers), self.client_address)

    with socketserver.UDPServer((host, 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield f"{host}:{server.server_address[1]}"
        finally:
            server.shutdown()


def _reply(query: bytes, answers: dict[bytes, bytes]) -> bytes:
    # A zero byte ends the name, and the type and the class follow it.
    question = query[_DNS_HEADER_BYTES : query.find(b"\0", _DNS_HEADER_BYTES) + 5]
    text = answers.get(question)
    head = query[:2] + struct.pack("!5H", _FOUND if text else _NO_SUCH_NAME, 1, bool(text), 0, 0) + question
    if not text:
        return head
    record = struct.pack("!3HIHB", _NAME_OF_THE_QUESTION, RecordType.TXT, 1, 60, len(text) + 1, len(text))
    return head + record + text

"""Real mail as it would arrive today: signed by its author's domain, whose records are in a private DNS."""

import copy
import email.parser
import email.utils
import random
import re
from collections.abc import Iterator
from ipaddress import ip_network
from typing import NamedTuple

import dkim

from benchmarks.streams import Stream
from mailguard.core.addresses import is_host_name, registered_domain
from tests.support.dns import txt
from tests.support.signing import Signer

CLIENT_LIST, DOMAIN_LIST = "clients.list.example", "domains.list.example"
_PROVIDERS, _KEYS = 12, 8
_GOOD_CLIENTS = [str(ip) for net in ("192.0.2.0/24", "198.51.100.0/24") for ip in ip_network(net).hosts()]
_LISTED_NETWORK = "203.0.113.0/24"
_LISTED_CLIENTS = list(map(str, ip_network(_LISTED_NETWORK).hosts()))
_LINKED_HOST = re.compile(rb"https?://([a-z0-9.-]+\.[a-z]+)")


class Arrival(NamedTuple):
    raw: bytes
    """Below the Return-Path and Received headers that the site's mail server would add."""
    client: str
    domain: str

    @property
    def sender(self) -> str:
        return f"bounces@{self.domain}"

    @property
    def helo(self) -> str:
        return f"out.{self.domain}"


class SignedMail:
    """`records` and `lists` are for a DnsServer and an Rbldnsd."""

    def __init__(self, stream: Stream) -> None:
        self.records: dict[str, list[str]] = {}
        self._chance = random.Random(0)
        self._senders: dict[str, tuple[Signer, str]] = {}
        for provider in range(_PROVIDERS):
            ranges = " ".join(f"ip4:198.18.{provider}.{16 * block}/28" for block in range(8))
            record = f"v=spf1 {ranges} ip4:192.0.2.0/24 ip4:198.51.100.0/24 ip4:{_LISTED_NETWORK} ~all"
            self.records[f"spf.provider{provider}.example"] = [txt(record)]
        self.arrivals = list(self._sign_all(stream))
        self.lists = {
            CLIENT_LIST: ("ip4set", ["127.0.0.2", _LISTED_NETWORK]),
            DOMAIN_LIST: ("dnset", ["test", *_linked_only_by_spam(stream)[::2]]),
        }

    def _sign_all(self, stream: Stream) -> Iterator[Arrival]:
        """A message is left out if its author has no domain, or its header is too broken to sign."""
        for is_spam, path in stream:
            lines = path.read_bytes().splitlines()
            raw = b"\r\n".join([*lines[lines[0].startswith(b"From ") :], b""])
            author = str(email.parser.BytesHeaderParser().parsebytes(raw)["From"])
            domain = email.utils.parseaddr(author)[1].rpartition("@")[2].lower()
            if is_host_name(domain):
                try:
                    yield self.arrival(raw, domain, is_spam)
                except dkim.MessageFormatError:
                    continue

    def arrival(self, raw: bytes, domain: str, is_spam: bool = False) -> Arrival:
        if domain not in self._senders:
            self._senders[domain] = self._publish(domain, is_spam)
        signer, client = self._senders[domain]
        arrival = Arrival(signer.sign(raw), client, domain)
        trace = (
            f"Return-Path: <{arrival.sender}>\r\nReceived: from {arrival.helo} (unknown [{client}])\r\n"
            "\tby mx.example.test (Postfix) with ESMTPS id 4F2A1; Tue, 1 Dec 2026 10:00:00 +0000\r\n"
        )
        return arrival._replace(raw=trace.encode() + arrival.raw)

    def _publish(self, domain: str, is_spam: bool) -> tuple[Signer, str]:
        chance = self._chance
        client = chance.choice(_LISTED_CLIENTS if is_spam and chance.random() < 0.5 else _GOOD_CLIENTS)
        # Making a key takes long, so domains share a few. The note makes each one's record its own.
        signer = copy.copy(Signer(f"key{chance.randrange(_KEYS)}.example"))
        signer.domain = domain
        provider = f"include:spf.provider{chance.randrange(_PROVIDERS)}.example"
        senders = chance.choice([provider, provider, f"ip4:{client}"])
        policy = chance.choice(["none", "quarantine", "reject"])
        self.records[domain] = [txt(f"v=spf1 {senders} -all")]
        self.records[f"mail._domainkey.{domain}"] = [txt(f"{signer.record}; n={domain}")]
        self.records[f"_dmarc.{registered_domain(domain)}"] = [txt(f"v=DMARC1; p={policy}")]
        return signer, client


def _linked_only_by_spam(stream: Stream) -> list[str]:
    linked: dict[bool, set[str]] = {False: set(), True: set()}
    for is_spam, path in stream:
        hosts = map(bytes.decode, _LINKED_HOST.findall(path.read_bytes().lower()))
        linked[is_spam].update(map(registered_domain, filter(is_host_name, hosts)))
    return sorted(linked[True] - linked[False])

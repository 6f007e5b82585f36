"""A bank with SPF, DKIM and DMARC, and two DNS lists, on unbound and rbldnsd."""

import contextlib

from tests.support.dns import DnsServer, Forwarder, Rbldnsd, txt
from tests.support.signing import Signer

GOOD, STRANGER, LISTED = "192.0.2.1", "198.51.100.1", "203.0.113.66"
AUTHOR, OUR_NAME, KEY = "a@bank.example", "guard.example.test", "k3yk3yk3yk3yk3y"
BANK = Signer("bank.example")
UNSIGNED = (
    f"From: {AUTHOR}\r\nTo: reader@example.test\r\nSubject: Your\r\n\tstatement\r\n"
    "Date: Mon, 2 Mar 2026 08:00:00 +0000\r\nMessage-ID: <1@bank.example>\r\n\r\nGrüße  \r\n.dot\r\n"
).encode()
SIGNED = BANK.sign(UNSIGNED, c="simple/simple")
_ZONE = {
    BANK.name: txt(BANK.record),
    "bank.example": txt(f"v=spf1 ip4:{GOOD} ip4:10.0.0.1 ip4:127.0.0.2 -all"),
    "_dmarc.bank.example": txt("v=DMARC1; p=reject"),
}
_LISTS = {
    f"{KEY}.bl.example": ("ip4set", ["127.0.0.2", LISTED]),
    "dbl.example": ("dnset", ["test", "pills.example"]),
    "all.example": ("ip4set", ["127.0.0.0/8"]),
}


@contextlib.contextmanager
def senders_dns():
    with Rbldnsd(_LISTS) as lists, DnsServer(_ZONE, lists) as server, Forwarder(server) as counting:
        yield counting


def settings(dns, **checks):
    return {
        "server": {"hostname": OUR_NAME},
        "dns": {"servers": [dns.address]},
        "checks": {"client_lists": [f"{KEY}.bl.example"], "domain_lists": ["dbl.example"], **checks},
    }

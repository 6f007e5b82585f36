"""Our Received header."""

import functools
import re
import time
from email.utils import formatdate

from mailguard.core.envelope import Envelope

_NOT_IN_A_NAME = re.compile(r"[^A-Za-z0-9_.:\[\]-]")
_PLAIN_MAILBOX = re.compile(r"[A-Za-z0-9_.+=-]{1,64}@[A-Za-z0-9.-]{1,253}")


@functools.lru_cache(maxsize=64)
def safe_name(helo: str) -> str:
    """What a client called itself, fit for a header or an XFORWARD attribute."""
    return _NOT_IN_A_NAME.sub("_", helo[:253])


def received_header(envelope: Envelope, helo: str, address: str, hostname: str, protocol: str) -> bytes:
    source = f" ([{'IPv6:' if ':' in address else ''}{address}])" if address else ""
    if not address and envelope.arrival == "direct":
        # With no comment, a HELO such as [127.0.0.1] would be read as the client's address.
        source = " (unknown)"
    # Naming one of several recipients would show a blind copy to the others.
    named = len(envelope.recipients) == 1 and _PLAIN_MAILBOX.fullmatch(envelope.recipients[0])
    recipient = f"\r\n\tfor <{envelope.recipients[0]}>" if named else ""
    return (
        f"Received: from {helo}{source}\r\n\tby {hostname} (mailguard) with {protocol} id {envelope.id}"
        f"{recipient}; {_date(int(time.time()))}\r\n"
    ).encode()


@functools.lru_cache(maxsize=1)
def _date(second: int) -> str:
    return formatdate(second, localtime=True)

"""An allow list and a deny list, and the entries in them that are closest to a sender."""

import contextlib
import logging
from collections.abc import Iterable
from typing import NamedTuple

from mailguard.config.people import Party
from mailguard.core.addresses import (
    MAX_ADDRESS,
    canonical_address,
    parse_ip,
    without_detail,
    without_wrapping,
)
from mailguard.core.safetext import printable

log = logging.getLogger(__name__)

_MOST_LABELS = 20


def parse_sender(text: str) -> str:
    """The spelling to store for what somebody typed or pasted. It reads back as itself. Raises ValueError."""
    bare = without_wrapping(text) if len(text) <= 2 * MAX_ADDRESS else ""
    name = Party(bare).spelling
    # Quotes that were not typed would make one address of a list, or of a label and an address.
    was_quoted_here = name.startswith('"') and not bare.startswith('"')
    if (bare + name).isprintable() and len(name) <= MAX_ADDRESS and not was_quoted_here:
        with contextlib.suppress(ValueError):
            if Party(without_wrapping(name)).spelling == name:
                return name
    raise ValueError(f"expected {Party.FORM}")


class _Match(NamedTuple):
    """The greater match is the narrower."""

    kind: int = 0
    length: int = 0
    entry: str = ""

    def outranks(self, other: "_Match") -> bool:
        return self[:2] > other[:2]


class _List:
    def __init__(self, parties: Iterable[Party]) -> None:
        self._names = {name for party in parties for name in party.names}
        self._networks = [party.network for party in parties if party.network]

    def closest(self, addresses: list[str], client: str) -> _Match:
        matches = [_Match()]
        for address in map(canonical_address, addresses):
            if "@" in address:
                matches += [_Match(3, 0, form) for form in {address, without_detail(address)} & self._names]
            labels = address.rpartition("@")[2].split(".")[-_MOST_LABELS:]
            domains = (".".join(labels[start:]) for start in range(len(labels)))
            matches += [_Match(2, len(domain), domain) for domain in domains if domain in self._names]
        if client:
            host = parse_ip(client)
            matches += [_Match(1, net.prefixlen, str(net)) for net in self._networks if host in net]
        return max(matches)


class SenderLists(NamedTuple):
    allow: _List
    deny: _List

    @classmethod
    def of(cls, stored: str, allow: Iterable[Party] = (), deny: Iterable[Party] = ()) -> "SenderLists":
        parties = {"allow": list(allow), "block": list(deny)}
        for line in stored.splitlines():
            action, _, sender = line.partition(" ")
            try:
                parties[action].append(Party(sender))
            except (KeyError, ValueError):
                log.warning(
                    "the entry `%s` names no sender; remove it with `mailguard senders`", printable(line)
                )
        return cls(_List(parties["allow"]), _List(parties["block"]))

    def denies(self, address: str, client: str = "") -> bool:
        """Whether the address or domain is denied, even where the mail is proven to come from it."""
        return self.deny.closest([address], client).outranks(self.allow.closest([address], client))

"""An allow list and a deny list, and the entries in them that are closest to a sender."""

from collections.abc import Iterable
from typing import NamedTuple

from mailguard.addresses import canonical_address, parse_ip, without_detail
from mailguard.config.people import Party

_MOST_LABELS = 20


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
            matches += [_Match(1, one.prefixlen, str(one)) for one in self._networks if host in one]
        return max(matches)


class SenderLists(NamedTuple):
    allow: _List
    deny: _List

    @classmethod
    def of(cls, stored: str, allow: Iterable[Party] = (), deny: Iterable[Party] = ()) -> "SenderLists":
        parties = {"allow": list(allow), "block": list(deny)}
        for line in stored.splitlines():
            action, _, sender = line.partition(" ")
            parties[action].append(Party(sender))
        return cls(_List(parties["allow"]), _List(parties["block"]))

    def denies(self, address: str) -> bool:
        """Or a domain, even where the mail is proven to come from it."""
        return self.deny.closest([address], "").outranks(self.allow.closest([address], ""))

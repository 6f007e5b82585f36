"""The allow and deny lists. No I/O."""

import contextlib
from collections.abc import Iterable

from mailguard.addresses import parse_ip, without_detail
from mailguard.config.people import Party, PeopleSettings
from mailguard.message.authresults import AuthResult, is_vouched_for
from mailguard.message.fields import Field
from mailguard.message.senders import from_addresses
from mailguard.verdict import Mail

_KINDS = ("", "network", "domain", "address")
_Match = tuple[int, int]
"""The index of an entry's kind, and how narrow the entry is within that kind."""


class _List:
    def __init__(self, parties: Iterable[Party]) -> None:
        self._names = {name for party in parties for name in party.names}
        self._networks = [party.network for party in parties if party.network]

    def closest(self, addresses: list[str], client: str) -> _Match:
        matches = [(0, 0)]
        for address in addresses:
            if "@" in address and address in self._names:
                matches.append((3, 0))
            labels = address.rpartition("@")[2].split(".")[-20:]
            matches += [(2, n) for n in range(1, len(labels) + 1) if ".".join(labels[-n:]) in self._names]
        with contextlib.suppress(ValueError):
            host = parse_ip(client)
            matches += [(1, network.prefixlen) for network in self._networks if host in network]
        return max(matches)


class Lists:
    def __init__(self, people: PeopleSettings) -> None:
        self._in_use = bool(people.allow or people.deny)
        self._allow, self._deny = _List(people.allow), _List(people.deny)

    def rule_for(self, mail: Mail, fields: list[Field], results: list[AuthResult]) -> str:
        """Such as `allow-domain` or `deny-network`, or nothing. The narrower entry wins, and allow a tie."""
        if not self._in_use:
            return ""
        authors = [without_detail(address) for address in from_addresses(fields)]
        # With two authors, the reader may be shown the one that nobody checked.
        proven = authors if len(authors) == 1 and is_vouched_for(authors[0], results) else []
        allowed = self._allow.closest(proven, mail.client)
        denied = self._deny.closest([*authors, without_detail(mail.sender)], mail.client)
        name, (kind, _) = ("deny", denied) if denied > allowed else ("allow", allowed)
        return f"{name}-{_KINDS[kind]}" if kind else ""

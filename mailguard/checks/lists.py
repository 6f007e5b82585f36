"""The allow and deny lists."""

from collections.abc import Iterable
from typing import NamedTuple

from mailguard.addresses import canonical_address, original_senders, parse_ip, readable, without_detail
from mailguard.checks.author import authenticated_author
from mailguard.checks.check import Check, Mail, Results, Site
from mailguard.config.people import Party
from mailguard.verdict import CheckResult, Effect

_KINDS = ("", "network", "domain", "address")
_MOST_LABELS = 20


class _Match(NamedTuple):
    """The greater match is the narrower."""

    kind: int = 0
    length: int = 0
    entry: str = ""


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


class AllowAndDeny(Check):
    name = "lists"

    def __init__(self, site: Site) -> None:
        super().__init__(site)
        self._allow, self._deny = _List(self.config.people.allow), _List(self.config.people.deny)

    def is_enabled(self) -> bool:
        return bool(self.config.people.allow or self.config.people.deny)

    async def run(self, mail: Mail) -> Results:
        """The narrower entry wins, and allow a tie."""
        envelope, author = mail.envelope, authenticated_author(mail)
        allowed = self._allow.closest([author] if author else [], envelope.client)
        senders = [*mail.message.authors, *(original_senders(envelope.sender) if envelope.sender else ())]
        denied = self._deny.closest(senders, envelope.client)
        effect: Effect = "deny" if denied[:2] > allowed[:2] else "allow"
        kind, _, entry = denied if effect == "deny" else allowed
        if kind:
            sentence = f"The {effect} list has {readable(entry)}."
            return [CheckResult(self.name, effect, sentence, effect, f"{effect}-{_KINDS[kind]}")]
        if not author and (claimed := self._allow.closest(mail.message.authors, "").entry):
            sentence = f"The allow list has {readable(claimed)}, but nothing shows that it came from there."
            return [CheckResult(self.name, "unproven", sentence)]
        return ()

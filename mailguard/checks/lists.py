"""The allow and deny lists: the site's, from the config and the store, and each person's own."""

from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

from mailguard.addresses import canonical_address, original_senders, parse_ip, readable, without_detail
from mailguard.checks.author import authenticated_author
from mailguard.checks.check import Check, Mail, Results, Site
from mailguard.config.people import Party
from mailguard.store.snapshot import Manifest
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


class _Lists(NamedTuple):
    allow: _List
    deny: _List

    @classmethod
    def of(cls, stored: str, allow: Iterable[Party] = (), deny: Iterable[Party] = ()) -> "_Lists":
        parties = {"allow": list(allow), "block": list(deny)}
        for line in stored.splitlines():
            action, _, sender = line.partition(" ")
            parties[action].append(Party(sender))
        return cls(_List(parties["allow"]), _List(parties["block"]))


class AllowAndDeny(Check):
    name = "lists"

    def __init__(self, site: Site) -> None:
        super().__init__(site)
        self._in_config = self.config.people.allow, self.config.people.deny
        self._stamp = ""
        self._for_site = _Lists.of("", *self._in_config) if any(self._in_config) else None
        self._by_person: dict[str, str] = {}
        self._parsed = lru_cache(1024)(_Lists.of)

    async def run(self, mail: Mail) -> Results:
        """A person's own entry goes before the site's allow list, and never before its deny list."""
        if (manifest := self.site.snapshot.manifest).lists_stamp != self._stamp:
            self._follow(manifest)
        if not (self._for_site or self._by_person):
            return ()
        author, by_person = authenticated_author(mail), self._by_person
        results = self._look_up(self._for_site, mail, author, "") if self._for_site else []
        if results and results[0].effect == "deny":
            return results
        site_is_silent = not results
        for person in dict.fromkeys(map(self.config.people.person, mail.envelope.recipients)):
            if stored := by_person.get(person):
                own = self._look_up(self._parsed(stored), mail, author, person)
                # It would take the place of the site's finding, which a claim without proof must not.
                results += [one for one in own if one.effect or site_is_silent]
        return results

    def _follow(self, manifest: Manifest) -> None:
        by_person: dict[str, str] = {}
        for name, stored in manifest.lists.items():
            person = self.config.people.person(name)
            by_person[person] = by_person.get(person, "") + stored
        stored = by_person.pop("", "")
        self._for_site = _Lists.of(stored, *self._in_config) if stored or any(self._in_config) else None
        self._by_person, self._stamp = by_person, manifest.lists_stamp

    def _look_up(self, lists: _Lists, mail: Mail, author: str, person: str) -> list[CheckResult]:
        """The narrower entry wins, and allow a tie."""
        envelope, whose = mail.envelope, f"{readable(person)}'s own" if person else "The"
        allowed = lists.allow.closest([author] if author else [], envelope.client)
        senders = [*mail.message.authors, *(original_senders(envelope.sender) if envelope.sender else ())]
        denied = lists.deny.closest(senders, envelope.client)
        effect: Effect = "deny" if denied[:2] > allowed[:2] else "allow"
        kind, _, entry = denied if effect == "deny" else allowed
        if kind:
            sentence = f"{whose} {effect} list has {readable(entry)}."
            return [
                CheckResult(self.name, effect, sentence, effect, f"{effect}-{_KINDS[kind]}", person=person)
            ]
        if not author and (claimed := lists.allow.closest(mail.message.authors, "").entry):
            sentence = (
                f"{whose} allow list has {readable(claimed)}, but nothing shows that it came from there."
            )
            return [CheckResult(self.name, "unproven", sentence, person=person)]
        return []

"""The allow and deny lists: the site's, from the config and the store, each tenant's and each person's."""

from functools import lru_cache

from mailguard.config.sender_lists import SenderLists
from mailguard.config.tenants import owner_of
from mailguard.core.addresses import original_senders
from mailguard.core.reason import about, because
from mailguard.core.verdict import CheckResult, Effect
from mailguard.filter.checks.author import authenticated_author
from mailguard.filter.checks.check import Check, Mail, Results, Site
from mailguard.store.snapshot import Manifest

_KINDS = ("", "network", "domain", "address")
_EFFECTS = ("", "allow", "deny")


class AllowAndDeny(Check):
    name = "lists"

    def __init__(self, site: Site) -> None:
        super().__init__(site)
        self._in_config = self.config.people.allow, self.config.people.deny
        self._stamp = ""
        self._for_site = SenderLists.of("", *self._in_config) if any(self._in_config) else None
        self._by_person: dict[str, str] = {}
        self._parsed = lru_cache(1024)(SenderLists.of)

    def run(self, mail: Mail) -> Results:
        """A person's entry goes before their tenant's allow list and the site's, and never before a deny."""
        if (manifest := self.site.snapshot.manifest).lists_stamp != self._stamp:
            self._follow(manifest)
        if not (self._for_site or self._by_person):
            return ()
        author, by_person = authenticated_author(mail), self._by_person
        results = self._look_up(self._for_site, mail, author, "") if self._for_site else []

        def beyond(common: list[CheckResult], owner: str, name: str) -> list[CheckResult]:
            """An entry takes the place of the common one, so it counts only if it says more."""
            counting = _EFFECTS[_EFFECTS.index(common[0].effect) + 1 :] if common else _EFFECTS
            if not (counting and (stored := by_person.get(owner))):
                return []
            own = self._look_up(self._parsed(stored), mail, author, name)
            return [entry for entry in own if entry.effect in counting]

        if mail.tenant and (tenants := beyond(results, owner_of(mail.tenant), mail.tenant)):
            results = [entry._replace(person="") for entry in tenants]
        return [
            *results,
            *(entry for person in self.people(mail) for entry in beyond(results, person, person)),
        ]

    def _follow(self, manifest: Manifest) -> None:
        by_person: dict[str, str] = {}
        for name, stored in manifest.lists.items():
            person = self.config.people.person(name)
            by_person[person] = by_person.get(person, "") + stored
        stored = by_person.pop("", "")
        self._for_site = SenderLists.of(stored, *self._in_config) if stored or any(self._in_config) else None
        self._by_person, self._stamp = by_person, manifest.lists_stamp

    def _look_up(self, lists: SenderLists, mail: Mail, author: str, person: str) -> list[CheckResult]:
        """The narrower entry wins. In a tie, allow does."""
        envelope, whose = mail.envelope, because("own-list", person) if person else because("sites-list")
        allowed = lists.allow.closest([author] if author else [], envelope.client)
        senders = [*mail.message.authors, *(original_senders(envelope.sender) if envelope.sender else ())]
        denied = lists.deny.closest(senders, envelope.client)
        effect: Effect = "deny" if denied.outranks(allowed) else "allow"
        kind, _, entry = denied if effect == "deny" else allowed
        if kind:
            return [
                CheckResult(
                    self.name, effect, about(whose, entry), effect, f"{effect}-{_KINDS[kind]}", person=person
                )
            ]
        if not author and (claimed := lists.allow.closest(mail.message.authors, "").entry):
            return [CheckResult(self.name, "unproven", about(whose, claimed), person=person)]
        return []

"""Sign-ups from many domains at once, which somebody has set off to bury one person's real mail."""

import asyncio
import logging
from functools import lru_cache, partial

from mailguard.authentication.sender import address_hash
from mailguard.config import Config
from mailguard.core.addresses import domain_of, registered_domain
from mailguard.core.reason import about
from mailguard.core.safetext import printable
from mailguard.core.verdict import CheckResult, RuleCode
from mailguard.filter.checks.check import Mail, NetworkCheck, Results, Site, Stage
from mailguard.filter.checks.lists import AllowAndDeny
from mailguard.filter.checks.report import own_domains
from mailguard.filter.flood_notices import start_telling
from mailguard.message.headers.senders import addressees
from mailguard.message.sign_ups import form_mail
from mailguard.records.history.acquaintance import familiar_domains
from mailguard.store.lessons import layer_of
from mailguard.store.senders import SENDERS, look_up, sent_by
from mailguard.store.standing import Standing
from mailguard.store.throttle.client import PATIENCE_SECONDS
from mailguard.store.throttle.floods import note_sign_up

log = logging.getLogger(__name__)

_MOST_RECIPIENTS = 50
"""A form's mail is for one address, and each recipient takes time in the store that all mail shares."""
_DESKS = ("sales", "support", "help", "helpdesk", "service", "tickets", "orders", "purchasing", "billing")
"""These write to many firms, whose own ticket systems answer."""


class SubscriptionBomb(NetworkCheck):
    name = "subscription-bomb"
    deadline_seconds = PATIENCE_SECONDS + 1

    def __init__(self, site: Site) -> None:
        super().__init__(site)
        self._lists = AllowAndDeny(site)
        self._familiar = lru_cache(64)(partial(_read_history, self.config))

    def is_due(self, mail: Mail, stage: Stage) -> bool:
        """A command that only asks for a verdict must not count."""
        envelope = mail.envelope
        if stage < self.stage or not envelope.via or envelope.login or envelope.leaves:
            return False
        return 0 < len(envelope.recipients) <= _MOST_RECIPIENTS and bool(form_mail(mail.message))

    async def run(self, mail: Mail) -> Results:
        domain = registered_domain(domain_of(mail.message.authors[0]))
        if not (people := self._strangers_to(mail, domain)):
            return ()
        # A mail server may name one account, such as nobody, for all its users.
        shown = self.config.people.person(next(iter(addressees(mail.message.fields)), ""))
        tells = not self.config.filter.observes
        floods = await self.site.throttle.ask(
            lambda table: {
                person: note_sign_up(table, person, "" if "@" in person else shown, domain, tells)
                for person in people
            }
        )
        if floods is None:
            return [CheckResult(self.name, "error")]
        results = []
        for person, flood in floods.items():
            if not flood:
                continue
            if flood.is_new:
                log.warning("id=%s: %s is flooded with sign-ups", mail.envelope.id, printable(person, 320))
            if flood.has_notices:
                start_telling(self.config)
            if domain not in await asyncio.shield(self._familiar(person, flood.began)):
                rule = RuleCode.SUBSCRIPTION_BOMB
                results.append(CheckResult(self.name, "found", about(person), "mark", rule, person=person))
        return results

    def _strangers_to(self, mail: Mail, domain: str) -> list[str]:
        """The recipients who do not know the sender. From needs no proof, as a forger only gets no mark."""
        snapshot, author = self.site.snapshot, address_hash(mail.message.authors[0])
        snapshot.refresh()
        allowing = {entry.person for entry in self._lists.run(mail) if entry.effect != "deny"}
        if "" in allowing or domain in map(registered_domain, own_domains(self.config)):
            return []
        is_acknowledgement = form_mail(mail.message) == "acknowledgement"

        def knows(person: str) -> bool:
            if person in allowing or registered_domain(domain_of(person)) == domain:
                return True
            if is_acknowledgement and person.partition("@")[0] in _DESKS:
                return True
            records = look_up(snapshot.layer(SENDERS), [sent_by(person), layer_of(person)], author)
            return any(record.standing == Standing.HAM for record in records)

        people = dict.fromkeys(map(self.config.people.person, mail.envelope.recipients))
        return [person for person in people if person and not knows(person)]


def _read_history(config: Config, person: str, before: int) -> asyncio.Task[frozenset[str]]:
    """No method: its cache would keep the check, and so the snapshot's files, alive after a reload."""
    return asyncio.create_task(asyncio.to_thread(familiar_domains, config, person, before))

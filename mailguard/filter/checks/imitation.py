"""Imitations of the site itself, of those whom its users write to, and of the brands that it has added."""

import re
from collections.abc import Callable, Iterator
from functools import partial
from typing import TypeVar

from mailguard.authentication.sender import address_hash
from mailguard.core.addresses import readable
from mailguard.filter.checks.author import has_result
from mailguard.filter.checks.check import Check, Mail, Results, Site
from mailguard.filter.checks.origin import origin_of
from mailguard.message.imitation.brands import Brands, is_well_known, named_for_themselves, shipped_brands
from mailguard.message.imitation.domains import STRONG, WEAK, Likeness, Way, Whose, likeness_of
from mailguard.message.imitation.hosts import Host, host_of
from mailguard.message.imitation.names import personal_name
from mailguard.message.imitation.own_name import own_name_in
from mailguard.message.imitation.pressure import diverts_money
from mailguard.message.imitation.spelling import LONG, UNMISTAKABLE
from mailguard.message.imitation.weighing import Finding, Letterhead, brand_findings, lookalikes, signs_of
from mailguard.store.known_parties import KnownParties
from mailguard.store.lessons import SENT
from mailguard.store.senders import SENDERS, look_up, within

Key = TypeVar("Key")
Answer = TypeVar("Answer")

_BRAND = "brand"
_OF_DOMAINS = ("brand-domain", "brand-link", "lookalike-domain", "lookalike-link")
_REMEMBERED = 8192
_EVERYBODYS_MAILBOX = ("info", "contact", "sales", "office", "support", "admin", "hello", "mail", "noreply")
_ROBOT = r"(?i)no-?_?reply|notif|bounce|\bvia\b|on behalf"


class Imitation(Check):
    name, scope = "imitation", "tenant"

    def __init__(self, site: Site) -> None:
        super().__init__(site)
        protect, local_domains = site.protection
        own = [domain.name for domain in (*protect.domains, *local_domains)]
        self._own = Brands(named_for_themselves(own), Whose.SITE)
        self._added = Brands(
            ([name], [domain.name for domain in real]) for name, real in protect.brands.items()
        )
        self._services = {host_of(service.name).site for service in protect.services}
        self._parties = KnownParties(partial(site.snapshot.layer, SENT), site.tenant)
        self._party_count, self._sent_stamp = 0, ""
        # An lru_cache of a method would keep the snapshot's files open until the collector ran.
        self._likenesses: dict[Host, Likeness | None] = {}
        self._names: dict[str, str] = {}

    def run(self, mail: Mail) -> Results:
        self._follow_snapshot()
        if not (self._own.titles or self._added.titles or self._party_count):
            return ()
        letterhead = Letterhead(mail.message)
        findings = [*self._of_the_site(mail, letterhead), *self._of_parties(mail, letterhead)]
        if self._added.titles:
            # A site may add just a domain to a brand, whose name is then weighed with all its others.
            is_shipped = shipped_brands().claim(letterhead.name)
            added = brand_findings(letterhead, self._added)
            findings += [found for found in added if not (is_shipped and found.name == "brand-name")]
        if _BRAND in mail.results:
            # That check reads the message alone, and cannot know which domains are honest here.
            findings += brand_findings(letterhead, shipped_brands())
            del mail.results[_BRAND]
        counting = [found for found in findings if found.points >= WEAK and self._counts(letterhead, found)]
        return signs_of(counting) if counting else ()

    def _counts(self, letterhead: Letterhead, found: Finding) -> bool:
        """A domain that the site writes to imitates nobody, but an account there may have been stolen."""
        host = found.host
        if self._is_listed(host):
            return False
        if found.name == "known-name":
            return True
        if found.name in _OF_DOMAINS:
            return not self._is_known(host)
        is_familiar = self._is_known(host) or self._is_written_to(letterhead.address)
        return not is_familiar or bool(letterhead.threat and self._leads_away(letterhead))

    def _leads_away(self, letterhead: Letterhead) -> bool:
        return letterhead.leads_away(lambda host: is_well_known(host) or self._is_known(host))

    def _is_listed(self, host: Host) -> bool:
        is_named = self._added.owner_of(host) or host.site in self._services
        return bool(self._own.owner_of(host) or (is_named and not host.is_free_mail))

    def _is_known(self, host: Host) -> bool:
        return self._is_listed(host) or self._parties.has_site(host.site)

    def _follow_snapshot(self) -> None:
        sent = self.site.snapshot.manifest.layers.get(SENT)
        if (stamp := sent.stamp if sent else "") != self._sent_stamp:
            # The record changes with each message that is sent, and its parties far less often.
            if (count := self._parties.count()) != self._party_count:
                self._party_count = count
                self._likenesses.clear()
                self._names.clear()
            self._sent_stamp = stamp

    def _of_the_site(self, mail: Mail, letterhead: Letterhead) -> Iterator[Finding]:
        if not self._own.titles:
            return
        for host, likeness, is_in_link in lookalikes(letterhead, self._own.likeness):
            yield _lookalike(likeness.points, host, likeness, is_in_link)
        author = letterhead.author
        if self._own.owner_of(author) or not (own_name := own_name_in(letterhead.name, self._own)):
            return
        account = self._own.likeness(author)
        is_our_account = account and account.may_be_theirs and not letterhead.is_throwaway
        if is_our_account or letterhead.is_from_a_service or self._is_vouched_for(mail, letterhead):
            return
        yield own_name.finding(letterhead, self._own, self._leads_away(letterhead))

    def _is_vouched_for(self, mail: Mail, letterhead: Letterhead) -> bool:
        """Whether it may show a name. An address at `protect.domains` is left to `ProtectedName`."""
        origin, protect = origin_of(mail, self.config), self.site.protection.settings
        shown = letterhead.name.lower()
        is_protected = (
            origin.ip and "@" in shown and any(readable(own.name) in shown for own in protect.domains)
        )
        is_persons = any(
            own.address == letterhead.address.lower() for some in protect.names.values() for own in some
        )
        return bool(is_protected or is_persons or mail.envelope.login or has_result(mail, "forwarder"))

    def _of_parties(self, mail: Mail, letterhead: Letterhead) -> Iterator[Finding]:
        if not self._party_count:
            return
        for host, likeness, is_in_link in lookalikes(letterhead, partial(self._unless_by_chance, letterhead)):
            yield _lookalike(likeness.points, host, likeness, is_in_link)
        name = _remembered(self._names, letterhead.name, self._known_name)
        if name and self._is_new_address(mail, letterhead, name):
            people = self.people(mail)
            if diverts_money(mail.message):
                yield Finding(STRONG, "known-name", letterhead.author, letterhead.name)
            elif letterhead.pressure and any(
                self._parties.has_name(name, person=person) for person in people
            ):
                yield Finding(WEAK, "known-name", letterhead.author, letterhead.name)

    def _unless_by_chance(self, letterhead: Letterhead, host: Host) -> Likeness | None:
        """Among thousands of domains most names have a neighbour, so something must tie this mail to it."""
        if not (likeness := _remembered(self._likenesses, host, self._likeness)):
            return None
        original, is_sender = likeness.original, host in (letterhead.author, letterhead.replies_to)
        if is_sender and not likeness.may_be_theirs and self._poses_as_one_at(letterhead, original.domain):
            return likeness._replace(points=likeness.points + 1)
        is_distinct = len(original.name) >= (LONG - 1 if likeness.points >= STRONG else UNMISTAKABLE)
        is_named = likeness.way is not Way.ENDING and letterhead.claims(original.name)
        is_tied = (
            (is_distinct and (likeness.way is not Way.ROLE or len(original.name) >= UNMISTAKABLE))
            or (likeness.way is Way.SPELLING and likeness.points > STRONG)
            or (is_sender and (is_named or diverts_money(letterhead.message)))
            or letterhead.author.domain == original.domain
        )
        return likeness if is_tied else None

    def _poses_as_one_at(self, letterhead: Letterhead, domain: str) -> bool:
        mailbox = letterhead.address.rpartition("@")[0].lower()
        name = _remembered(self._names, letterhead.name, self._known_name)
        has_mailbox = mailbox not in _EVERYBODYS_MAILBOX and self._is_written_to(f"{mailbox}@{domain}")
        return has_mailbox or bool(name and self._parties.has_name(name, site=domain))

    def _is_new_address(self, mail: Mail, letterhead: Letterhead, name: str) -> bool:
        """And not a list's or a service's, which write in their members' names."""
        author, named = letterhead.author, mail.message.named
        return not (
            (not author.is_free_mail and self._parties.has_name(name, site=author.site))
            or b"list-id" in named
            or letterhead.is_from_a_service
            or (not letterhead.is_throwaway and re.search(_ROBOT, f"{letterhead.name} {letterhead.address}"))
            or self._is_vouched_for(mail, letterhead)
            or self._is_written_to(letterhead.address)
        )

    def _is_written_to(self, address: str) -> bool:
        senders, name = self.site.snapshot.layer(SENDERS), address_hash(address)
        return any(
            look_up(senders, [SENT], known)[0].standing for known in {name, within(self.site.tenant, name)}
        )

    def _likeness(self, host: Host) -> Likeness | None:
        if is_well_known(host) or self._is_known(host):
            return None
        likeness = likeness_of(host, self._parties, Whose.CORRESPONDENT)
        if not likeness or likeness.points < 1:
            return None
        # Brands, and the site itself, have more domains than a supplier, and are weighed for that.
        original = host_of(likeness.original.domain)
        return None if is_well_known(original) or self._own.owner_of(original) else likeness

    def _known_name(self, display_name: str) -> str:
        name = personal_name(display_name)
        return name if name and self._parties.has_name(name) else ""


def _lookalike(points: int, host: Host, likeness: Likeness, is_in_link: bool) -> Finding:
    name = "lookalike-link" if is_in_link else "lookalike-domain"
    return Finding(points, name, host, likeness.original.domain, is_in_link)


def _remembered(answers: dict[Key, Answer], key: Key, work_out: Callable[[Key], Answer]) -> Answer:
    try:
        return answers[key]
    except KeyError:
        if len(answers) >= _REMEMBERED:
            answers.clear()
        return answers.setdefault(key, work_out(key))

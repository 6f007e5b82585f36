"""Adds what a message says and does to a likeness or a claim, and gives the signs that come of it."""

import re
from collections.abc import Callable, Iterator
from functools import cached_property, lru_cache
from typing import NamedTuple

from mailguard.core.addresses import MAX_NAME as MAX_HOST
from mailguard.core.addresses import domain_of
from mailguard.core.signs import sign
from mailguard.core.verdict import CheckResult
from mailguard.message.headers.fields import decode_field
from mailguard.message.headers.senders import from_mailboxes, reply_address
from mailguard.message.imitation.brands import Brands, is_well_known
from mailguard.message.imitation.domains import STRONG, WEAK, Likeness, Way
from mailguard.message.imitation.hosts import CHEAP_ENDINGS, SERVICES, Host, host_of
from mailguard.message.imitation.names import MAX_NAME, Claim
from mailguard.message.imitation.pressure import Pressure, diverts_money, pressure_in
from mailguard.message.imitation.spelling import latin_words
from mailguard.message.imitation.words import cores_of
from mailguard.message.parsed import ParsedMessage

_READ_LINKS = 50
_TICKET = rb"""(?ix) \#\s?\d{3} | \[[a-z]+-\d+\] | \b(?:inc|req)\d{5}
    | \b(?:ticket|case|request|incident)\W{0,3}\w{0,4}\d{3} | \byour\s(?:ticket|request)\b"""


class Finding(NamedTuple):
    points: int
    name: str
    """Of the strong sign. The weak one has `possible-` before it."""
    host: Host
    original: str
    is_in_link: bool = False


class Letterhead:
    """Whom a message names as its sender, and where it leads. The dearer facts are read only if asked for."""

    def __init__(self, message: ParsedMessage) -> None:
        self.message = message
        written, replies_to = message.named.get(b"from", b""), message.named.get(b"reply-to")
        read = _remembered_sender if len(written) <= MAX_NAME else _sender
        self.name, self.address, self.author = read(written, message.content.charset)
        self.replies_to = (
            _host(domain_of(reply_address(message.named) or self.address)) if replies_to else self.author
        )
        self.linked = [
            *map(_host, {link.host: None for link in message.first_links(_READ_LINKS) if link.host})
        ]

    @cached_property
    def pressure(self) -> Pressure:
        return pressure_in(self.message)

    @property
    def threat(self) -> int:
        """The pressure, for where honest mail makes requests as a matter of course."""
        return self.pressure if self.pressure is Pressure.THREAT else 0

    @property
    def is_throwaway(self) -> bool:
        return self.author.is_free_mail or self.author.ending in CHEAP_ENDINGS

    @property
    def is_from_a_service(self) -> bool:
        """Such a sender writes in other people's names all day."""
        is_known = self.author.domain in SERVICES or is_well_known(self.author) or self.author.is_governments
        return is_known and not self.author.is_free_mail

    @property
    def is_routine(self) -> bool:
        """Whether it is built like a newsletter, a ticket or a reply."""
        named = self.message.named
        # A discussion list puts its fields on whatever anybody sends it.
        list_address = named.get(b"list-post", b"").lower().decode(errors="replace")
        is_relayed = "@" in list_address and self.address.lower() not in list_address
        return (
            b"in-reply-to" in named
            or (not is_relayed and (b"list-unsubscribe" in named or b"list-id" in named))
            or named.get(b"auto-submitted", b"").strip().lower().startswith(b"auto")
            or bool(re.search(_TICKET, decode_field(named.get(b"subject", b"")[:1000])))
        )

    def leads_only_to(self, brands: Brands, title: str) -> bool:
        owners = {brands.owner_of(host) for host in self.linked if host.domain not in SERVICES}
        is_answered_there = (
            self.replies_to.site == self.author.site or brands.owner_of(self.replies_to) == title
        )
        return title in owners and "" not in owners and is_answered_there and not self.is_throwaway

    def leads_away(self, is_known: Callable[[Host], bool]) -> bool:
        """Whether it links to an unknown site, and not to its sender's own."""
        if any(host.site == self.author.site for host in self.linked):
            return False
        return not all(host.domain in SERVICES or is_known(host) for host in self.linked)

    def claims(self, name: str) -> bool:
        """Whether its sender goes by this name, and not by a longer one that only holds it."""
        parts = re.split(r"[|(),:]| - | at | from ", self.name)
        cores = (core for part in parts for core in cores_of(latin_words(part)))
        return any(core.text == name and not core.has_other_words for core in cores)

    def shows(self, name: str) -> bool:
        return name in "".join(latin_words(self.name))


def _sender(written: bytes, charset: bytes) -> tuple[str, str, Host]:
    name, address = (from_mailboxes([(b"from", written)], charset) or [("", "")])[0]
    return name[:MAX_NAME], address, _host(domain_of(address))


_remembered_sender = lru_cache(2048)(_sender)


def _host(name: str) -> Host:
    return host_of(name[-MAX_HOST:])


def lookalikes(
    letterhead: Letterhead, likeness_of: Callable[[Host], Likeness | None]
) -> Iterator[tuple[Host, Likeness, bool]]:
    """Each host that is like a known one, with its points in this message, and whether it is a link's."""
    senders = {letterhead.author.site, letterhead.replies_to.site}
    for host in dict.fromkeys((letterhead.author, letterhead.replies_to, *letterhead.linked)):
        if (likeness := likeness_of(host)) and likeness.points > 0:
            is_in_link = host not in (letterhead.author, letterhead.replies_to)
            if not is_in_link:
                yield host, likeness._replace(points=_for_sender(letterhead, host, likeness)), False
            elif host.site not in senders or likeness.points >= STRONG:
                yield host, likeness._replace(points=_for_link(letterhead, likeness)), True


def _for_sender(letterhead: Letterhead, host: Host, likeness: Likeness) -> int:
    points, original, way, may_be_theirs = likeness
    if way is Way.MAILING:
        return points + bool(letterhead.threat)
    if may_be_theirs:
        return points + (letterhead.threat if points < WEAK or letterhead.is_routine else letterhead.pressure)
    # A firm with a similar name signs with its own.
    name = host.name.replace("-", "")
    is_signed = name != original.name and letterhead.shows(name)
    if is_signed and way is Way.NAMESAKE:
        return 0
    if is_signed and (way is Way.SPELLING or (points < STRONG and not letterhead.pressure)):
        return points - (way is Way.SPELLING) + letterhead.threat
    is_claimed = way is not Way.ENDING and letterhead.claims(original.name)
    is_diverted = host != letterhead.author and letterhead.author.domain == original.domain
    if points < WEAK and not (is_claimed or is_diverted):
        return points + 2 * diverts_money(letterhead.message)
    return points + letterhead.pressure + (is_claimed or is_diverted)


def _for_link(letterhead: Letterhead, likeness: Likeness) -> int:
    """People mistype links, cite namesakes and link to their sister firms."""
    points, original, way, _ = likeness
    if way in (Way.MAILING, Way.NAMESAKE) or (points < STRONG and way is Way.ENDING):
        return 0
    if way in (Way.WORDS, Way.ENDING):
        if letterhead.author.domain == original.domain:
            return 0
        return points - 1 + (letterhead.pressure if points >= STRONG else letterhead.threat)
    if points >= STRONG:
        return points - (letterhead.is_routine and not letterhead.pressure)
    if letterhead.is_routine or (points < WEAK and way is Way.SPELLING):
        return 0
    pressure = letterhead.pressure if points == WEAK else letterhead.threat
    return points + pressure if pressure else 0


def brand_findings(letterhead: Letterhead, brands: Brands) -> Iterator[Finding]:
    for host, likeness, is_in_link in lookalikes(letterhead, brands.likeness):
        points, original = likeness.points, likeness.original
        if likeness.may_be_theirs and letterhead.leads_only_to(brands, original.title):
            continue
        yield Finding(
            points, "brand-link" if is_in_link else "brand-domain", host, original.domain, is_in_link
        )
    if (claim := brands.claim(letterhead.name)) and (points := _for_brands_name(letterhead, claim, brands)):
        yield Finding(points, "brand-name", letterhead.author, claim.original.title)


def _for_brands_name(letterhead: Letterhead, claim: Claim, brands: Brands) -> int:
    author, original = letterhead.author, claim.original
    is_free = author.is_free_mail
    if not author.ending or letterhead.is_from_a_service or (brands.owner_of(author) and not is_free):
        return 0
    if claim.is_disguised and not original.is_ordinary:
        return STRONG
    likeness = brands.likeness(author)
    is_theirs = likeness and likeness.may_be_theirs and likeness.original.title == original.title
    if (is_theirs and not letterhead.is_throwaway) or letterhead.leads_only_to(brands, original.title):
        return 0
    # A namesake, or a domain of the brand's that is not listed.
    is_named_so = not letterhead.is_throwaway and original.name in author.name.replace("-", "")
    is_mailbox = original.name in letterhead.address.rpartition("@")[0].lower()
    if original.is_ordinary and not claim.has_role:
        return 0 if is_named_so or (is_free and is_mailbox) else 1 + letterhead.threat
    if is_named_so:
        has_more = claim.has_role or letterhead.leads_away(is_well_known)
        return 1 + letterhead.threat if has_more and not claim.has_other_words else 0
    if claim.has_other_words:
        return 1 + letterhead.threat
    if letterhead.is_throwaway:
        return STRONG - original.is_ordinary + letterhead.pressure
    # A mailing service gives each customer a mailbox, and their newsletters a way to unsubscribe.
    if letterhead.is_routine:
        return 1 + letterhead.threat
    has_more = not is_mailbox and claim.has_role + bool(letterhead.linked) > original.is_ordinary
    return WEAK + letterhead.pressure + has_more


def signs_of(findings: list[Finding]) -> list[CheckResult]:
    """Each strong sign once, or else one weak sign: a namesake's address and its links have one cause."""
    strong = {found.name: found for found in reversed(findings) if found.points >= STRONG}
    weak = {f"possible-{found.name}": found for found in findings if found.points == WEAK}
    chosen = [*strong.items()] or sorted(weak.items(), key=lambda item: item[1].is_in_link)[:1]
    return [sign(name, _whole(found.host), found.original) for name, found in chosen]


def _whole(host: Host) -> str:
    return ".".join([*host.subdomains, host.domain])

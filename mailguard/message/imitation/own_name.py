"""The site's own domain, name or helpdesk in the display name of a sender from outside."""

from functools import lru_cache
from typing import NamedTuple

from mailguard.message.imitation.brands import Brands
from mailguard.message.imitation.domains import STRONG, WEAK
from mailguard.message.imitation.names import Claim, has_role, hosts_in, is_helpdesk
from mailguard.message.imitation.pressure import is_about_a_mailbox, opening_of
from mailguard.message.imitation.spelling import latin_words
from mailguard.message.imitation.weighing import Finding, Letterhead
from mailguard.message.imitation.words import HELPDESK

_BEFORE_FOOTER = 400
"""Honest mail names its recipient's address at its foot."""


class OwnName(NamedTuple):
    """With neither, it is any helpdesk's name, which a reader takes for their own."""

    domain: str
    """The site's domain, if it is spelt out."""
    claim: Claim | None

    def finding(self, letterhead: Letterhead, own: Brands, leads_away: bool) -> Finding:
        author = letterhead.author
        if self.domain:
            return Finding(_for_own_domain(letterhead, leads_away), "borrowed-name", author, self.domain)
        if self.claim:
            points = _for_own_name(letterhead, self.claim, leads_away)
            return Finding(points, "borrowed-name", author, self.claim.original.domain)
        return Finding(_for_helpdesk(letterhead, own, leads_away), "false-helpdesk", author, letterhead.name)


@lru_cache(4096)
def own_name_in(display_name: str, own: Brands) -> OwnName | None:
    domain = next((host.site for host in hosts_in(display_name) if own.owner_of(host)), "")
    claim = own.claim(display_name)
    return OwnName(domain, claim) if domain or claim or is_helpdesk(display_name) else None


def _for_own_domain(letterhead: Letterhead, leads_away: bool) -> int:
    """A site's contact form is often named for its domain, and has replies go to the enquirer."""
    if letterhead.is_throwaway:
        return WEAK + ("@" in letterhead.name or has_role(letterhead.name)) + letterhead.pressure
    is_form = letterhead.replies_to.site != letterhead.author.site and not has_role(letterhead.name)
    if is_form or letterhead.is_routine:
        return WEAK + leads_away if letterhead.threat else 0
    is_luring = letterhead.threat or (letterhead.pressure and letterhead.linked)
    return WEAK + bool("@" in letterhead.name or has_role(letterhead.name) or is_luring)


def _for_own_name(letterhead: Letterhead, claim: Claim, leads_away: bool) -> int:
    """Outsourced help desks, staff at home and namesakes all use the site's name honestly."""
    if claim.is_disguised:
        return STRONG
    if claim.original.name in letterhead.author.name.replace("-", ""):
        return 0
    if letterhead.is_throwaway and claim.has_role and not claim.has_other_words:
        return STRONG
    is_form = letterhead.replies_to.site != letterhead.author.site and not claim.has_role
    if is_form or letterhead.is_routine or claim.has_other_words:
        return WEAK + leads_away if letterhead.threat else 0
    if letterhead.linked and not HELPDESK.isdisjoint(latin_words(letterhead.name)):
        is_luring = leads_away or letterhead.pressure or is_about_a_mailbox(letterhead.message)
        return STRONG if is_luring else 0
    return 1 + letterhead.pressure + (claim.has_role and leads_away)


def _for_helpdesk(letterhead: Letterhead, own: Brands, leads_away: bool) -> int:
    """Other sites' help desks write too, but lead to their own pages."""
    if not (letterhead.threat and is_about_a_mailbox(letterhead.message)):
        return 0
    names_us = any(map(own.has_name, latin_words(opening_of(letterhead.message)[:_BEFORE_FOOTER])))
    return 1 + (not letterhead.is_routine) + (letterhead.is_throwaway or leads_away or names_us)

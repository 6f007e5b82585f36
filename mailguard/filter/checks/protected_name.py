"""A protected person's name, or an address of the site's, shown as the name of somebody else."""

import re

from mailguard.core.addresses import domain_of, is_within, readable, without_detail
from mailguard.core.reason import Reason, about, because
from mailguard.filter.checks.author import authenticated_author, has_result
from mailguard.filter.checks.check import Check, Mail, Results, Site, noted_result
from mailguard.filter.checks.origin import origin_of
from mailguard.message.headers.authresults import NO_ANSWER
from mailguard.message.headers.fields import decode_field
from mailguard.message.headers.senders import from_mailboxes, from_texts

_VIA = re.compile(rb"[\s(\[]via\s", re.IGNORECASE)


class ProtectedName(Check):
    name, scope = "name", "tenant"

    def __init__(self, site: Site) -> None:
        super().__init__(site)
        self._protect = protect = site.protection.settings
        if self.is_enabled():
            from mailguard.message.headers.lookalike import ProtectedNames, domain_shown_in

            self._names, self._domain_shown_in = ProtectedNames(protect.names), domain_shown_in
            self._domains = [domain.name for domain in protect.domains]
            self._services = [*self._domains, *(service.name for service in protect.services)]

    def is_enabled(self) -> bool:
        return bool(self._protect.names or self._protect.domains)

    def run(self, mail: Mail) -> Results:
        fields, charset = mail.message.fields, mail.message.content.charset
        mailboxes = from_mailboxes(fields, charset)
        if len(mailboxes) == 1:
            mailboxes += [(text, mailboxes[0][1]) for text in from_texts(fields, charset)]
        for display_name, address in mailboxes:
            shown = self._others_name(display_name, address) or self._our_address(mail, display_name, address)
            if shown:
                return self._impostor(mail, shown, without_detail(address))
        return ()

    def _others_name(self, display_name: str, address: str) -> Reason | None:
        shown = self._names.shown_in(display_name)
        # Two people may have names that look alike.
        is_theirs = any(self._is_theirs(address, name) for name in shown)
        return because("protected-name", shown[0]) if shown and not is_theirs else None

    def _is_theirs(self, address: str, name: str) -> bool:
        person = self.config.people.person
        return person(address) in [person(own.address) for own in self._protect.names[name]]

    def _our_address(self, mail: Mail, display_name: str, address: str) -> Reason | None:
        if display_name.isascii() and "@" not in display_name:
            return None
        domain = self._domain_shown_in(
            display_name, readable(domain_of(address)), map(readable, self._domains)
        )
        if not domain or _is_at(address, self._domains) or not origin_of(mail, self.config).ip:
            return None
        if any(self._is_theirs(address, name) for name in self._protect.names):
            return None
        # Calendars, shared documents and lists name a user by address when they know no better.
        named = mail.message.named
        is_automatic = not named.get(b"auto-submitted", b"no").strip().lower().startswith(b"no")
        is_on_behalf = is_automatic or b"list-id" in named or _VIA.search(decode_field(named[b"from"]))
        return None if is_on_behalf and _may_be_genuine(mail) else because("protected-address", domain)

    def _impostor(self, mail: Mail, shown: Reason, address: str) -> Results:
        # A mailing list puts its own address beside its members' names.
        if has_result(mail, self.name) or has_result(mail, "forwarder") or self._is_own_mail(mail, address):
            return ()
        if _is_at(address, self._services) and _may_be_genuine(mail):
            return ()
        return [
            noted_result(
                self.name, "forged", "", about(shown, address or because("no-address")), rule="protected-name"
            )
        ]

    def _is_own_mail(self, mail: Mail, address: str) -> bool:
        """From a user who logged in, or from the site's own ticket system or the like."""
        is_from_inside = _is_at(address, self._domains) and origin_of(mail, self.config).is_ours
        return bool(mail.envelope.login) or is_from_inside


def _is_at(address: str, domains: list[str]) -> bool:
    return any(is_within(domain_of(address), domain) for domain in domains)


def _may_be_genuine(mail: Mail) -> bool:
    """The author is authenticated, or their domain's own records could not be had."""
    is_in_doubt = any(found.check == "dmarc" and found.outcome in NO_ANSWER for found in mail.all_results())
    return (is_in_doubt and len(mail.message.authors) == 1) or bool(authenticated_author(mail))

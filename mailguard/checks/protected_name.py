"""A protected person's name on an address that is not theirs."""

from mailguard.addresses import domain_of, is_within, readable, without_detail
from mailguard.checks.author import has_result
from mailguard.checks.check import Check, Mail, Results, Site, evidence
from mailguard.checks.origin import origin_of
from mailguard.message.senders import from_mailboxes, from_texts


class ProtectedName(Check):
    name = "name"

    def __init__(self, site: Site) -> None:
        super().__init__(site)
        if self.is_enabled():
            from mailguard.message.lookalike import ProtectedNames

            self._names = ProtectedNames(self.config.protect.names)

    def is_enabled(self) -> bool:
        return bool(self.config.protect.names)

    async def run(self, mail: Mail) -> Results:
        mailboxes = from_mailboxes(mail.message.fields)
        if len(mailboxes) == 1:
            mailboxes += [(text, mailboxes[0][1]) for text in from_texts(mail.message.fields)]
        for display_name, address in mailboxes:
            shown = self._names.shown_in(display_name)
            # Two people may have names that look alike.
            if shown and not any(self._is_theirs(address, name) for name in shown):
                return self._impostor(mail, shown[0], without_detail(address))
        return ()

    def _is_theirs(self, address: str, name: str) -> bool:
        person = self.config.people.person
        return person(address) in [person(own.address) for own in self.config.protect.names[name]]

    def _impostor(self, mail: Mail, name: str, address: str) -> Results:
        # A mailing list puts its own address beside its members' names.
        if has_result(mail, self.name) or has_result(mail, "forwarder") or self._is_own_mail(mail, address):
            return ()
        sentence = f"It shows the name {name} on {readable(address) or 'no address'}, which is not theirs."
        return [evidence(self.name, "forged", "", sentence, rule="protected-name")]

    def _is_own_mail(self, mail: Mail, address: str) -> bool:
        """From a user who logged in, or from the site's own ticket system or the like."""
        has_our_domain = any(is_within(domain_of(address), ours.name) for ours in self.config.protect.domains)
        return bool(mail.envelope.login) or (has_our_domain and origin_of(mail, self.config).is_ours)

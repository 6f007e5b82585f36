"""DNS lists of domains: the sender's, the signers' and those that the message links to."""

import re

from mailguard.authentication.dkim import MAX_SIGNATURES
from mailguard.authentication.dns.lists import DnsList, check_domains
from mailguard.core.addresses import domain_of
from mailguard.filter.checks.check import Mail, Results, Site
from mailguard.filter.checks.network.dns_check import DnsCheck, list_results, signed_message
from mailguard.filter.checks.origin import origin_of

_SIGNER = re.compile(rb"(?:\A|;)\s*+d\s*+=\s*+([\w.-]{1,253})")


class DomainLists(DnsCheck):
    name = "domain-list"

    def __init__(self, site: Site) -> None:
        super().__init__(site)
        self.lists = [DnsList(zone.entry, "domains") for zone in self.config.checks.domain_lists]

    def is_enabled(self) -> bool:
        return bool(self.lists)

    async def run(self, mail: Mail) -> Results:
        if mail.envelope.login:
            # The lists need not learn what our own users write about.
            return ()
        lookups = self.lookups(mail, sum(dns_list.max_queries for dns_list in self.lists))
        sender = origin_of(mail, self.config).sender or mail.envelope.sender or ""
        hosts = await signed_message(mail).run(lambda: _hosts(mail, sender))
        answers = await check_domains(lookups, self.lists, hosts)
        return [result for found in answers for result in list_results(self.name, found, "listed-domain")]


def _hosts(mail: Mail, sender: str) -> list[str]:
    """Signers count as claimed: waiting for their keys would let a silent one use up the time."""
    message = mail.message
    senders = [domain_of(address) for address in (sender, *message.authors[:3])]
    signatures = [value for name, value in message.fields if name == b"dkim-signature"][:MAX_SIGNATURES]
    signers = [found[1].decode() for found in map(_SIGNER.search, signatures) if found]
    return list(filter(None, (*senders, *signers, *message.linked_hosts)))

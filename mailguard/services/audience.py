"""Who is one of the site's own recipients, and so may be written to. In doubt, nobody is."""

import re

from mailguard.config import Config
from mailguard.core.addresses import domain_of, without_detail
from mailguard.filter.checks.report import is_among

# Strangers choose the recipients of held mail, and a mail server would route `bob%else.example@ours` onward.
_PLAIN = re.compile(r"[\w'+=#$&^~/][\w'+=#$&^~/.-]{0,63}@[a-z0-9_.-]{1,253}")


def is_plain(address: str) -> bool:
    return bool(_PLAIN.fullmatch(address))


def knows_recipients(config: Config) -> bool:
    """Whether the config alone says who they are."""
    return bool(_own_domains(config)) or _cannot_relay(config)


def digest_address(config: Config, recipient: str, is_local: bool = False) -> str:
    """Where this recipient's person is written to, or empty. `is_local` is the mail server's word."""
    people, learning, domains = config.people, config.learning, _own_domains(config)
    person, plain = people.person(recipient), without_detail(recipient, people.recipient_delimiter)
    is_vouched_for = not config.server.local_domains and (is_local or _cannot_relay(config))
    if not (is_vouched_for or domain_of(recipient) in domains):
        return ""
    unread = (
        *config.self_service.shared_addresses,
        *learning.traps,
        *learning.report_spam,
        *learning.report_ham,
    )
    if is_among(person, unread, config) or is_among(recipient, unread, config):
        return ""
    # A person may be known by a login name, or by an address at another site.
    for address in (person, plain):
        is_ours = domain_of(address) in domains or domain_of(address) == domain_of(recipient)
        if is_ours and is_plain(address) and people.person(address) == person:
            return address
    return ""


def _own_domains(config: Config) -> set[str]:
    return {domain.name for domain in config.server.local_domains or config.protect.domains}


def _cannot_relay(config: Config) -> bool:
    """Only a site that hands all its mail to a mailbox can be sure of that."""
    return bool(config.server.maildir or config.server.relay.lmtp)

"""Outgoing mail: whether it is marked, and what its verdict and its fate mean for its login."""

import logging
import threading
from collections.abc import Sequence

from mailguard.config import Config
from mailguard.core.addresses import domain_of, is_within, parse_ip
from mailguard.core.envelope import Envelope
from mailguard.core.errors import MailguardError
from mailguard.core.verdict import NOT_TAKEN, Outcome
from mailguard.filter.checks.check import Mail, Site
from mailguard.filter.checks.network.outbound import Outbound
from mailguard.filter.throttle_upkeep import tell_postmaster
from mailguard.message.headers.received import is_ours, outside_hop
from mailguard.store.throttle.accounts import account_name, count_spam
from mailguard.store.throttle.table import RECIPIENTS

log = logging.getLogger(__name__)


def leaves(mail: Mail, config: Config) -> bool:
    """Whether the message is on its way out, and so goes without our headers."""
    envelope, server = mail.envelope, config.server
    if envelope.login and is_all_for_neighbours(envelope, config):
        return False
    if envelope.login and not envelope.marks_logins:
        return True
    if not server.local_domains:
        return False
    is_foreign = [
        bool(domain) and not any(is_within(domain, ours.name) for ours in server.local_domains)
        for domain in map(domain_of, envelope.recipients)
    ]
    # A site that has its users' mail scored like any other gets marks on what stays.
    return any(is_foreign) and (bool(envelope.login) or (all(is_foreign) and _began_here(mail, config)))


def is_all_for_neighbours(envelope: Envelope, config: Config) -> bool:
    """Whether a tenant's login sends it only to other tenants, for whom it is incoming mail."""
    tenants = set(map(config.tenancy.of, envelope.recipients))
    return bool(tenants) and all(config.tenancy.is_neighbour(envelope.login, tenant) for tenant in tenants)


def _began_here(mail: Mail, config: Config) -> bool:
    """Whether the mail server says that it began here. Mail that is only being forwarded keeps its marks."""
    envelope, trusted = mail.envelope, config.own_networks
    if not envelope.tells_origin:
        return False
    if envelope.client and not is_ours(parse_ip(envelope.client), trusted):
        return False
    return not outside_hop(mail.header.fields(), trusted)


async def note_spam(site: Site, mail: Mail) -> None:
    """The client waits for this, so that its next message meets the suspension."""
    config, envelope = site.config, mail.envelope
    most = config.outbound.suspend_after_spam
    if not (most and _was_counted(mail)) or config.filter.observes:
        return
    name, queue_id = account_name(envelope.login, config), envelope.queue_id if envelope.is_queued else ""
    if await site.throttle.ask(lambda table: count_spam(table, name, queue_id, most)):
        log.warning("id=%s: the login %s is suspended for sending spam", envelope.id, name)
        threading.Thread(target=_tell, args=(config,), daemon=True).start()


def note_outcomes(site: Site, mail: Mail, outcomes: Sequence[Outcome]) -> None:
    """Mail that was not taken uses up none of the limit, however often it is tried."""
    missed = sum(outcome.status in NOT_TAKEN for outcome in outcomes)
    if missed and _was_counted(mail):
        name = account_name(mail.envelope.login, site.config)
        recipients = len(mail.envelope.recipients) if len(outcomes) == 1 else missed
        site.throttle.tell(lambda table: table.take_back(RECIPIENTS, name, recipients))


def _was_counted(mail: Mail) -> bool:
    return any(result.outcome == "counted" for result in mail.results.get(Outbound.name, ()))


def _tell(config: Config) -> None:
    try:
        tell_postmaster(config)
    except (MailguardError, OSError) as error:
        log.error("the postmaster could not be told yet: %s", error)

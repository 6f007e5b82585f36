"""Mail from a login: whether it is marked, and what its verdict and its fate mean for the account."""

import logging
import threading
from collections.abc import Sequence

from mailguard.addresses import domain_of
from mailguard.checks.check import Mail, Site
from mailguard.checks.network.outbound import Outbound
from mailguard.config import Config
from mailguard.envelope import Envelope
from mailguard.errors import MailguardError
from mailguard.throttle.accounts import account_name, count_spam
from mailguard.throttle.table import RECIPIENTS
from mailguard.throttle.upkeep import tell_postmaster
from mailguard.verdict import NOT_TAKEN, Decision, Outcome

log = logging.getLogger(__name__)


def leaves(envelope: Envelope, config: Config) -> bool:
    """A site that has its users' mail scored like any other gets marks on all but what is known to leave."""
    if envelope.via != "milter" or not config.server.milter_score_authenticated:
        return True
    ours = {domain.name for domain in config.server.local_domains}
    return bool(ours) and any(domain_of(address) not in ours for address in envelope.recipients)


async def note_verdict(site: Site, mail: Mail, decision: Decision) -> None:
    """The client waits for this, so that its next message meets the suspension."""
    config, envelope = site.config, mail.envelope
    most = config.outbound.suspend_after_spam
    if not (most and decision.verdict == "spam" and _was_counted(mail)) or config.filter.observes:
        return
    name, queue_id = account_name(envelope.login, config), envelope.queue_id if envelope.via == "smtp" else ""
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

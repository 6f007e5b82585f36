"""One message in, and the same message out with our headers."""

import logging
from contextlib import suppress
from typing import BinaryIO

from msgspec.structs import replace

from mailguard.config import Config
from mailguard.config.section import ConflictError
from mailguard.core.envelope import Envelope
from mailguard.core.errors import MailguardError
from mailguard.core.verdict import VIRUS, Decision, RuleCode
from mailguard.filter.checks.check import Mail
from mailguard.filter.engine import Engine
from mailguard.filter.header_edits import header_edits
from mailguard.learning.training.jobs import mend_if_due
from mailguard.message.lines import split_preamble
from mailguard.message.sign_ups import form_mail
from mailguard.store.follower import catch_up

log = logging.getLogger(__name__)

# However low the size limit is, the headers must be in hand to be edited.
_LEAST_READ_BYTES = 1024 * 1024
# There may be no daemon to send the notices of a flood, which end with this process.
_NOTICE_SECONDS = 2


def filter_message(config: Config, user: str, source: BinaryIO, output: BinaryIO) -> None:
    """A message over the size limit is scored on its start. If this raises, the output may be incomplete."""
    wanted = max(config.limits.message_bytes, _LEAST_READ_BYTES)
    preamble, raw = split_preamble(source.read(wanted))
    next_byte = source.read(1)
    try:
        catch_up(config)
        mend_if_due(config)
    except Exception as error:
        log.warning("%s", error)
    envelope = Envelope(
        "pipe", recipients=(user,) if user else (), can_reject=False, can_hold=False, can_replace=True
    )
    mail = Mail(envelope, raw, is_cut_short=bool(next_byte))
    if config.checks.authentication is None:
        # Mail at a pipe has often come by hops that the config knows nothing of, which SPF would fail.
        # A config that protects domains or allows senders by name needs it all the same.
        with suppress(ConflictError):
            config = replace(config, checks=replace(config.checks, authentication=bool(config.dns.servers)))
    decision = _judge(config, mail)
    if decision.action == "defer":
        raise MailguardError(f"the message is deferred by the rule {decision.rule}")
    if decision.action == "quarantine":
        from mailguard.filter.replacing import replace_with_notice
        from mailguard.records.quarantine.spool import Spool

        output.write(preamble + replace_with_notice(config, Spool(config.state_dir), mail, decision))
        return
    if len(preamble) + len(raw) == wanted and mail.header.end == len(raw):
        log.warning("passed on unchanged: the headers alone are over limits.message_bytes")
        output.writelines((preamble, raw))
    else:
        output.writelines((preamble, *header_edits(mail, decision, config).apply()))
    if next_byte:
        import shutil

        output.write(next_byte)
        shutil.copyfileobj(source, output)
    if RuleCode.SUBSCRIPTION_BOMB in mail.started:
        from mailguard.filter.flood_notices import finish_telling

        output.flush()
        finish_telling(_NOTICE_SECONDS)


def _may_be_in_flood(mail: Mail) -> bool:
    """Asked first, to spare plain mail the loading of the network checks. They report any fault in it."""
    try:
        return bool(mail.envelope.recipients and form_mail(mail.message))
    except Exception:
        return True


def _judge(config: Config, mail: Mail) -> Decision:
    checks = config.checks
    engine = Engine(config)
    engine.parse(mail)
    asks_servers = checks.authenticates or checks.client_lists or checks.domain_lists or checks.clamav
    if asks_servers or _may_be_in_flood(mail):
        try:
            from mailguard.filter.network_checks import check_now

            check_now(engine, [mail])
        except Exception as error:
            if checks.clamav and VIRUS not in mail.results and not config.filter.observes:
                raise
            log.warning("the sender could not be checked: %r", error)
    result = engine.judge(mail)
    if config.filter.observes and config.history.enabled:
        from mailguard.filter.observing import record_now

        record_now(config, mail, result)
    if mail.enclosed:
        from mailguard.filter.dmarc_feedback import keep_reports_now

        keep_reports_now(config, mail)
    return result.overall

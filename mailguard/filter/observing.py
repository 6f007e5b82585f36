"""Recording without a daemon. The pipe keeps no history, except while that is all that it is run for."""

import logging

from mailguard.config import Config
from mailguard.core.statedir import lock_patience
from mailguard.core.verdict import Outcome
from mailguard.filter.checks.check import Mail
from mailguard.filter.engine import FilterResult
from mailguard.filter.grounds import Judged, pack_grounds
from mailguard.records.history.entry import Excerpt
from mailguard.records.history.recording import HistoryRecord, rows_for, write_rows

log = logging.getLogger(__name__)

_LOCK_SECONDS = 2


def record_now(config: Config, mail: Mail, result: FilterResult) -> None:
    """Never raises: the message has yet to be passed on."""
    try:
        record = HistoryRecord(mail.envelope, result.overall, Outcome("passed", ""), checks=result.checks)
        record.grounds = pack_grounds(mail.envelope, result)
        record.excerpt = Judged.of(mail, result).excerpt() or Excerpt.of_unscored(mail.message.content)
        with lock_patience(_LOCK_SECONDS):
            write_rows(config, [rows_for(record, config.server.name, config.people)])
    except Exception as error:
        log.warning("the verdict could not be recorded: %s", error)

"""The housekeeper's job of mailing last week's report to the postmaster."""

import contextlib
import html
import logging
import threading
from datetime import date, datetime, time, timedelta

from mailguard.config import Config
from mailguard.console.reporting.layout import as_text, period
from mailguard.delivery.mailings import Round, every_round, open_mailings
from mailguard.delivery.notices import postmaster, send_notice
from mailguard.records.history.database import open_history
from mailguard.services.actor import housekeeper
from mailguard.services.report import make_report
from mailguard.store.db.database import NoStoreError

log = logging.getLogger(__name__)

_MONDAY, _HOUR, _DAYS = 0, 7, 7


def send_reports(config: Config, stop: threading.Event) -> None:
    if config.server.mails_report:
        every_round(
            stop,
            lambda: Round.latest(_HOUR, _MONDAY),
            lambda due: send_report(config, due),
            "the weekly report was not sent",
        )


def send_report(config: Config, due: Round) -> None:
    monday, address = date.fromtimestamp(due.start), postmaster(config)
    if config.history.enabled and not _has_mail_before(config, monday):
        return
    with open_mailings(config) as mailings, mailings.turn("report", address, due) as is_ours:
        if not is_ours:
            return
        report = make_report(housekeeper(config), _DAYS, monday - timedelta(1))
        subject = f"mailguard on {config.server.name}, {period(report)}"
        if report.attention:
            subject += ": needs attention"
        text = f"{as_text(report)}\nTo stop this mail, set server.weekly_report to false.\n"
        # Most mail clients show plain text in a font that would break the columns.
        send_notice(config, address, subject, text, f"<pre>{html.escape(text)}</pre>")
    log.info("the weekly report was sent to <%s>", address)


def _has_mail_before(config: Config, day: date) -> bool:
    """A new site has nothing to say of the week before it began."""
    with contextlib.suppress(NoStoreError), open_history(config) as history:
        first_seen = history.first_seen()
        return first_seen is not None and first_seen < datetime.combine(day, time()).timestamp()
    return False

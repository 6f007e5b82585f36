"""The housekeeper's jobs of keeping the history, the quarantine and the state directory within bounds."""

import contextlib
import threading
import time
from collections.abc import Iterator

from mailguard.config import Config
from mailguard.core.clock import WatchedClock
from mailguard.core.errors import MailguardError
from mailguard.core.statedir import remove_leftovers
from mailguard.core.troubles import AUDIT_UPKEEP, HISTORY_UPKEEP, QUARANTINE_UPKEEP, Trouble, repeat
from mailguard.records.audit import log as audit
from mailguard.records.dmarc.database import expire_reports
from mailguard.records.history.retention import expire_history
from mailguard.records.quarantine.manager import Quarantine
from mailguard.records.quarantine.sharing import Sharer
from mailguard.store.db.database import UnreachableError
from mailguard.store.presumed import PRESUMED_DAYS

_PAUSE_SECONDS = 30
_CHECK_SECONDS = 86400
_TICK_SECONDS = 0.5


def expire_mail(config: Config, stop: threading.Event) -> None:
    days = max(config.quarantine.days, config.history.days, config.people.reply_days, PRESUMED_DAYS)
    days = max(days, config.dmarc.days, config.audit.days)
    clock, check_due = WatchedClock(config.state_dir, days), 0.0
    reports_due = 0.0

    def expire_entries() -> None:
        nonlocal check_due
        with _shown_in_health(config, HISTORY_UPKEEP):
            if thorough := time.monotonic() >= check_due:
                check_due = time.monotonic() + _CHECK_SECONDS
            expire_history(config, clock.horizon(config.history.days), thorough)

    def expire_quarantine() -> None:
        with _shown_in_health(config, QUARANTINE_UPKEEP):
            Quarantine(config).expire(clock.horizon(config.quarantine.days))

    def expire_audit_log() -> None:
        with _shown_in_health(config, AUDIT_UPKEEP):
            audit.expire(config, clock.horizon(config.audit.days))

    def expire_dmarc_reports() -> None:
        nonlocal reports_due
        if time.monotonic() >= reports_due:
            expire_reports(config, clock)
            reports_due = time.monotonic() + _CHECK_SECONDS

    tasks = {
        "old mail cannot be taken out of the quarantine: %s": expire_quarantine,
        "old mail cannot be taken out of the history: %s": expire_entries,
        "the audit log cannot be written or expired: %s": expire_audit_log,
        "old DMARC reports cannot be deleted: %s": expire_dmarc_reports,
        "old mail cannot be taken out of the state directory: %s": lambda: remove_leftovers(config.state_dir),
    }
    # The clock is watched by a thread that no slow database can hold up.
    threading.Thread(target=_watch, args=(clock, stop), daemon=True).start()
    repeat(tasks, stop, _PAUSE_SECONDS)


def share_held_mail(config: Config, stop: threading.Event) -> None:
    if config.store.url:
        complaint = "for now, only this host can release the mail that it has just held: %s"
        repeat({complaint: Sharer(config).share}, stop, _TICK_SECONDS)


@contextlib.contextmanager
def _shown_in_health(config: Config, name: str) -> Iterator[None]:
    trouble = Trouble(config.state_dir, name)
    try:
        yield
    except UnreachableError:
        # Health says so already, and sees sooner that it is over.
        raise
    except (MailguardError, OSError):
        with contextlib.suppress(OSError):
            trouble.note()
        raise
    trouble.clear()


def _watch(clock: WatchedClock, stop: threading.Event) -> None:
    while not stop.wait(_TICK_SECONDS):
        clock.tick()

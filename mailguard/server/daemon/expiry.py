"""The housekeeper's jobs of keeping the history, the quarantine and the state directory within bounds."""

import contextlib
import logging
import threading
import time
from collections.abc import Callable, Iterator

from mailguard.config import Config
from mailguard.core.clock import WatchedClock
from mailguard.core.errors import MailguardError
from mailguard.core.statedir import remove_leftovers
from mailguard.core.troubles import HISTORY_UPKEEP, QUARANTINE_UPKEEP, Trouble
from mailguard.records.history.retention import expire_history
from mailguard.records.quarantine.manager import Quarantine
from mailguard.records.quarantine.sharing import Sharer
from mailguard.store.db.database import UnreachableError
from mailguard.store.presumed import PRESUMED_DAYS

log = logging.getLogger(__name__)

_PAUSE_SECONDS = 30
_CHECK_SECONDS = 86400
_TICK_SECONDS = 0.5


def expire_mail(config: Config, stop: threading.Event) -> None:
    days = max(config.quarantine.days, config.history.days, config.people.reply_days, PRESUMED_DAYS)
    clock, check_due = WatchedClock(config.state_dir, days), 0.0

    def keep_history() -> None:
        nonlocal check_due
        with _shown_in_health(config, HISTORY_UPKEEP):
            if thorough := time.monotonic() >= check_due:
                check_due = time.monotonic() + _CHECK_SECONDS
            expire_history(config, clock.horizon(config.history.days), thorough)

    def keep_quarantine() -> None:
        with _shown_in_health(config, QUARANTINE_UPKEEP):
            Quarantine(config).expire(clock.horizon(config.quarantine.days))

    tasks: dict[str, Callable[[], None]] = {
        "the quarantine": keep_quarantine,
        "the history": keep_history,
        "the state directory": lambda: remove_leftovers(config.state_dir),
    }
    # The clock is watched by a thread that no slow database can hold up.
    threading.Thread(target=_watch, args=(clock, stop), daemon=True).start()
    _repeat(tasks, "old mail cannot be taken out of %s: %s", _PAUSE_SECONDS, stop)


def share_held_mail(config: Config, stop: threading.Event) -> None:
    if config.store.url:
        tasks: dict[str, Callable[[], None]] = {"this host": Sharer(config).share}
        _repeat(tasks, "for now, only %s can release the mail that it has just held: %s", _TICK_SECONDS, stop)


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


def _repeat(
    tasks: dict[str, Callable[[], None]], complaint: str, pause: float, stop: threading.Event
) -> None:
    last_errors: dict[str, str] = {}
    while True:
        for name, task in tasks.items():
            try:
                task()
                last_errors.pop(name, None)
            except (MailguardError, OSError) as error:
                if last_errors.get(name) != str(error):
                    log.error(complaint, name, error)
                last_errors[name] = str(error)
        if stop.wait(pause):
            return

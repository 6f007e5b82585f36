"""The housekeeper's jobs of keeping the history, the quarantine and the state directory within bounds."""

import logging
import threading
from collections.abc import Callable

from mailguard.config import Config
from mailguard.errors import MailguardError
from mailguard.history.retention import expire_history
from mailguard.plumbing.clock import WatchedClock
from mailguard.plumbing.statedir import remove_leftovers
from mailguard.quarantine.manager import Quarantine
from mailguard.quarantine.sharing import Sharer

log = logging.getLogger(__name__)

_PAUSE_SECONDS = 30
_TICK_SECONDS = 0.5


def expire_mail(config: Config, stop: threading.Event) -> None:
    clock = WatchedClock(config.state_dir, max(config.quarantine.days, config.history.days))
    tasks: dict[str, Callable[[], None]] = {
        "the history": lambda: expire_history(config, clock.horizon(config.history.days)),
        "the state directory": lambda: remove_leftovers(config.state_dir),
        "the quarantine": lambda: Quarantine(config).expire(clock.horizon(config.quarantine.days)),
    }
    # The clock is watched by a thread that no slow database can hold up.
    threading.Thread(target=_watch, args=(clock, stop), daemon=True).start()
    _repeat(tasks, "old mail cannot be taken out of %s: %s", _PAUSE_SECONDS, stop)


def share_held_mail(config: Config, stop: threading.Event) -> None:
    if config.store.url:
        tasks: dict[str, Callable[[], None]] = {"this host": Sharer(config).share}
        _repeat(tasks, "for now, only %s can release the mail that it has just held: %s", _TICK_SECONDS, stop)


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

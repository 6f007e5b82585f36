"""The housekeeper's job of keeping the history, the quarantine and the state directory within bounds."""

import logging
import threading
from collections.abc import Callable

from mailguard.config import Config
from mailguard.errors import MailguardError
from mailguard.history.retention import expire_history
from mailguard.plumbing.statedir import remove_leftovers
from mailguard.quarantine.manager import Quarantine

log = logging.getLogger(__name__)

_PAUSE_SECONDS = 30


def expire_mail(config: Config, stop: threading.Event) -> None:
    tasks: dict[str, Callable[[], None]] = {
        "quarantine": Quarantine(config).expire,
        "history": lambda: expire_history(config),
        "state directory": lambda: remove_leftovers(config.state_dir),
    }
    last_errors: dict[str, str] = {}
    while True:
        for name, task in tasks.items():
            try:
                task()
                last_errors.pop(name, None)
            except (MailguardError, OSError) as error:
                if last_errors.get(name) != str(error):
                    log.error("old mail cannot be taken out of the %s: %s", name, error)
                last_errors[name] = str(error)
        if stop.wait(_PAUSE_SECONDS):
            return

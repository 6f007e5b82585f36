"""The housekeeper's job of keeping the history and the quarantine within their limits."""

import logging
import threading
from collections.abc import Callable

from mailguard.config import Config
from mailguard.errors import MailguardError
from mailguard.history.upkeep import expire_history
from mailguard.quarantine.desk import Desk

log = logging.getLogger(__name__)

_PAUSE_SECONDS = 30


def expire_records(config: Config, stop: threading.Event) -> None:
    chores: dict[str, Callable[[], None]] = {
        "quarantine": Desk(config).expire,
        "history": lambda: expire_history(config),
    }
    troubles: dict[str, str] = {}
    while True:
        for name, chore in chores.items():
            try:
                chore()
                troubles.pop(name, None)
            except (MailguardError, OSError) as error:
                if troubles.get(name) != str(error):
                    log.error("old mail cannot be taken out of the %s: %s", name, error)
                troubles[name] = str(error)
        if stop.wait(_PAUSE_SECONDS):
            return

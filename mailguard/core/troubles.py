"""Faults that last: how they are logged without a flood, and how other processes hear of them."""

import contextlib
import logging
import os
import threading
from collections.abc import Callable, Mapping
from pathlib import Path

from mailguard.core.errors import MailguardError
from mailguard.core.statedir import sync_dir, touch_private

log = logging.getLogger(__name__)

UNFINISHED_RESTORE, HISTORY_UPKEEP, QUARANTINE_UPKEEP = "restore", "history", "quarantine"
AUDIT_UPKEEP = "audit"
_MEANINGS = {
    AUDIT_UPKEEP: "the audit log cannot be written or expired; the log says why",
    UNFINISHED_RESTORE: "a restore has not finished; run `mailguard restore` again",
    HISTORY_UPKEEP: "the history cannot be expired or repaired; the log says why",
    QUARANTINE_UPKEEP: "held mail cannot be expired; the log says why",
}


class Outage:
    """Logs a failure once, and again only if its cause changes. `complaint` has a %s for the cause."""

    def __init__(self, complaint: str, recovery: str = "") -> None:
        self._complaint, self._recovery, self.cause = complaint, recovery, ""

    def note(self, error: Exception | str) -> None:
        cause = str(error) if isinstance(error, str | MailguardError | OSError) else repr(error)
        if cause != self.cause:
            log.error(self._complaint, cause)
        self.cause = cause

    def clear(self) -> None:
        if self.cause and self._recovery:
            log.info(self._recovery)
        self.cause = ""


def repeat(
    tasks: Mapping[str, Callable[[], object]], stop: threading.Event, pause: float, retry_pause: float = 0
) -> None:
    """Run the tasks in turn until `stop` is set. A task's key is the complaint for its `Outage`."""
    outages = {Outage(complaint): task for complaint, task in tasks.items()}
    while True:
        for outage, task in outages.items():
            try:
                task()
                outage.clear()
            except (MailguardError, OSError) as error:
                outage.note(error)
        if stop.wait(max(pause, retry_pause) if any(outage.cause for outage in outages) else pause):
            return


class Trouble:
    """A fault that one process meets and another reports. It is an empty file, which a full disk takes."""

    def __init__(self, state_dir: Path, name: str) -> None:
        self._path = state_dir / f"trouble-{name}"

    @property
    def stands(self) -> bool:
        return os.path.exists(self._path)

    def note(self) -> None:
        sync_dir(touch_private(self._path).parent)

    def clear(self) -> None:
        with contextlib.suppress(FileNotFoundError):
            self._path.unlink()


def troubles(state_dir: Path) -> list[str]:
    return [meaning for name, meaning in _MEANINGS.items() if Trouble(state_dir, name).stands]

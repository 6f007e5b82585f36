"""Faults that one process meets and another reports. Each is an empty file, which a full disk still takes."""

import contextlib
import os
from pathlib import Path

from mailguard.core.statedir import sync_dir, touch_private

UNFINISHED_RESTORE, HISTORY_UPKEEP, QUARANTINE_UPKEEP = "restore", "history", "quarantine"
_MEANINGS = {
    UNFINISHED_RESTORE: "a restore has not finished; run `mailguard restore` again",
    HISTORY_UPKEEP: "the history cannot be expired or repaired; the log says why",
    QUARANTINE_UPKEEP: "held mail cannot be expired; the log says why",
}


class Trouble:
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

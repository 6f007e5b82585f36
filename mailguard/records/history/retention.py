"""Taking entries out of the history: old ones, and those of a person who is to be forgotten."""

import contextlib
import math
from collections.abc import Callable

from mailguard.config import Config
from mailguard.core.clock import Horizon
from mailguard.records.history.database import History, open_history
from mailguard.records.history.repair import FILE_NAME, despite_damage, salvage
from mailguard.store.db.database import NoStoreError


def erase_person(config: Config, person: str) -> int:
    def erase(history: History) -> int:
        # A damaged index could hide some of their entries.
        history.database.check_integrity()
        return history.erase(lambda address: config.people.person(address) == person)

    erased = _on_sound_history(config, erase)
    _remove_damaged_copies(config, Horizon(math.inf))
    return erased or 0


def expire_history(config: Config, horizon: Horizon, thorough: bool = False) -> None:
    """`thorough` also looks for damage in the pages that expiry does not read."""

    def expire(history: History) -> None:
        if thorough:
            history.database.check_integrity()
        history.expire(horizon, config.history.max_bytes)

    _remove_damaged_copies(config, horizon)
    _on_sound_history(config, expire)


def _on_sound_history(config: Config, work: Callable[[History], int | None]) -> int | None:
    def attempt() -> int | None:
        with contextlib.suppress(NoStoreError), open_history(config) as history:
            return work(history)
        return None

    salvage(config)
    return despite_damage(config, attempt, then=lambda: salvage(config))


def _remove_damaged_copies(config: Config, horizon: Horizon) -> None:
    for path in config.state_dir.glob(f"{FILE_NAME}.damaged-*"):
        if horizon.is_past(path.lstat().st_mtime):
            path.unlink(missing_ok=True)

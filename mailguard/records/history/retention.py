"""Taking entries out of the history: old ones, and those of a person who is to be forgotten."""

import contextlib
import math
from collections.abc import Callable
from typing import TypeVar

from mailguard.config import Config
from mailguard.core.clock import Horizon
from mailguard.records.history import tenant_erasure
from mailguard.records.history.database import History, open_history
from mailguard.records.history.repair import FILE_NAME, despite_damage, salvage
from mailguard.store.db.database import NoStoreError

_Result = TypeVar("_Result")


def erase_person(config: Config, person: str) -> int:
    return (
        _erase(config, lambda history: history.erase(lambda name: config.people.person(name) == person)) or 0
    )


def erase_tenant(config: Config, tenant: str) -> tenant_erasure.Erased:
    erased = _erase(config, lambda history: tenant_erasure.erase_tenant(history, tenant))
    return erased or tenant_erasure.Erased()


def _erase(config: Config, work: Callable[[History], _Result]) -> _Result | None:
    def erase(history: History) -> _Result:
        # A damaged index could hide some of their entries.
        history.database.check_integrity()
        return work(history)

    erased = _on_sound_history(config, erase)
    _remove_damaged_copies(config, Horizon(math.inf))
    return erased


def expire_history(config: Config, horizon: Horizon, thorough: bool = False) -> None:
    """`thorough` also looks for damage in the pages that expiry does not read."""

    def expire(history: History) -> None:
        if thorough:
            history.database.check_integrity()
        history.expire(horizon, config.history.max_bytes)

    _remove_damaged_copies(config, horizon)
    _on_sound_history(config, expire)


def _on_sound_history(config: Config, work: Callable[[History], _Result]) -> _Result | None:
    def attempt() -> _Result | None:
        with contextlib.suppress(NoStoreError), open_history(config) as history:
            return work(history)
        return None

    salvage(config)
    return despite_damage(config, attempt, then=lambda: salvage(config))


def _remove_damaged_copies(config: Config, horizon: Horizon) -> None:
    for path in config.state_dir.glob(f"{FILE_NAME}.damaged-*"):
        if horizon.is_past(path.lstat().st_mtime):
            path.unlink(missing_ok=True)

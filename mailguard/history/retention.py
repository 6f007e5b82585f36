"""Taking entries out of the history: old ones, and those of a person who is to be forgotten."""

import contextlib
import math

from mailguard.config import Config
from mailguard.db.database import NoStoreError
from mailguard.history.database import open_history
from mailguard.history.recording import FILE_NAME
from mailguard.plumbing.clock import Horizon


def erase_person(config: Config, person: str) -> int:
    _remove_damaged_copies(config, Horizon(math.inf))
    try:
        with open_history(config) as history:
            return history.erase(lambda address: config.people.person(address) == person)
    except NoStoreError:
        return 0


def expire_history(config: Config, horizon: Horizon) -> None:
    _remove_damaged_copies(config, horizon)
    with contextlib.suppress(NoStoreError), open_history(config) as history:
        history.expire(horizon, config.history.max_bytes)


def _remove_damaged_copies(config: Config, horizon: Horizon) -> None:
    for path in config.state_dir.glob(f"{FILE_NAME}.damaged-*"):
        if horizon.is_past(path.lstat().st_mtime):
            path.unlink(missing_ok=True)

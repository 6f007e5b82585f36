"""Taking entries out of the history: old ones, and those of a person who is to be forgotten."""

import contextlib
import time

from mailguard.config import Config
from mailguard.db.database import NoStoreError
from mailguard.history.database import open_history
from mailguard.history.recording import FILE_NAME


def erase_person(config: Config, person: str) -> int:
    _remove_damaged_copies(config, time.time())
    try:
        with open_history(config) as history:
            return history.erase(lambda address: config.people.person(address) == person)
    except NoStoreError:
        return 0


def expire_history(config: Config) -> None:
    too_old = time.time() - config.history.days * 86400
    _remove_damaged_copies(config, too_old)
    with contextlib.suppress(NoStoreError), open_history(config) as history:
        history.expire(too_old, config.history.max_bytes)


def _remove_damaged_copies(config: Config, before: float) -> None:
    for path in config.state_dir.glob(f"{FILE_NAME}.damaged-*"):
        if path.lstat().st_mtime < before:
            path.unlink(missing_ok=True)

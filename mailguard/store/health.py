"""The status file through which the follower tells the other processes of its host how the store is."""

import contextlib
import time
from pathlib import Path
from typing import NamedTuple

import msgspec

from mailguard.config import Config
from mailguard.core.statedir import make_private_dir, replace_durably

FILE_NAME = "store-status.json"
_REWRITE_SECONDS = 10
_HUNG_SECONDS = 60
# Long enough for a reload to start the next follower.
_HANDOVER_SECONDS = 3


class StoreHealth(NamedTuple):
    reachable: bool
    error: str
    """Empty if it is reachable. It holds no password."""
    checked_at: float
    """When the follower last reported, or 0 if it never has."""


class _Status(msgspec.Struct):
    error: str = ""
    checked_at: float = 0
    valid_until: float = 0
    version: int = 1


def store_health(config: Config) -> StoreHealth:
    """Reads one small file, and never the store."""
    status = _read(config.state_dir)
    if not status.checked_at:
        return StoreHealth(False, "the store has not been checked yet", 0.0)
    if time.time() > status.valid_until:
        silence = f"the store was last checked {time.time() - status.checked_at:.0f} s ago"
        return StoreHealth(False, f"{silence}: its follower has stopped or hangs", status.checked_at)
    return StoreHealth(not status.error, status.error, status.checked_at)


def is_followed(config: Config) -> bool:
    """Whether a daemon is doing what can be done to keep this host's snapshot fresh."""
    return time.time() <= _read(config.state_dir).valid_until


class StatusFile:
    """Writes the file when there is news, and now and then as a sign of life."""

    def __init__(self, state_dir: Path) -> None:
        self._state_dir, self._last = state_dir, _Status()

    def update(self, error: str) -> None:
        now = time.time()
        if error != self._last.error or not 0 <= now - self._last.checked_at < _REWRITE_SECONDS:
            self._write(_Status(error, now, now + _HUNG_SECONDS))

    def sign_off(self) -> None:
        if self._last.checked_at and _read(self._state_dir) == self._last:
            self._write(msgspec.structs.replace(self._last, valid_until=time.time() + _HANDOVER_SECONDS))

    def _write(self, status: _Status) -> None:
        # If the disk is full the file grows old, which is itself reported.
        with contextlib.suppress(OSError):
            with replace_durably(make_private_dir(self._state_dir) / FILE_NAME) as file:
                file.write(msgspec.json.encode(status))
            self._last = status


def _read(state_dir: Path) -> _Status:
    try:
        return msgspec.json.decode((state_dir / FILE_NAME).read_bytes(), type=_Status)
    except (OSError, msgspec.DecodeError, UnicodeError):
        return _Status()

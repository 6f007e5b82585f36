"""How the next hop, the resolver, the scanner and reloading last fared, as the daemon itself saw it.

Noting costs mail nothing. Each worker publishes its notes once a second, in a file for each part.
"""

import contextlib
import os
import time
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal, get_args

import msgspec

from mailguard.core.errors import MailguardError
from mailguard.core.safetext import printable
from mailguard.core.statedir import open_private

Part = Literal["next-hop", "resolver", "scanner", "reload"]
PARTS: tuple[Part, ...] = get_args(Part)

# With one length, a single write replaces the whole of a file, whoever else is writing or reading.
_FILE_BYTES = 4096
_noted: dict[Part, tuple[float, str]] = {}


class PartState(msgspec.Struct, frozen=True):
    fault: str
    """Empty if it worked."""
    since: datetime
    """When it began to work, or to fail."""
    last_seen: datetime


def note_part(part: Part, fault: str = "") -> None:
    _noted[part] = time.time(), fault


def publish_parts(state_dir: Path) -> None:
    while _noted:
        part, (moment, fault) = _noted.popitem()
        seen, old = datetime.fromtimestamp(moment, UTC), state_of(state_dir, part)
        since = old.since if old and bool(old.fault) == bool(fault) else seen
        packed = msgspec.json.encode(PartState(printable(fault, 400), since, seen))
        with (
            contextlib.suppress(OSError, MailguardError),
            open(open_private(_path(state_dir, part), os.O_WRONLY), "wb") as file,
        ):
            file.write(packed.ljust(_FILE_BYTES))


def state_of(state_dir: Path, part: Part) -> PartState | None:
    """None if the daemon has had no need of it since it started."""
    try:
        return msgspec.json.decode(_path(state_dir, part).read_bytes(), type=PartState)
    except (OSError, msgspec.DecodeError):
        return None


def forget_parts(state_dir: Path) -> None:
    for part in PARTS:
        with contextlib.suppress(OSError):
            _path(state_dir, part).unlink()


def _path(state_dir: Path, part: Part) -> Path:
    return state_dir / f"state-of-{part}.json"

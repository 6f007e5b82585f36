"""What the places that keep held mail have in common."""

import re
import time
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import AbstractContextManager
from typing import Protocol

from mailguard.core.clock import Horizon
from mailguard.core.errors import MailguardError
from mailguard.core.safetext import printable
from mailguard.records.history.database import NotFoundError
from mailguard.records.quarantine.envelope import HeldEnvelope

is_id = re.compile("[0-9a-f]{20}").fullmatch
_PATIENCE_SECONDS, _RETRY_SECONDS = 1.0, 0.02


class BusyError(MailguardError):
    """Somebody else is releasing the message, which may take minutes."""


class Claim(Protocol):
    """The sole right to change one held message."""

    def envelope(self) -> HeldEnvelope: ...

    def message(self) -> bytes: ...

    def save_states(self, held: HeldEnvelope) -> None:
        """The states are on disk when this returns. Only the first save can need more room."""

    def save_envelope(self, held: HeldEnvelope) -> None: ...

    def remove(self) -> None: ...


class Storage(Protocol):
    location: str

    def stamps(self) -> dict[str, Hashable]:
        """For each id, something that changes whenever its envelope does."""

    def envelopes(self, ids: Sequence[str]) -> Iterator[HeldEnvelope]:
        """An envelope that is gone or unreadable is skipped."""

    def has(self, mail_id: str) -> bool: ...

    def read(self, mail_id: str) -> tuple[HeldEnvelope, bytes]: ...

    def claim(self, mail_id: str) -> AbstractContextManager[Claim]:
        """Raises BusyError rather than wait long, and NotFoundError if it is gone when our turn comes."""

    def due(self, horizon: Horizon) -> list[str]:
        """The ids of what has been held too long."""


def save_or_remove(claim: Claim, held: HeldEnvelope) -> None:
    """Save the recipients' states, or remove the message if it is held for nobody any more."""
    if held.waiting:
        claim.save_states(held)
    else:
        claim.remove()


def wait_for_turn(try_to_lock: Callable[[], bool], mail_id: str) -> None:
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while not try_to_lock():
        if time.monotonic() > deadline:
            raise BusyError(f"{mail_id} is being released already")
        time.sleep(_RETRY_SECONDS)


def not_held(mail_id: str) -> NotFoundError:
    return NotFoundError(f"no message with the id {printable(mail_id, 40)} is in the quarantine")

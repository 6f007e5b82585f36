"""Who already has a message that its client was told to send again, so that they get no second copy."""

import hashlib
import logging
import os
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path

from mailguard.core.envelope import Envelope
from mailguard.core.statedir import make_private_dir, remove_leftovers, touch_private
from mailguard.delivery.passes import FOLDER, RETRY_SECONDS
from mailguard.message.fingerprint import fingerprints

log = logging.getLogger(__name__)


class Receipts:
    """Empty files: one for the sender, which spares other mail the fingerprint, and one a recipient."""

    def __init__(self, state_dir: Path, envelope: Envelope, raw: bytes) -> None:
        self._envelope, self._raw = envelope, raw
        self._stem = f"{state_dir}/{FOLDER}/.delivered-{_hashed(envelope.sender or '')}"

    @property
    def may_exist(self) -> bool:
        return os.path.exists(self._stem)

    def places(self) -> list[int]:
        """The positions, among the envelope's recipients, of those who have the message."""
        everyone = range(len(self._envelope.recipients)) if self.may_exist else ()
        return [place for place in everyone if self._path(place).exists()]

    def save(self, places: Iterable[int]) -> None:
        try:
            make_private_dir(Path(self._stem).parent)
            for path in (Path(self._stem), *map(self._path, places)):
                os.utime(touch_private(path))
        except OSError as error:
            log.warning("id=%s may reach some of its recipients twice: %s", self._envelope.id, error)

    def discard(self, places: Iterable[int]) -> None:
        """Once the client has its last answer, the same bytes would be a new message."""
        try:
            for place in places:
                self._path(place).unlink(missing_ok=True)
        except OSError as error:
            log.warning("id=%s leaves a receipt behind: %s", self._envelope.id, error)

    @cached_property
    def _fingerprint(self) -> str:
        return next(fingerprints(self._raw)).hex()

    def _path(self, place: int) -> Path:
        return Path(f"{self._stem}-{_hashed(self._fingerprint + self._envelope.recipients[place])}")


def expire_receipts(state_dir: Path) -> None:
    remove_leftovers(state_dir / FOLDER, ".delivered-*", RETRY_SECONDS)


def _hashed(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()

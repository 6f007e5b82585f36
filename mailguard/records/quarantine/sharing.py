"""Moves held mail from this host's folder to the shared database. Holding never waits for that."""

import contextlib
import time
from pathlib import Path

from mailguard.config import Config
from mailguard.core.errors import MailguardError
from mailguard.core.statedir import replace_durably
from mailguard.records.quarantine.shared import open_shared
from mailguard.records.quarantine.spool import Spool
from mailguard.store.db.database import NoStoreError, StoreError, UnreachableError

_COUNT_FILE, _LEAVING_FILE = "held-elsewhere", "held-copied-back"
_RETRY_SECONDS = 60


class Sharer:
    def __init__(self, config: Config) -> None:
        self._config, self._spool = config, Spool(config.state_dir)
        self._failed_at: dict[str, float] = {}
        self._copied_back = _noted(config.state_dir / _LEAVING_FILE)

    def share(self) -> None:
        """A message that cannot be moved stays where it is, and does not hold up the rest."""
        # Mail that `store copy` put back in the folder must stay there, or a reload would lose sight of it.
        if _noted(self._config.state_dir / _LEAVING_FILE) != self._copied_back:
            return
        lately = time.monotonic() - _RETRY_SECONDS
        self._failed_at = {mail_id: when for mail_id, when in self._failed_at.items() if when > lately}
        if not (ids := [mail_id for mail_id in self._spool.ids() if mail_id not in self._failed_at]):
            return
        refusal = None
        with open_shared(self._config, create=True) as shared:
            for mail_id in ids:
                try:
                    with self._spool.claim(mail_id) as claim:
                        shared.put(claim.envelope(), claim.message())
                        claim.hand_over()
                except UnreachableError:
                    raise
                except (MailguardError, OSError) as error:
                    self._failed_at[mail_id] = time.monotonic()
                    refusal = error if isinstance(error, StoreError) else refusal
            note_count(self._config.state_dir, shared.count())
        if refusal:
            raise refusal


def copy_to_folder(config: Config) -> None:
    """Copy held mail back, for a site that is leaving the shared database."""
    spool = Spool(config.state_dir)
    with contextlib.suppress(NoStoreError), open_shared(config) as shared:
        with replace_durably(config.state_dir / _LEAVING_FILE) as file:
            file.write(b"%d" % time.time_ns())
        for mail_id in shared.stamps():
            spool.put(*shared.read(mail_id))


def note_count(state_dir: Path, count: int) -> None:
    if count != _noted(state_dir / _COUNT_FILE):
        with contextlib.suppress(OSError), replace_durably(state_dir / _COUNT_FILE) as file:
            file.write(b"%d" % count)


def count_at_hand(config: Config) -> int:
    """How much is held, without asking a database that may not answer. It can be half a minute old."""
    return len(Spool(config.state_dir).ids()) + (
        _noted(config.state_dir / _COUNT_FILE) if config.store.url else 0
    )


def _noted(path: Path) -> int:
    try:
        return int(path.read_bytes())
    except (OSError, ValueError):
        return 0

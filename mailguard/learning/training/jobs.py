"""Training that nobody asks for: reviewing users' lessons, and mending an older release's store."""

import contextlib
import logging
import threading

from mailguard.config import Config
from mailguard.core.errors import MailguardError
from mailguard.core.statedir import lock_patience
from mailguard.core.troubles import repeat
from mailguard.store.db.database import NoStoreError
from mailguard.store.snapshot import read_manifest, snapshot_dir

_POLL_SECONDS = 60

log = logging.getLogger(__name__)
_LOCK_SECONDS = 2


def review_lessons(config: Config, stop: threading.Event) -> None:
    def review() -> None:
        from mailguard.learning.training.trainer import open_trainer

        with contextlib.suppress(NoStoreError), open_trainer(config, create=False) as trainer:
            if not trainer.store.is_mended:
                trainer.mend()
            trainer.seek_agreement()

    if not stop.wait(_POLL_SECONDS):
        repeat({"the users' lessons could not be reviewed: %s": review}, stop, _POLL_SECONDS)


def mend_if_due(config: Config) -> None:
    """Call before scoring. The snapshot says if it is due, so a sound site's store is not even opened."""
    try:
        manifest = read_manifest(snapshot_dir(config.state_dir))
    except (MailguardError, OSError):
        return
    if manifest.is_mended or not manifest.layers:
        return
    from mailguard.learning.training.trainer import open_trainer

    try:
        with lock_patience(_LOCK_SECONDS), open_trainer(config, create=False) as trainer:
            trainer.mend()
    except (MailguardError, OSError) as error:
        log.warning("the lessons of an older release could not be refitted yet: %s", error)

"""Has a store that an older release wrote mended before any mail is scored with it."""

import logging

from mailguard.config import Config
from mailguard.core.errors import MailguardError
from mailguard.core.statedir import lock_patience
from mailguard.store.snapshot import read_manifest, snapshot_dir

_LOCK_SECONDS = 2

log = logging.getLogger(__name__)


def mend_if_due(config: Config) -> None:
    """The snapshot says whether it is due, so that a sound site's store is not even opened."""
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

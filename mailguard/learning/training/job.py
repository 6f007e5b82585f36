"""Has the daemon review the users' lessons that were left waiting."""

import logging
import threading

from mailguard.config import Config
from mailguard.core.errors import MailguardError
from mailguard.store.db.database import NoStoreError

_POLL_SECONDS = 60

log = logging.getLogger(__name__)


def review_lessons(config: Config, stop: threading.Event) -> None:
    """Run until `stop` is set. A failure is logged once, and retried."""
    trouble = ""
    while not stop.wait(_POLL_SECONDS):
        from mailguard.learning.training.trainer import open_trainer

        try:
            with open_trainer(config, create=False) as trainer:
                if not trainer.store.is_mended:
                    trainer.mend()
                trainer.seek_agreement()
            trouble = ""
        except NoStoreError:
            pass
        except (MailguardError, OSError) as error:
            if trouble != (trouble := str(error)):
                log.error("the users' lessons could not be reviewed: %s", trouble)

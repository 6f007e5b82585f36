"""Following the sources from within the daemon."""

import logging
import threading
from typing import TYPE_CHECKING

from mailguard.config import Config
from mailguard.core.errors import MailguardError
from mailguard.core.safetext import printable

if TYPE_CHECKING:
    from mailguard.learning.following.poll import Taught

log = logging.getLogger(__name__)


class _StoppedError(Exception):
    pass


def follow_sources(config: Config, stop: threading.Event, taught: "Taught") -> None:
    """Poll until `stop` is set, if the config asks for it. A failure is logged once, and retried."""
    if not (config.following.daemon and config.sources):
        return
    failures: list[str] = []
    while True:
        try:
            latest = _poll(config, stop, taught)
        except _StoppedError:
            return
        except (MailguardError, OSError) as error:
            latest = [printable(str(error))]
        for failure in latest:
            if failure not in failures:
                log.error("following: %s", failure)
        if failures and not latest:
            log.info("following: every source can be read again")
        failures = latest
        if stop.wait(config.following.poll_seconds):
            return


def _poll(config: Config, stop: threading.Event, taught: "Taught") -> list[str]:
    from mailguard.learning.following.poll import Poll
    from mailguard.learning.training.trainer import open_trainer

    def check_stop() -> None:
        if stop.is_set():
            raise _StoppedError

    def skipped(name: str, reason: str) -> None:
        log.debug("following: skipped %s: %s", printable(name), reason)

    with open_trainer(config) as trainer:
        poll = Poll(trainer, skipped, check_stop, taught)
        poll.learn_paths()
        poll.learn_accounts(poll.find_accounts())
        if poll.result.changes:
            new, corrected = poll.result.outcome.new, poll.result.outcome.corrected
            log.info("following: learned %d new, corrected %d, in %s", new, corrected, trainer.store.location)
        return poll.result.failures

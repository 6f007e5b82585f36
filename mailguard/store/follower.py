"""Keeps this host's snapshot up to date with the store."""

import logging
import threading

from mailguard.config import Config
from mailguard.errors import MailguardError
from mailguard.store.database import NoStoreError, StoreError
from mailguard.store.health import Reporter, StoreHealth, store_health
from mailguard.store.publish import publish
from mailguard.store.snapshot import MANIFEST, snapshot_dir
from mailguard.store.store import open_store

__all__ = ["StoreHealth", "catch_up", "follow_store", "store_health"]

_POLL_SECONDS = 1.0

log = logging.getLogger(__name__)


def catch_up(config: Config) -> None:
    """Before a command scores mail. If the store is out of reach, the last snapshot will do."""
    try:
        _publish(config)
    except (StoreError, OSError) as error:
        if not _has_snapshot(config):
            raise
        log.warning("%s; scoring with the last snapshot", error)


def follow_store(config: Config, stop: threading.Event) -> None:
    """Run until `stop` is set. Trouble with the store is logged and retried, never raised."""
    trouble, reporter = "", Reporter(config.state_dir)
    while True:
        try:
            _publish(config)
            if trouble:
                log.info("the store can be read again")
            trouble = ""
        except (MailguardError, OSError) as error:
            if str(error) != trouble:
                log.error("%s; scoring with the last snapshot", error)
            trouble = str(error)
        reporter.report(trouble)
        if stop.wait(_POLL_SECONDS):
            reporter.sign_off()
            return


def _publish(config: Config) -> None:
    try:
        with open_store(config) as store:
            publish(store, config.state_dir)
    except NoStoreError as error:
        if _has_snapshot(config):
            raise StoreError(f"{error}, or the store was deleted") from None


def _has_snapshot(config: Config) -> bool:
    return (snapshot_dir(config.state_dir) / MANIFEST).exists()

"""Keeps this host's snapshot up to date with the store."""

import contextlib
import logging
import threading
import time
from collections.abc import Iterator

from mailguard.config import Config
from mailguard.core.errors import MailguardError
from mailguard.core.statedir import lock_patience
from mailguard.core.troubles import Outage
from mailguard.store.db.database import NoStoreError, StoreError, bring_up_to_date
from mailguard.store.db.opening import open_postgres
from mailguard.store.health import StatusFile, StoreHealth, is_followed, store_health
from mailguard.store.publish import publish
from mailguard.store.schema import MIGRATIONS
from mailguard.store.snapshot import MANIFEST, snapshot_dir
from mailguard.store.store import Store, open_store

__all__ = ["StoreHealth", "catch_up", "follow_store", "store_health"]

_POLL_SECONDS = 1.0
# A shared store announces its changes. Asking as well notices a dead connection.
_SHARED_POLL_SECONDS = 3.0
# A burst of lessons is published in a few steps, not one by one.
_PAUSE_SECONDS = 0.2
_CHECKSUM_SECONDS = 300
_LOCK_SECONDS, _FIRST_SNAPSHOT_SECONDS = 2, 30

log = logging.getLogger(__name__)


def catch_up(config: Config) -> None:
    """Call before a command scores mail. If the store is out of reach, the last snapshot will do."""
    if config.store.url and is_followed(config):
        if trouble := store_health(config).error:
            log.warning("%s; scoring with the last snapshot", trouble)
        return
    patience = _LOCK_SECONDS if _has_snapshot(config) else _FIRST_SNAPSHOT_SECONDS
    try:
        with lock_patience(patience), _absent_only_if_new(config), open_store(config) as store:
            publish(store, config.state_dir)
    except (StoreError, OSError) as error:
        if not _has_snapshot(config):
            raise
        log.warning("%s; scoring with the last snapshot", error)


def follow_store(config: Config, stop: threading.Event) -> None:
    """Run until `stop` is set. Trouble with the store is logged and retried, never raised."""
    outage = Outage("%s; scoring with the last snapshot", "the store can be read again")
    status, checksums_due = StatusFile(config.state_dir), 0.0

    def note_success() -> None:
        outage.clear()
        status.update("")

    while True:
        try:
            with lock_patience(_FIRST_SNAPSHOT_SECONDS), _absent_only_if_new(config):
                for store in _when_due(config, stop):
                    publish(store, config.state_dir, thorough := time.monotonic() >= checksums_due)
                    if thorough:
                        checksums_due = time.monotonic() + _CHECKSUM_SECONDS
                    note_success()
            note_success()
        except (MailguardError, OSError) as error:
            outage.note(error)
            status.update(outage.cause)
        if stop.wait(_POLL_SECONDS):
            status.sign_off()
            return


def _when_due(config: Config, stop: threading.Event) -> Iterator[Store]:
    """The store, each time that it may have changed. A file is given once, since it may be swapped."""
    if not config.store.url:
        with open_store(config) as store:
            yield store
        return
    with contextlib.closing(open_postgres(config, "store", create=False)) as database:
        database.listen()
        while True:
            # Another host may have moved on to a newer format.
            bring_up_to_date(database, MIGRATIONS, create=False)
            yield Store(database)
            due = time.monotonic() + _SHARED_POLL_SECONDS
            if stop.wait(_PAUSE_SECONDS):
                return
            while not (database.heard_of_change(_PAUSE_SECONDS) or time.monotonic() > due):
                if stop.is_set():
                    return


@contextlib.contextmanager
def _absent_only_if_new(config: Config) -> Iterator[None]:
    try:
        yield
    except NoStoreError as error:
        if _has_snapshot(config):
            raise StoreError(f"{error}, or the store was deleted") from None


def _has_snapshot(config: Config) -> bool:
    return (snapshot_dir(config.state_dir) / MANIFEST).exists()

"""The process that runs a daemon's periodic jobs."""

import contextlib
import functools
import logging
import os
import signal
import threading
from collections.abc import Callable
from multiprocessing.connection import Connection

from mailguard.config import Config
from mailguard.console.quarantine_digest import send_quarantine_digests
from mailguard.console.reporting.weekly import send_reports
from mailguard.filter.throttle_upkeep import maintain_throttle
from mailguard.learning.following.job import follow_sources
from mailguard.learning.training.jobs import review_lessons
from mailguard.records.audit.lessons import record_lessons
from mailguard.records.dmarc.sending import send_dmarc_reports
from mailguard.records.history.regulars import follow_regulars
from mailguard.records.quarantine.sender_notices import tell_senders
from mailguard.server.daemon.child import end_within
from mailguard.server.daemon.expiry import expire_mail, share_held_mail
from mailguard.server.daemon.recalling import recall_campaigns
from mailguard.store.dkim_keys.watch import watch_keys
from mailguard.store.follower import follow_store

log = logging.getLogger(__name__)


def follow_folders(config: Config, stop: threading.Event) -> None:
    follow_sources(config, stop, functools.partial(record_lessons, config, "folder"))


Job = Callable[[Config, threading.Event], None]
JOBS: tuple[Job, ...] = (
    follow_store,
    follow_folders,
    follow_regulars,
    review_lessons,
    watch_keys,
    expire_mail,
    share_held_mail,
    tell_senders,
    maintain_throttle,
    send_quarantine_digests,
    send_reports,
    send_dmarc_reports,
    recall_campaigns,
)
"""Each runs in a thread of its own until the event is set."""


def run_housekeeper(config: Config, control: Connection) -> None:
    """Runs until `control` closes or a job fails. The supervisor then starts another if one is wanted."""
    # Mail comes first.
    os.nice(5)
    stop = threading.Event()
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    threading.Thread(target=_stop_on_close, args=(config, control, stop), daemon=True).start()
    threads = [threading.Thread(target=_run_job, args=(job, config, stop)) for job in JOBS]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()


def _stop_on_close(config: Config, control: Connection, stop: threading.Event) -> None:
    with contextlib.suppress(EOFError, OSError):
        control.recv_bytes()
    end_within(config.limits.drain_seconds)
    stop.set()


def _run_job(job: Job, config: Config, stop: threading.Event) -> None:
    try:
        job(config, stop)
    except Exception:
        log.exception("%s failed", job.__name__)
        stop.set()

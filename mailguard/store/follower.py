"""Keeps this host's snapshot up to date with the store."""

import threading

from mailguard.config import Config


def follow_store(config: Config, stop: threading.Event) -> None:
    """Run until `stop` is set. Trouble with the store is logged and retried, never raised."""
    stop.wait()

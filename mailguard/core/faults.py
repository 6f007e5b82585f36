"""Keeps a fault in one message from costing the others."""

import contextlib
import logging
import os
import traceback
from collections.abc import Callable, Iterator
from typing import TypeVar

from mailguard.core.errors import MailguardError
from mailguard.core.safetext import printable

Item = TypeVar("Item")
Result = TypeVar("Result")

log = logging.getLogger(__name__)

_NAMED_FRAMES = 3


def cause_of(error: Exception) -> str:
    """The error on one line, as it may quote mail. For a bug, the text adds where it was raised."""
    if isinstance(error, MailguardError | OSError):
        return printable(str(error))
    frames = reversed(list(traceback.walk_tb(error.__traceback__))[-_NAMED_FRAMES:])
    places = [f"{os.path.basename(frame.f_code.co_filename)}:{line}" for frame, line in frames]
    return f"{printable(repr(error), 200)} at {' < '.join(places)}"


def log_skipped(name: str, error: Exception) -> None:
    log.warning("skipped %s: it could not be read: %s", printable(name), cause_of(error))


@contextlib.contextmanager
def skipping_on_fault(name: str) -> Iterator[None]:
    """Goes around work on one message. Keep the store outside it, or an outage would pass for bad mail."""
    try:
        yield
    except Exception as error:
        log_skipped(name, error)


def together_or_alone(
    work: Callable[[list[Item]], list[Result]], items: list[Item], failed: Callable[[Item, Exception], object]
) -> list[Result | None]:
    """A result for each item. If the batch fails, each is tried alone, and one that fails then gets None."""
    try:
        return [*work(items)]
    except Exception as error:
        if len(items) == 1:
            failed(items[0], error)
            return [None]
    return [together_or_alone(work, [item], failed)[0] for item in items]

"""Which checks keep failing, for health and `doctor`.

A check has a file from its first failure until it next works. The file's length is the number of failures
in a row, so all workers share the count, and a full disk still takes it.
"""

import contextlib
import math
import os
import time
from collections.abc import Iterable
from pathlib import Path

from mailguard.core.errors import MailguardError
from mailguard.core.statedir import make_private_dir, open_private
from mailguard.filter.checks.check import ATTACHMENTS, PARSING, Mail

FAILURES_IN_A_ROW = 3
_FOLDER = "failing-checks"
_OF_THE_MESSAGE = (PARSING, ATTACHMENTS)


def failed_checks(mail: Mail) -> set[str]:
    """The checks that failed by a fault of ours: not the message's, a sender's DNS's or a DNS list's."""
    return {
        name
        for name, results in mail.results.items()
        for result in results
        if result.outcome == "error"
        and not (result.domain or result.effect == "stop" or name in _OF_THE_MESSAGE)
    }


def note_failures(state_dir: Path, mail: Mail, not_run: Iterable[str]) -> None:
    """Call this once the message is judged."""
    # One that could not start has recovered once it can, even if no message needs it.
    failed = {f"{name}.start" if name in mail.never_ran else name for name in failed_checks(mail)}
    folder = f"{state_dir}/{_FOLDER}"
    if not (failed or os.access(folder, os.F_OK)):
        return
    with contextlib.suppress(MailguardError, OSError):
        for name in failed:
            descriptor = open_private(make_private_dir(Path(folder)) / name)
            try:
                os.ftruncate(descriptor, min(os.fstat(descriptor).st_size + 1, FAILURES_IN_A_ROW))
                os.utime(descriptor)
            finally:
                os.close(descriptor)
        if standing := os.listdir(folder):
            for name in set(standing).difference(failed, not_run):
                os.unlink(f"{folder}/{name}")


def failing_checks(state_dir: Path, within_seconds: float = math.inf) -> list[str]:
    """The checks that failed on each of their last few messages, most recently `within_seconds` ago."""
    names = []
    with contextlib.suppress(OSError):
        for file in sorted((state_dir / _FOLDER).iterdir()):
            with contextlib.suppress(FileNotFoundError):
                status = file.stat()
                if status.st_size >= FAILURES_IN_A_ROW and time.time() - status.st_mtime < within_seconds:
                    names.append(file.stem)
    return names

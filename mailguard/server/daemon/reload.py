"""Refuses a reload whose settings are valid, but would stop the filtering or send mail astray."""

import contextlib
import os
from collections.abc import Callable
from multiprocessing.connection import Connection
from pathlib import Path

from mailguard.config import Config
from mailguard.core.errors import MailguardError
from mailguard.server.daemon.child import Child
from mailguard.store.db.database import NoStoreError, StoreError
from mailguard.store.lessons import AGREED, SENT, SITE, USER_PREFIX
from mailguard.store.senders import SENDERS
from mailguard.store.snapshot import read_manifest, snapshot_dir
from mailguard.store.store import open_store, store_location

LessonCounts = dict[str, tuple[int, int]]
"""Spam and ham, by layer."""

# Well within the 30 seconds of the systemd unit's watchdog.
_STORE_SECONDS = 10
_IF_INTENDED = "if that is intended, restart the daemon"


def check_reload(old: Config, new: Config, close_inherited: Callable[[], None]) -> None:
    """Raises MailguardError. Creates nothing, so a mistyped path is refused the second time too."""
    if new.state_dir != old.state_dir:
        _check_folder("state_dir", new.state_dir)
    if old.server.maildir and new.server.maildir and new.server.maildir != old.server.maildir:
        _check_folder("server.maildir", new.server.maildir)

    lessons = _snapshot_lessons(old.state_dir)
    level = _training_level(lessons, old)
    if _training_level(lessons, new) < level:
        raise _untrained(f"filter.min_lessons: {new.filter.min_lessons} is more than has been learned")
    if new.state_dir != old.state_dir and _training_level(_snapshot_lessons(new.state_dir), new) < level:
        raise _untrained(f"state_dir: too little is learned in {new.state_dir}")
    # An unchanged store is not tried: its being down must not hold up other changes.
    is_other_store = _store_access(new) != _store_access(old)
    if is_other_store and _training_level(_store_lessons(new, close_inherited), new) < level:
        raise _untrained(f"too little is learned in the store {store_location(new)}")


def _check_folder(key: str, path: Path) -> None:
    if not path.is_dir():
        raise MailguardError(f"{key}: there is no folder {path}; {_IF_INTENDED}")
    if not os.access(path, os.R_OK | os.W_OK | os.X_OK):
        raise MailguardError(f"{key}: the daemon may not write to {path}")


def _untrained(cause: str) -> MailguardError:
    return MailguardError(f"{cause}, so mail would pass as untrained; {_IF_INTENDED}")


def _training_level(lessons: LessonCounts, config: Config) -> tuple[bool, bool, bool]:
    """Whether everyone's mail is judged, whether anyone's is, and whether anything is learned at all."""
    agreed = lessons.get(AGREED, (0, 0)) if config.store.agreement else (0, 0)
    site_spam, site_ham = map(sum, zip(lessons.get(SITE, (0, 0)), agreed, strict=True))
    personal = (
        min(site_spam + spam, site_ham + ham)
        for name, (spam, ham) in lessons.items()
        if name.startswith(USER_PREFIX)
    )
    everyone = min(site_spam, site_ham) >= config.filter.min_lessons
    anyone = everyone or max(personal, default=0) >= config.filter.min_lessons
    # The records of sent mail and of senders are not training.
    taught = (counts for name, counts in lessons.items() if name not in (SENT, SENDERS))
    return everyone, anyone, any(map(any, taught))


def _store_access(config: Config) -> object:
    store = config.store
    return (store.url, store.password_file, store.password_credential) if store.url else config.state_dir


def _snapshot_lessons(state_dir: Path) -> LessonCounts:
    with contextlib.suppress(StoreError, OSError):
        layers = read_manifest(snapshot_dir(state_dir)).layers
        return {name: (layer.spam, layer.ham) for name, layer in layers.items()}
    return {}


def _store_lessons(config: Config, close_inherited: Callable[[], None]) -> LessonCounts:
    """Read by a child process, so that a database that hangs cannot hang the supervisor."""
    reader = Child("the store check", lambda control: _send_store_lessons(config, control))
    reader.start(close_inherited)
    answer: LessonCounts | str = f"{store_location(config)}: no answer within {_STORE_SECONDS} seconds"
    with contextlib.suppress(EOFError):
        if reader.control and reader.control.poll(_STORE_SECONDS):
            answer = reader.control.recv()
    reader.kill()
    if isinstance(answer, str):
        raise MailguardError(answer)
    return answer


def _send_store_lessons(config: Config, control: Connection) -> None:
    answer: LessonCounts | str
    try:
        with open_store(config) as store:
            answer = {name: (layer.spam, layer.ham) for name, layer in store.words.layers().items()}
    except NoStoreError:
        answer = {}
    except (MailguardError, OSError) as error:
        answer = str(error)
    control.send(answer)

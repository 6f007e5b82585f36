"""The state directory, the store and what it has learned."""

import importlib.util
import os
import shlex
import shutil
from collections.abc import Iterator
from pathlib import Path

from mailguard.cli.doctor.finding import Finding
from mailguard.config import Config
from mailguard.core.errors import MailguardError
from mailguard.store.db.database import NoStoreError, PoolFullError, StoreError, UnreachableError
from mailguard.store.db.opening import shares_sessions
from mailguard.store.lessons import SITE
from mailguard.store.personal import site_lessons
from mailguard.store.snapshot import has_words, snapshot_dir
from mailguard.store.store import FILE_NAME, open_store, store_location

# With less, SQLite may be unable even to open a file.
_LEAST_FREE_BYTES = 128 * 1024
_COPY = "bring this host's earlier lessons along with `mailguard store copy --to postgresql`"


def check_permissions(config: Config) -> Iterator[Finding]:
    folder = config.state_dir
    quoted = shlex.quote(str(folder))
    if obstacle := obstacle_to_writing(folder):
        yield Finding("permissions", *obstacle)
        return
    if not folder.exists():
        yield Finding("permissions", f"{folder} can be created")
        return
    status, problems = folder.stat(), []
    if status.st_mode & 0o007:
        fact = f"other users can enter {folder}, which holds words from private mail"
        problems.append(Finding("permissions", fact, f"chmod o= {quoted}"))
    if status.st_uid and (stray := _someone_elses(folder, status.st_uid)):
        fact = f"{stray} does not belong to the owner of {folder}"
        problems.append(Finding("permissions", fact, f"chown -R --reference={quoted} {quoted}"))
    yield from problems or [Finding("permissions", f"{folder} is private and writable")]


def obstacle_to_writing(folder: Path, setting: str = "state_dir") -> tuple[str, str] | None:
    """What stops this user from writing in the folder or from creating it, and the remedy."""
    nearest = next(path for path in (folder, *folder.absolute().parents) if os.path.exists(path))
    if not nearest.is_dir():
        return f"{nearest} is not a folder", f"change {setting}"
    if not os.access(nearest, os.W_OK | os.X_OK):
        remedy = f"run this as the daemon's user, give that user the folder, or change {setting}"
        return f"this user cannot write in {nearest}", remedy
    disk = shutil.disk_usage(nearest)
    # A file system without a limit gives its size as zero.
    if disk.total and disk.free < _LEAST_FREE_BYTES:
        return f"the disk that holds {nearest} is full", "make room on it, and run this again"
    return None


def _someone_elses(folder: Path, owner: int) -> Path | None:
    for path in folder.rglob("*"):
        try:
            if path.lstat().st_uid != owner and path.name != "lost+found":
                return path
        except FileNotFoundError:
            continue
    return None


def check_store(config: Config) -> Iterator[Finding]:
    spam = ham = 0
    try:
        with open_store(config) as store, store.database.reading():
            site = store.words.layer(SITE)
            spam, ham = site_lessons(store.words.layers(), config.store.agreement)
            lessons = len(store.lessons.ids(SITE, "spam")), len(store.lessons.ids(SITE, "ham"))
            store.words.everything(SITE)
        if lessons != (site.spam, site.ham):
            raise MailguardError(f"{store.location}: its counts do not match its lessons")
        yield Finding("store", f"{store.location} can be read")
    except NoStoreError:
        if has_words(config.state_dir):
            yield _missing_store(config)
            return
        yield Finding("store", "there is none yet; the first lesson creates it")
    except UnreachableError as error:
        has_driver = importlib.util.find_spec("psycopg")
        remedy = "check the database server, store.url and the password" if has_driver else "install it"
        yield Finding("store", str(error), remedy)
        return
    except (MailguardError, OSError) as error:
        remedy = "make it readable; if it is damaged, run `mailguard restore --replace BACKUP`"
        yield Finding("store", str(error), remedy)
        return
    least, fact = config.filter.min_lessons, f"{spam} spam and {ham} ham are learned"
    if min(spam, ham) >= least:
        yield Finding("training", fact)
    else:
        wanted = f"{max(least - spam, 0)} more spam and {max(least - ham, 0)} more ham"
        unless = " unless the starter knows it for spam" if config.filter.has_starter else ""
        fact += f", so mail passes as untrained{unless}"
        if not spam + ham and _was_left_behind(config):
            yield Finding("training", fact, _COPY)
        else:
            yield Finding("training", f"{fact}. Teach {wanted} with `mailguard train --spam PATH --ham PATH`")


def _missing_store(config: Config) -> Finding:
    fact = f"{store_location(config)} is missing or empty, so mail is scored with the last snapshot"
    restore = f"run `mailguard restore BACKUP`, or delete {snapshot_dir(config.state_dir)} and train afresh"
    return Finding("store", fact, _COPY if _was_left_behind(config) else restore)


def _was_left_behind(config: Config) -> bool:
    return bool(config.store.url) and os.path.exists(config.state_dir / FILE_NAME)


def pooler_problem(config: Config) -> Finding | None:
    try:
        if config.store.url and shares_sessions(config):
            fact = "a pooler shares its sessions among clients, so statements can reach the wrong schema"
            return Finding("store", fact, "set PgBouncer's pool_mode to session for this database")
    except PoolFullError as error:
        return Finding(
            "store", str(error), "raise the pool's size, and check that the pooler reaches its server"
        )
    except StoreError:
        # The store's own check gives the cause.
        pass
    return None

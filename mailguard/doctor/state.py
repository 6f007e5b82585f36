"""The state directory, the store and what it has learned."""

import os
import shlex
from collections.abc import Iterator
from pathlib import Path

from mailguard.config import Config
from mailguard.doctor.finding import Finding
from mailguard.errors import MailguardError
from mailguard.store.database import NoStoreError, UnreachableError
from mailguard.store.lessons import SITE
from mailguard.store.store import FILE_NAME, open_store


def check_permissions(config: Config) -> Iterator[Finding]:
    folder = config.state_dir
    quoted = shlex.quote(str(folder))
    if obstacle := why_unwritable(folder):
        remedy = "run this as the daemon's user, give that user the folder, or set state_dir"
        yield Finding("permissions", obstacle, remedy)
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


def why_unwritable(folder: Path) -> str:
    """What stops this user from writing in the folder, or from creating it."""
    nearest = next(path for path in (folder, *folder.absolute().parents) if os.path.exists(path))
    if not nearest.is_dir():
        return f"{nearest} is not a folder"
    if not os.access(nearest, os.W_OK | os.X_OK):
        return f"this user cannot write in {nearest}"
    return "" if os.statvfs(nearest).f_bavail else f"the disk that holds {nearest} is full"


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
            spam, ham = site.spam, site.ham
            lessons = len(store.lessons.ids(SITE, "spam")), len(store.lessons.ids(SITE, "ham"))
            store.words.everything(SITE)
        if lessons != (spam, ham):
            raise MailguardError(f"{store.location}: its counts do not match its lessons")
        yield Finding("store", f"{store.location} can be read")
    except NoStoreError:
        yield Finding("store", "there is none yet; the first lesson creates it")
    except UnreachableError as error:
        yield Finding("store", str(error), "check the database server, store.url and the password")
        return
    except (MailguardError, OSError) as error:
        remedy = "make it readable; if it is damaged, restore a backup, or move it away and train again"
        yield Finding("store", str(error), remedy)
        return
    least, fact = config.filter.min_lessons, f"{spam} spam and {ham} ham are learned"
    if min(spam, ham) >= least:
        yield Finding("training", fact)
    else:
        wanted = f"{max(least - spam, 0)} more spam and {max(least - ham, 0)} more ham"
        remedy = f"teach {wanted} with `mailguard train --spam PATH --ham PATH`"
        if config.store.url and not spam + ham and os.path.exists(config.state_dir / FILE_NAME):
            remedy = "bring this host's earlier lessons along with `mailguard store copy --to postgresql`"
        yield Finding("training", f"{fact}, so mail passes as untrained", remedy)

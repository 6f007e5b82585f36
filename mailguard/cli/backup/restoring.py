"""Restores a backup. It replaces the store, and adds to everything else."""

import contextlib
import errno
import json
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from mailguard.cli.backup.contents import (
    BOOKMARKS,
    DATABASES,
    FILES,
    HELD,
    HISTORY,
    KEYS,
    LEDGER,
    Contents,
    Parts,
)
from mailguard.cli.backup.held_mail import restoring_held_mail
from mailguard.config import Config
from mailguard.core.errors import MailguardError
from mailguard.core.statedir import exclusive_lock, make_private_dir, replace_durably
from mailguard.core.troubles import UNFINISHED_RESTORE, Trouble
from mailguard.learning.mailboxes.bookmarks import Bookmarks
from mailguard.learning.training.backup import refuse_to_discard, replace_store, verify
from mailguard.records.audit import log as audit
from mailguard.store.db.copying import add_missing_rows, tables_of
from mailguard.store.db.database import Database, NoStoreError, StoreError, bring_up_to_date
from mailguard.store.db.opening import open_database
from mailguard.store.db.sqlite import DamagedStoreError, SqliteDatabase, set_aside
from mailguard.store.dkim_keys.table import update_keyring
from mailguard.store.publish import publish_committed
from mailguard.store.schema import MIGRATIONS
from mailguard.store.store import Store, open_store

# SQLite writes what it has cached only as it commits, and by then there must be no doubt of the room.
_CACHE_KIB, _ROOM_TO_COMMIT = 512, 4 << 20


class _Backup(NamedTuple):
    store: Store
    parts: Parts
    databases: dict[str, Database]


def restore(config: Config, path: Path, replace: bool) -> Contents:
    """Returns the lessons that the store now has, and the entries and held messages that were added."""
    state_dir = make_private_dir(config.state_dir)
    # A poll of the sources must not save bookmarks for lessons that are being discarded.
    with exclusive_lock(state_dir / "following.lock"), _opened(path, state_dir) as backup:
        while True:
            try:
                contents = _restore(config, backup, replace or Trouble(state_dir, UNFINISHED_RESTORE).stands)
                break
            except DamagedStoreError as error:
                live = [state_dir / f"{name}.sqlite" for name in ("store", *DATABASES)]
                if not (damaged := [file for file in live if str(file) == error.location]):
                    raise
                set_aside(damaged[0])
    with open_store(config) as store:
        publish_committed(store, state_dir)
    if KEYS in backup.databases:
        update_keyring(config)
    return contents


def _restore(config: Config, backup: _Backup, replace: bool) -> Contents:
    """Every database is written before any is committed."""
    contents, unfinished = Contents(), Trouble(config.state_dir, UNFINISHED_RESTORE)
    with contextlib.ExitStack() as opened, contextlib.ExitStack() as changes:
        store = opened.enter_context(open_store(config, create=True))
        refuse_to_discard(store, replace)
        is_same_site = bool(store.site) and store.site == backup.store.site and not unfinished.stands

        def add(name: str) -> Database:
            live = opened.enter_context(contextlib.closing(open_database(config, name, create=True)))
            # A site that goes back to its own backup must not have old suspensions and links again.
            is_wanted = name in (HISTORY, KEYS, audit.NAME) or not (is_same_site and live.schema_version())
            bring_up_to_date(live, DATABASES[name], create=True)
            changes.enter_context(_with_small_commit(live).writing())
            if is_wanted and name in backup.databases:
                added = add_missing_rows(backup.databases[name], live, tables_of(DATABASES[name]))
                contents.entries += added.get("verdicts", 0)
            return live

        # The learner takes the ledger's lock before the store's. Mail waits for the rest, so they come last.
        if LEDGER in backup.databases:
            add(LEDGER)
        _with_small_commit(store.database)
        changes.enter_context(store.changing())
        refuse_to_discard(store, replace)
        contents.lessons = replace_store(backup.store, store)
        has_held_mail = any(name.startswith(HELD) for name in backup.parts.names())
        history = add(HISTORY) if has_held_mail or HISTORY in backup.databases else None
        contents.held = changes.enter_context(
            restoring_held_mail(config, backup.parts, history, is_same_site)
        )
        for name in sorted(backup.databases.keys() - {LEDGER, HISTORY}):
            add(name)
        disk = shutil.disk_usage(config.state_dir)
        if disk.total and disk.free < _ROOM_TO_COMMIT:
            raise OSError(errno.ENOSPC, "Too little of the disk is left", str(config.state_dir))
        unfinished.note()
        changes.close()
        _restore_files(config.state_dir, backup, store.identity, is_same_site)
        unfinished.clear()
    return contents


def _with_small_commit(database: Database) -> Database:
    if isinstance(database, SqliteDatabase):
        database.query(f"PRAGMA cache_size = -{_CACHE_KIB}")
        database.query("PRAGMA wal_autocheckpoint = 0")
    return database


def _restore_files(state_dir: Path, backup: _Backup, identity: str, is_same_site: bool) -> None:
    names = backup.parts.names()
    for name in FILES:
        if name in names and not (is_same_site and (state_dir / name).exists()):
            with replace_durably(state_dir / name) as file:
                file.write(backup.parts.read(name))
    if BOOKMARKS in names and (old := backup.store.identity):
        # The store's new identity voids other hosts' bookmarks. The backup's own match it, so they are kept.
        text = backup.parts.read(BOOKMARKS).decode().replace(old, identity)
        Bookmarks(state_dir).replace_everything(json.loads(text))


@contextlib.contextmanager
def _opened(path: Path, state_dir: Path) -> Iterator[_Backup]:
    """Checked throughout, and in today's formats. The file itself is never changed."""
    for leftover in state_dir.glob(".restore-*"):
        shutil.rmtree(leftover, ignore_errors=True)
    with (
        open(path, "rb") as original,
        tempfile.TemporaryDirectory(dir=state_dir, prefix=".restore-") as scratch,
        contextlib.ExitStack() as stack,
    ):

        def up_to_date(name: str) -> Database:
            file = Path(scratch, f"{name}.sqlite")
            database = stack.enter_context(contextlib.closing(SqliteDatabase(file, create=False)))
            bring_up_to_date(database, DATABASES.get(name, MIGRATIONS), create=False)
            return database

        try:
            database: Database | None = None
            if path.is_file():
                database = stack.enter_context(contextlib.closing(SqliteDatabase.unchanging(path.resolve())))
            if not database or database.schema_version() != len(MIGRATIONS):
                with open(Path(scratch, "store.sqlite"), "wb") as copy:
                    shutil.copyfileobj(original, copy)
                database = up_to_date("store")
            verify(store := Store(database))
            (parts := Parts(database)).verify()
            databases = {}
            for name in [part.removesuffix(".sqlite") for part in parts.names() if part.endswith(".sqlite")]:
                if name not in DATABASES:
                    raise StoreError("it was written by a newer mailguard")
                with open(Path(scratch, f"{name}.sqlite"), "wb") as copy:
                    copy.writelines(parts.pieces(f"{name}.sqlite"))
                databases[name] = up_to_date(name)
        except MailguardError as error:
            cause = "it holds no store" if isinstance(error, NoStoreError) else str(error)
            for place in (path.resolve(), Path(scratch, "store.sqlite")):
                cause = cause.removeprefix(f"{place}: ")
            raise MailguardError(f"{path}: not a usable backup: {cause}") from None
        yield _Backup(store, parts, databases)

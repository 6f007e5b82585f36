"""Writes a backup. It needs no room in the state directory, and no lock."""

import contextlib
import json
import logging
import os
import tempfile
from pathlib import Path

from mailguard.cli.backup.contents import BOOKMARKS, DATABASES, FILES, HELD, HISTORY, Contents, Parts
from mailguard.cli.backup.sources import open_source, read_own
from mailguard.config import Config
from mailguard.core.errors import MailguardError
from mailguard.core.statedir import sync_dir
from mailguard.learning.mailboxes.bookmarks import Bookmarks
from mailguard.learning.training.backup import verify
from mailguard.records.history.database import NotFoundError, count_entries
from mailguard.records.quarantine.envelope import DamagedError
from mailguard.records.quarantine.shared import open_shared
from mailguard.records.quarantine.spool import Spool
from mailguard.records.quarantine.storage import Storage
from mailguard.store.db.copying import copy_tables, tables_of
from mailguard.store.db.database import NoStoreError, StoreError, bring_up_to_date
from mailguard.store.db.sqlite import DamagedStoreError, SqliteDatabase
from mailguard.store.publish import store_is_lost
from mailguard.store.schema import MIGRATIONS
from mailguard.store.snapshot import has_words
from mailguard.store.store import FILE_NAME, Store, open_file, store_location

log = logging.getLogger(__name__)


def back_up(config: Config, path: Path) -> Contents:
    """One checked SQLite file, which appears whole or not at all."""
    if path.is_dir() or path.resolve() == (config.state_dir / FILE_NAME).resolve():
        raise MailguardError(f"{path}: expected the name of a new file for the backup")
    if not path.parent.is_dir():
        raise MailguardError(f"{path.parent}: no such folder")
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".mailguard-") as scratch:
        with open_file(draft := Path(scratch) / FILE_NAME, create=True) as copy:
            contents = _fill(copy, config, Path(scratch))
            copy.database.query("PRAGMA journal_mode = DELETE")
        os.replace(draft, path)
    sync_dir(path.parent)
    return contents


def _fill(copy: Store, config: Config, scratch: Path) -> Contents:
    """Mail flows meanwhile, so the order matters.

    Bookmarks come before the lessons, so that none is ahead of them. Held mail comes before the history,
    which then knows of any that was released in between.
    """
    contents, parts = Contents(), Parts(copy.database)
    bookmarks = Bookmarks(config.state_dir).everything()
    with copy.database.writing():
        parts.create()
        has_store = _copy_store(copy, config, scratch)
        try:
            contents.lessons = verify(copy)
        except StoreError as error:
            # The copy was found equal to the live store, so the damage is there.
            raise StoreError(str(error).replace(copy.location, store_location(config))) from None
    with copy.database.writing():
        contents.held = _add_held_mail(parts, config)
    for name in DATABASES:
        try:
            path = _copy_database(config, name, scratch, contents)
        except NoStoreError:
            continue
        except DamagedStoreError as error:
            contents.left_out.append(str(error))
            continue
        with copy.database.writing(), path.open("rb") as file:
            parts.add(path.name, file)
            path.unlink()
    if not has_store and not parts.names():
        raise NoStoreError(f"{store_location(config)}: nothing has been learned here yet")
    with copy.database.writing():
        parts.add_bytes(BOOKMARKS, json.dumps(bookmarks).encode())
        for name in FILES:
            with contextlib.suppress(FileNotFoundError):
                parts.add_bytes(name, read_own(config.state_dir / name))
    parts.verify()
    return contents


def _copy_store(copy: Store, config: Config, scratch: Path) -> bool:
    with contextlib.suppress(NoStoreError), open_source(config, "store", MIGRATIONS, scratch) as database:
        if Store(database).identity:
            copy_tables(database, copy.database, tables_of(MIGRATIONS))
            return True
    if has_words(config.state_dir):
        raise store_is_lost(store_location(config), config.state_dir)
    return False


def _copy_database(config: Config, name: str, scratch: Path, contents: Contents) -> Path:
    steps, path = DATABASES[name], scratch / f"{name}.sqlite"
    with (
        open_source(config, name, steps, scratch) as source,
        contextlib.closing(SqliteDatabase(path, create=True)) as copy,
    ):
        bring_up_to_date(copy, steps, create=True)
        with copy.writing():
            copy_tables(source, copy, tables_of(steps))
        if name == HISTORY:
            contents.entries = count_entries(copy)
        copy.query("PRAGMA journal_mode = DELETE")
    return path


def _add_held_mail(parts: Parts, config: Config) -> int:
    """The shelves are read in the order in which mail moves, so that none is missed on its way."""
    added: set[str] = set()

    def add_from(shelf: Storage) -> None:
        for mail_id in sorted(shelf.stamps().keys() - added):
            try:
                held, raw = shelf.read(mail_id)
            except NotFoundError:
                continue
            except DamagedError as error:
                log.warning("%s, so it is left out", error)
                continue
            parts.add_bytes(HELD + mail_id, held.packed() + b"\n" + raw)
            added.add(mail_id)

    add_from(Spool(config.state_dir))
    if config.store.url:
        with contextlib.suppress(NoStoreError), open_shared(config) as shared:
            add_from(shared)
    return len(added)

"""Moves a site between the SQLite files in its state directory and the database at `store.url`."""

import contextlib
from collections.abc import Iterator
from typing import NamedTuple

from msgspec.structs import replace

from mailguard.cli.backup.contents import DATABASES, HISTORY
from mailguard.config import Config
from mailguard.core.errors import MailguardError
from mailguard.learning.training.backup import copy_store
from mailguard.records.audit import log as audit
from mailguard.records.history.database import Query, open_history
from mailguard.records.history.schema import MIGRATIONS
from mailguard.records.quarantine.sharing import copy_to_folder
from mailguard.store.db.copying import add_missing_rows, copy_tables, tables_of
from mailguard.store.db.database import Database, NoStoreError
from mailguard.store.db.opening import open_migrated
from mailguard.store.publish import publish
from mailguard.store.store import open_store

_SMALL_DATABASES = [name for name in DATABASES if name not in (HISTORY, audit.NAME)]


class Copied(NamedTuple):
    source: str
    target: str
    lessons: int
    entries: int


def copy_site(config: Config, to_postgres: bool, may_discard: bool) -> Copied:
    """The source is only read. Each database is copied whole or not at all."""
    if not config.store.url:
        raise MailguardError(
            "set store.url in the config file first: it names the PostgreSQL side of the copy"
        )
    local = replace(config, store=replace(config.store, url=None))
    source, target = (local, config) if to_postgres else (config, local)
    with open_store(source) as old, open_store(target, create=True) as new:
        if not may_discard and _entries(target):
            raise MailguardError(f"{new.location} already has a history; add --replace to discard it")
        ours, theirs = _in_use(source), _in_use(target)
        if theirs and not may_discard:
            raise MailguardError(
                f"{new.location} already has records of {' and '.join(theirs)}; add --replace to discard them"
            )
        lessons = copy_store(old, new, may_discard)
        if to_postgres:
            publish(new, config.state_dir)
        else:
            copy_to_folder(config)
    for name in dict.fromkeys(ours + theirs):
        _copy_database(source, target, name)
    _merge_audit_log(source, target)
    return Copied(old.location, new.location, lessons, _copy_history(source, target))


def _merge_audit_log(source: Config, target: Config) -> None:
    """Not even --replace discards an entry."""
    with (
        contextlib.suppress(NoStoreError),
        open_migrated(source, audit.NAME, audit.MIGRATIONS, create=False) as old,
        open_migrated(target, audit.NAME, audit.MIGRATIONS, create=True) as new,
        old.reading(),
        new.writing(),
    ):
        add_missing_rows(old, new, tables_of(audit.MIGRATIONS))


def _entries(config: Config) -> int:
    with contextlib.suppress(NoStoreError), open_history(config) as history:
        return history.count(Query())
    return 0


def _copy_history(source: Config, target: Config) -> int:
    if not _entries(source) and not _entries(target):
        return 0
    with (
        open_history(source, create=True) as old,
        open_history(target, create=True) as new,
        old.database.reading(),
        new.database.writing(),
    ):
        copy_tables(old.database, new.database, tables_of(MIGRATIONS))
        return new.count(Query())


@contextlib.contextmanager
def _opened(config: Config, name: str, create: bool) -> Iterator[Database]:
    with open_migrated(config, name, DATABASES[name], create) as database:
        yield database


def _in_use(config: Config) -> list[str]:
    """The small databases that have any rows."""
    names = []
    for name in _SMALL_DATABASES:
        with contextlib.suppress(NoStoreError), _opened(config, name, create=False) as database:
            if any(database.query(f"SELECT 1 FROM {table} LIMIT 1") for table in tables_of(DATABASES[name])):
                names.append(name)
    return names


def _copy_database(source: Config, target: Config, name: str) -> None:
    with (
        _opened(source, name, create=True) as old,
        _opened(target, name, create=True) as new,
        old.reading(),
        new.writing(),
    ):
        copy_tables(old, new, tables_of(DATABASES[name]))

"""The store's tables, as the steps that build them. docs/store.md describes the format."""

from collections.abc import Callable

from mailguard.errors import MailguardError
from mailguard.store.database import Database, NoStoreError

_FIRST_TABLES = """
CREATE TABLE meta (name TEXT PRIMARY KEY, value TEXT NOT NULL);
CREATE TABLE layers (
    name TEXT PRIMARY KEY, spam BIGINT NOT NULL, ham BIGINT NOT NULL, stamp TEXT NOT NULL,
    fitted TEXT NOT NULL
);
CREATE TABLE lessons (
    id {id} PRIMARY KEY, layer TEXT NOT NULL, digest {blob} NOT NULL, label TEXT NOT NULL,
    category TEXT NOT NULL, teacher TEXT NOT NULL, presumed INTEGER NOT NULL, taught_at BIGINT NOT NULL,
    step BIGINT NOT NULL, UNIQUE (layer, digest)
);
CREATE TABLE lesson_words (id {id} PRIMARY KEY, keys {blob} NOT NULL, uses {blob} NOT NULL);
CREATE TABLE words (
    id {id} PRIMARY KEY, layer TEXT NOT NULL, stamp TEXT NOT NULL, size BIGINT NOT NULL,
    keys {blob} NOT NULL, counts {blob} NOT NULL
);
CREATE INDEX words_by_layer ON words (layer, id, stamp, size);
CREATE TABLE spellings (id {id} PRIMARY KEY, keys {blob} NOT NULL, texts {blob} NOT NULL)
"""

TABLES = {
    "layers": "name, spam, ham, stamp, fitted",
    "lessons": "id, layer, digest, label, category, teacher, presumed, taught_at, step",
    "lesson_words": "id, keys, uses",
    "words": "id, layer, stamp, size, keys, counts",
    "spellings": "id, keys, texts",
}
"""What a copy of the store is made of, with each table's key first."""


def _create_first_tables(database: Database) -> None:
    for statement in _FIRST_TABLES.format(**database.column_types).split(";"):
        database.query(statement)


MIGRATIONS: list[Callable[[Database], None]] = [_create_first_tables]
"""Item n takes a store from version n to n + 1. Released items never change."""


def bring_up_to_date(database: Database, create: bool) -> None:
    """Run the missing steps, all or none of them."""
    version = _usable_version(database)
    if version == 0 and not create:
        raise NoStoreError(f"{database.location}: nothing has been learned here yet")
    if version < len(MIGRATIONS):
        with database.writing():
            # Another process may have got here first.
            for migrate in MIGRATIONS[_usable_version(database) :]:
                migrate(database)
            database.set_schema_version(len(MIGRATIONS))


def _usable_version(database: Database) -> int:
    version = database.schema_version()
    if version > len(MIGRATIONS):
        raise MailguardError(
            f"{database.location}: this store has format version {version}, from a newer mailguard; "
            f"this one reads up to version {len(MIGRATIONS)}. It was left untouched."
        )
    return version

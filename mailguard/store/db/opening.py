"""Opens one of the site's databases, in SQLite or PostgreSQL as the config says."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from mailguard.config import Config
from mailguard.core.installation import how_to_install
from mailguard.store.db.database import Database, Migration, UnreachableError, bring_up_to_date
from mailguard.store.db.sqlite import SqliteDatabase

if TYPE_CHECKING:
    from mailguard.store.db.postgres import PostgresDatabase


def open_database(config: Config, name: str, create: bool) -> Database:
    """One of the site's databases, each with tables, a version and a write lock of its own."""
    if config.store.url:
        return open_postgres(config, name, create)
    return SqliteDatabase(config.state_dir / f"{name}.sqlite", create)


@contextlib.contextmanager
def open_migrated(config: Config, name: str, steps: Sequence[Migration], create: bool) -> Iterator[Database]:
    with contextlib.closing(open_database(config, name, create)) as database:
        bring_up_to_date(database, steps, create)
        yield database


def open_postgres(config: Config, name: str, create: bool) -> "PostgresDatabase":
    return _unopened(config, name).open(create)


def shares_sessions(config: Config) -> bool:
    """Whether a pooler is in transaction mode. It needs no schema, so an untrained site can ask too."""
    with contextlib.closing(_unopened(config, "store")) as database:
        return database.shares_sessions()


def _unopened(config: Config, name: str) -> "PostgresDatabase":
    try:
        from mailguard.store.db.postgres import PostgresDatabase
    except ImportError as error:
        cause = str(error).partition("\n")[0]
        raise UnreachableError(
            f"store.url needs the PostgreSQL driver ({cause}): {how_to_install('postgres')}"
        ) from None
    return PostgresDatabase(config.store, name)

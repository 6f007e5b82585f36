"""Takes a database from the format that it has to the current one."""

from collections.abc import Callable, Sequence

from mailguard.core.errors import MailguardError
from mailguard.store.db.database import Database, NoStoreError

Migration = Callable[[Database], None]
"""Item n of a list of these takes a database from version n to n + 1. Released items never change."""


def statements(script: str) -> Migration:
    """A step made of SQL, in which `{id}` and `{blob}` stand for the database's own column types."""

    def migrate(database: Database) -> None:
        for statement in script.format(**database.column_types).split(";"):
            database.query(statement)

    return migrate


def bring_up_to_date(database: Database, steps: Sequence[Migration], create: bool) -> None:
    """Run the missing steps, all or none of them."""
    version = _usable_version(database, steps)
    if version == 0 and not create:
        raise NoStoreError(f"{database.location}: nothing has been learned here yet")
    if version < len(steps):
        with database.writing():
            # Another process may have got here first.
            for migrate in steps[_usable_version(database, steps) :]:
                migrate(database)
            database.set_schema_version(len(steps))


def _usable_version(database: Database, steps: Sequence[Migration]) -> int:
    version = database.schema_version()
    if version > len(steps):
        raise MailguardError(
            f"{database.location}: this store has format version {version}, from a newer mailguard; "
            f"this one reads up to version {len(steps)}. It was left untouched."
        )
    return version

"""Opens a site's databases to be read, even where the state directory is full or read-only."""

import contextlib
import os
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path

from mailguard.config import Config
from mailguard.store.db.database import Database, Migration, NoStoreError, StoreError, bring_up_to_date
from mailguard.store.db.opening import open_database
from mailguard.store.db.sqlite import DamagedStoreError, SqliteDatabase

_TRIES = 3


@contextlib.contextmanager
def open_source(config: Config, name: str, steps: Sequence[Migration], scratch: Path) -> Iterator[Database]:
    """Even to read, SQLite makes a file beside the database. Where it cannot, a copy is read instead."""
    try:
        database = _up_to_date(open_database(config, name, create=False), steps)
    except StoreError as error:
        path = config.state_dir / f"{name}.sqlite"
        if config.store.url or isinstance(error, NoStoreError | DamagedStoreError) or path.is_symlink():
            raise
        copy = SqliteDatabase(_copy_at_rest(path, scratch / f"read-{path.name}"), create=False)
        copy.location = str(path)
        database = _up_to_date(copy, steps)
    with contextlib.closing(database), database.reading():
        yield database


def read_own(path: Path) -> bytes:
    """Root must not follow a link that the service has planted."""
    with open(path, "rb", opener=_without_links) as file:
        return file.read()


def _without_links(path: str, flags: int) -> int:
    return os.open(path, flags | os.O_NOFOLLOW)


def _up_to_date(database: Database, steps: Sequence[Migration]) -> Database:
    try:
        bring_up_to_date(database, steps, create=False)
    except BaseException:
        database.close()
        raise
    return database


def _copy_at_rest(path: Path, copy: Path) -> Path:
    """The database is copied with its log, which has the latest changes."""
    for _ in range(_TRIES):
        before = _stamps(path)
        Path(f"{copy}-wal").unlink(missing_ok=True)
        with contextlib.suppress(FileNotFoundError):
            for ending in before:
                with (
                    open(f"{path}{ending}", "rb", opener=_without_links) as old,
                    open(f"{copy}{ending}", "wb") as new,
                ):
                    shutil.copyfileobj(old, new)
            if _stamps(path) == before:
                return copy
    raise StoreError(f"{path}: cannot be opened, and changes too often to be copied; try again")


def _stamps(path: Path) -> dict[str, tuple[int, int]]:
    stamps = {}
    for ending in ("", "-wal"):
        with contextlib.suppress(FileNotFoundError):
            status = os.lstat(f"{path}{ending}")
            stamps[ending] = status.st_size, status.st_mtime_ns
    return stamps

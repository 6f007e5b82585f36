"""What a backup holds besides the store and the held mail. Tables are found in each database's migrations."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from mailguard.console.web import secret
from mailguard.delivery import mailings
from mailguard.learning.training.autolearn import ledger
from mailguard.records.history import schema as history
from mailguard.store.db.migration import Migration
from mailguard.store.throttle import table as throttle

HISTORY, LEDGER = "history", "autolearn"
DATABASES: dict[str, Sequence[Migration]] = {
    LEDGER: ledger.MIGRATIONS,
    HISTORY: history.MIGRATIONS,
    throttle.NAME: throttle.MIGRATIONS,
    "mailings": mailings.MIGRATIONS,
}
"""A test fails if the code opens a database that is not listed here."""
FILES = (secret.FILE_NAME, secret.SPENT_NAME)
BOOKMARKS = "bookmarks"


@dataclass
class Contents:
    lessons: int = 0
    entries: int = 0
    held: int = 0
    left_out: list[str] = field(default_factory=list)
    """The cause, for each database that is too damaged to copy."""

"""The database of keys. Private halves leave it only for the keyring's file."""

import contextlib
import hashlib
import os
import time
from collections.abc import Callable, Iterator

from mailguard.authentication.signing.key import SigningKey
from mailguard.authentication.signing.key_forms import UnusableKeyError, generate, pack, record_of, unpack
from mailguard.authentication.signing.keyring import FILE_NAME, PackedKeys, read_keyring, write_keyring
from mailguard.config import Config
from mailguard.core.statedir import exclusive_lock, make_private_dir
from mailguard.store.db.database import Database, NoStoreError, placeholders, statements
from mailguard.store.db.opening import open_migrated
from mailguard.store.dkim_keys.lifecycle import KeyEntry, by_type, in_use

NAME = "dkim"
_FIRST_TABLES = """
CREATE TABLE dkim_keys (
    domain TEXT NOT NULL, selector TEXT NOT NULL, key_type TEXT NOT NULL, record TEXT NOT NULL,
    made_at BIGINT NOT NULL, is_urgent BIGINT NOT NULL, due_at BIGINT NOT NULL, used_at BIGINT NOT NULL,
    retired_at BIGINT NOT NULL, gone_at BIGINT NOT NULL, private {blob} NOT NULL,
    PRIMARY KEY (domain, selector)
)
"""
MIGRATIONS = [statements(_FIRST_TABLES)]
_COLUMNS, _THIS_KEY = ", ".join(KeyEntry._fields), "WHERE domain = ? AND selector = ?"


class KeyTable:
    """Changes are made inside `database.writing()`."""

    def __init__(self, database: Database) -> None:
        self.database = database

    def entries(self, domain: str = "") -> list[KeyEntry]:
        """Of one domain or all, RSA first and then the oldest. Those that are gone are left out."""
        order = "ORDER BY domain, key_type DESC, made_at, used_at = 0, selector"
        rows = self.database.query(f"SELECT {_COLUMNS} FROM dkim_keys WHERE gone_at = 0 {order}")
        return [entry for entry in map(KeyEntry._make, rows) if domain in ("", entry.domain)]

    def find(self, domain: str, selector: str) -> KeyEntry | None:
        rows = self.database.query(f"SELECT {_COLUMNS} FROM dkim_keys {_THIS_KEY}", [domain, selector])
        return KeyEntry(*rows[0]) if rows else None

    def has_had(self, domain: str, selector: str) -> bool:
        return bool(self.find(domain, selector) or self.find(_erased(domain), selector))

    def erase(self, domain: str, selector: str) -> None:
        """A row stays under a hash, or another host would put the key back from its file."""
        self.database.query(f"DELETE FROM dkim_keys {_THIS_KEY}", [_erased(domain), selector])
        changes = "domain = ?, record = '', private = ?, retired_at = 1, gone_at = 1"
        self.database.query(
            f"UPDATE dkim_keys SET {changes} {_THIS_KEY}", [_erased(domain), b"", domain, selector]
        )

    def add(self, key: SigningKey, used_at: int = 0) -> KeyEntry:
        record = record_of(key.private.public_key())
        entry = KeyEntry(key.domain, key.selector, key.key_type, record, int(time.time()), used_at=used_at)
        row = [*entry, pack(key.private)]
        self.database.query(f"INSERT INTO dkim_keys ({_COLUMNS}, private) VALUES ({placeholders(row)})", row)
        return entry

    def make(self, domain: str, key_type: str) -> KeyEntry:
        """The random part keeps the selector from meeting a record that an earlier installation left."""
        selector = f"{time.strftime('%Y%m')}-{key_type}-{os.urandom(3).hex()}"
        return self.add(SigningKey(domain, f"mg{selector}", generate(key_type)))

    def update(self, entry: KeyEntry) -> None:
        columns, this = ", ".join(f"{name} = ?" for name in KeyEntry._fields), [entry.domain, entry.selector]
        self.database.query(f"UPDATE dkim_keys SET {columns} {_THIS_KEY}", [*entry, *this])
        if entry.gone_at:
            self.database.query(f"UPDATE dkim_keys SET private = ? {_THIS_KEY}", [b"", *this])

    def packed_in_use(self) -> PackedKeys:
        sql = "SELECT domain, selector, private FROM dkim_keys WHERE used_at > 0 AND retired_at = 0"
        packed: PackedKeys = {}
        with self.database.reading():
            private = {(domain, selector): bytes(key) for domain, selector, key in self.database.query(sql)}
            for key in filter(None, map(in_use, by_type(self.entries()))):
                packed.setdefault(key.domain, {})[key.selector] = private[key.domain, key.selector]
        return packed


@contextlib.contextmanager
def open_keys(config: Config, create: bool = True) -> Iterator[KeyTable]:
    """Raises NoStoreError if there are none and `create` is not set."""
    with open_migrated(config, NAME, MIGRATIONS, create) as database:
        yield KeyTable(database)


def known_keys(config: Config, domain: str = "") -> list[KeyEntry]:
    with contextlib.suppress(NoStoreError), open_keys(config, create=False) as table:
        return table.entries(domain)
    return []


def erase_keys(config: Config, is_theirs: Callable[[str], bool]) -> int:
    """Of the domains that pass the test. Returns how many keys there were."""
    with contextlib.suppress(NoStoreError), open_keys(config, create=False) as table:
        with table.database.writing():
            rows = table.database.query("SELECT domain, selector FROM dkim_keys")
            for domain, selector in (theirs := [row for row in rows if is_theirs(row[0])]):
                table.erase(domain, selector)
        table.database.reclaim_space()
        update_keyring(config)
        return len(theirs)
    return 0


def _erased(domain: str) -> str:
    return hashlib.sha256(domain.encode()).hexdigest()


def update_keyring(config: Config) -> None:
    """Brings this host's file up to date.

    A key that is only in the file goes back into the database, which was lost or exchanged for another.
    """
    with exclusive_lock(make_private_dir(config.state_dir) / "dkim-in-use.lock"):
        on_file, is_damaged = None, False
        try:
            on_file = read_keyring(config.state_dir) if (config.state_dir / FILE_NAME).exists() else None
        except UnusableKeyError:
            is_damaged = True
        with open_keys(config, create=not is_damaged) as table:
            if on_file == table.packed_in_use():
                return
            with table.database.writing():
                for domain, keys in (on_file or {}).items():
                    for selector in (selector for selector in keys if not table.has_had(domain, selector)):
                        # As in use since the file was written, so that the later of two keys prevails.
                        written_at = int((config.state_dir / FILE_NAME).stat().st_mtime) + 1
                        table.add(SigningKey(domain, selector, unpack(keys[selector])), written_at)
            write_keyring(config.state_dir, table.packed_in_use())

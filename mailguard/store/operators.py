"""The named operators, and the hashes of their tokens and sign-in links.

What is removed or revoked leaves an empty row, so that restoring a backup cannot bring it back.
"""

import contextlib
import hashlib
import re
import secrets
import time
from collections.abc import Iterator
from typing import Literal, NamedTuple

from mailguard.config import Config
from mailguard.store.db.database import Database, statements
from mailguard.store.db.opening import open_migrated

NAME = "operators"
_FIRST_TABLES = """
CREATE TABLE operators (id TEXT PRIMARY KEY, address TEXT UNIQUE, role TEXT NOT NULL, tenant TEXT NOT NULL);
CREATE TABLE credentials (
    digest TEXT PRIMARY KEY, kind TEXT NOT NULL, operator TEXT NOT NULL, name TEXT NOT NULL,
    made_by TEXT NOT NULL, made_at BIGINT NOT NULL
)
"""
MIGRATIONS = [statements(_FIRST_TABLES)]

Kind = Literal["token", "link"]
LINK_SECONDS = 15 * 60
_ID_DIGITS = 12
_CREDENTIAL = re.compile(rb"(mg(?:link|token)_)[0-9a-f]{64}")
_ACCOUNTS = "SELECT id, address, role, tenant FROM operators WHERE address IS NOT NULL"
_END = "UPDATE credentials SET operator = '', name = '', made_by = '' WHERE"


class Account(NamedTuple):
    id: str
    """Somebody who is added again gets a new one, so nothing that they were given before works."""
    address: str
    role: str
    tenant: str


class StoredToken(NamedTuple):
    id: str
    operator: str
    name: str
    made_by: str
    made_at: int


def looks_like(kind: Kind, text: str) -> bool:
    return bool(re.fullmatch(f"mg{kind}_[0-9a-f]{{64}}", text))


def links_in(data: bytes) -> list[str]:
    return [found[0].decode() for found in _CREDENTIAL.finditer(data) if found[1] == b"mglink_"]


def without_credentials(data: bytes) -> bytes:
    """Of the same length, with every link and token blanked out."""
    return _CREDENTIAL.sub(rb"\1" + b"x" * 64, data)


class Roster:
    """Changes are made inside `database.writing()`."""

    def __init__(self, database: Database) -> None:
        self.database = database

    def accounts(self) -> list[Account]:
        return [Account(*row) for row in self.database.query(f"{_ACCOUNTS} ORDER BY tenant, address")]

    def is_empty(self) -> bool:
        return not self.database.query(f"{_ACCOUNTS} LIMIT 1")

    def named(self, address: str) -> Account | None:
        return self._account("address = ?", address)

    def with_id(self, account_id: str) -> Account | None:
        return self._account("id = ?", account_id)

    def holder_of(self, kind: Kind, text: str) -> Account | None:
        made_at = _live_span() if kind == "link" else (0, 2**62)
        owner = "SELECT operator FROM credentials WHERE digest = ? AND kind = ? AND made_at BETWEEN ? AND ?"
        return self._account(f"id = ({owner})", _digest(text), kind, *made_at)

    def put(self, address: str, role: str, tenant: str) -> None:
        self.database.query(
            "INSERT INTO operators VALUES (?, ?, ?, ?) "
            "ON CONFLICT (address) DO UPDATE SET role = excluded.role",
            [secrets.token_hex(16), address, role, tenant],
        )

    def remove(self, account: Account) -> None:
        self.database.query(
            "UPDATE operators SET address = NULL, role = '', tenant = '' WHERE id = ?", [account.id]
        )
        self.database.query(f"{_END} operator = ?", [account.id])
        self.end_made_for_others(account)

    def end_made_for_others(self, account: Account) -> None:
        """Whoever makes a token or a link has seen it."""
        self.database.query(f"{_END} made_by = ? AND operator != ?", [account.address, account.id])

    def issue(self, kind: Kind, account: Account, made_by: str, name: str = "") -> str:
        """The only time that its text is known."""
        text = f"mg{kind}_{secrets.token_hex(32)}"
        self.database.query("DELETE FROM credentials WHERE kind = 'link' AND made_at < ?", [_live_span()[0]])
        row = _digest(text), kind, account.id, name, made_by, int(time.time())
        self.database.query("INSERT INTO credentials VALUES (?, ?, ?, ?, ?, ?)", row)
        return text

    def end(self, credential_id: str) -> None:
        self.database.query(f"{_END} substr(digest, 1, {_ID_DIGITS}) = ?", [credential_id])

    def tokens(self) -> list[StoredToken]:
        rows = self.database.query(
            f"SELECT substr(digest, 1, {_ID_DIGITS}), operator, name, made_by, made_at FROM credentials "
            "WHERE kind = 'token' AND operator != '' ORDER BY made_at, digest"
        )
        return [StoredToken(*row) for row in rows]

    def link_ids(self) -> list[str]:
        sql = f"SELECT substr(digest, 1, {_ID_DIGITS}) FROM credentials WHERE kind = 'link'"
        return [link_id for (link_id,) in self.database.query(sql)]

    def unused_links(self, account: Account) -> int:
        sql = "SELECT 1 FROM credentials WHERE kind = 'link' AND operator = ? AND made_at BETWEEN ? AND ?"
        return len(self.database.query(sql, [account.id, *_live_span()]))

    def _account(self, condition: str, *values: object) -> Account | None:
        rows = self.database.query(f"{_ACCOUNTS} AND {condition}", values)
        return Account(*rows[0]) if rows else None


@contextlib.contextmanager
def open_roster(config: Config, create: bool = False) -> Iterator[Roster]:
    """Raises NoStoreError if nobody was ever added and `create` is not set."""
    with open_migrated(config, NAME, MIGRATIONS, create) as database:
        yield Roster(database)


def id_of(text: str) -> str:
    """Names a token or a link, and does not give it away."""
    return _digest(text)[:_ID_DIGITS]


def _digest(text: str) -> str:
    """256 random bits need neither salt nor a slow hash."""
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()


def _live_span() -> tuple[int, int]:
    """Another host's clock may be a little ahead. A link from a clock that is far ahead must not last."""
    now = int(time.time())
    return now - LINK_SECONDS, now + LINK_SECONDS

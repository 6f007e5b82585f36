"""The audit log's table. Rows are added, and expire; only an erasure changes one."""

import contextlib
import functools
import json
import logging
import secrets
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

import msgspec
from msgspec.structs import replace

from mailguard.config import Config
from mailguard.core.clock import Horizon
from mailguard.core.errors import MailguardError
from mailguard.core.safetext import printable
from mailguard.core.statedir import lock_patience
from mailguard.records.audit.entry import TENANT_ROLE, USER, AuditEntry
from mailguard.records.audit.waiting import put_by, waiting_batches
from mailguard.store.db.database import Database, NoStoreError, Row, StoreError, placeholders, statements
from mailguard.store.db.opening import open_migrated

log = logging.getLogger(__name__)

NAME = "audit"
_FIRST_TABLE = """
CREATE TABLE entries (
    id TEXT PRIMARY KEY, done_at BIGINT NOT NULL, actor TEXT NOT NULL, role TEXT NOT NULL, via TEXT NOT NULL,
    action TEXT NOT NULL, message TEXT NOT NULL, target TEXT NOT NULL, users TEXT NOT NULL,
    tenant TEXT NOT NULL, details TEXT NOT NULL
);
CREATE INDEX entries_by_time ON entries (done_at);
CREATE INDEX entries_by_tenant ON entries (tenant, id);
CREATE INDEX entries_by_message ON entries (message, id)
"""
MIGRATIONS = [statements(_FIRST_TABLE)]
_COLUMNS = "id, done_at, actor, role, via, action, message, target, users, tenant, details"
_LOCK_SECONDS = 2
_ONE_READING_SECONDS = 60
_MOST_WORDS, _ROWS_AT_ONCE = 10, 5000
_ERASED = "erased:"


class NotRecordedError(StoreError):
    """Neither the database nor the state directory takes an entry."""


@dataclass(frozen=True)
class AuditQuery:
    """What is empty matches everything."""

    text: str = ""
    """Words that must each be in the actor, message, target or users."""
    actor: str = ""
    action: str = ""
    message: str = ""
    tenant: str = ""
    since: float = 0
    before: str = ""
    limit: int = 50


def write(config: Config, entries: Sequence[AuditEntry]) -> None:
    """If they cannot be kept, a reading is refused. Anything else has been done by now, and is logged."""
    if not entries:
        return
    try:
        with lock_patience(_LOCK_SECONDS):
            _add(config, entries)
    except (MailguardError, OSError) as error:
        try:
            put_by(config.state_dir, entries)
        except OSError:
            if entries[0].action == "read":
                raise NotRecordedError(f"no text is shown while that cannot be recorded: {error}") from None
            log.error("the audit log lacks %s: %s", msgspec.json.encode(entries).decode(), error)


def take_in_waiting(config: Config) -> None:
    for entries, files in waiting_batches(config.state_dir):
        _add(config, entries)
        for file in files:
            file.unlink(missing_ok=True)


def search(config: Config, query: AuditQuery) -> list[AuditEntry]:
    """Newest first."""
    tests, values = list[str](), list[object]()
    for test, value in (
        ("done_at >= ?", int(query.since)),
        ("lower(actor) = lower(?)", query.actor),
        ("action = ?", query.action),
        ("message = ?", query.message),
        ("tenant = ?", query.tenant),
        ("id < ?", query.before),
    ):
        if value:
            tests.append(test)
            values.append(printable(value) if isinstance(value, str) else value)
    has_word = "lower(actor || ' ' || message || ' ' || target || ' ' || users) LIKE ? ESCAPE '!'"
    for word in map(printable, query.text.split()[:_MOST_WORDS]):
        tests.append(f"({has_word} OR {has_word})")
        values += map(_pattern, (word.lower(), config.people.person(word)))
    where = f"WHERE {' AND '.join(tests)}" if tests else ""
    with contextlib.suppress(MailguardError, OSError), lock_patience(_LOCK_SECONDS):
        take_in_waiting(config)
    with contextlib.suppress(NoStoreError), open_migrated(config, NAME, MIGRATIONS, False) as database:
        sql = f"SELECT {_COLUMNS} FROM entries {where} ORDER BY id DESC LIMIT ?"
        return list(map(_entry, database.query(sql, [*values, query.limit])))
    return []


def expire(config: Config, horizon: Horizon) -> None:
    take_in_waiting(config)
    is_old = "done_at < ?" + " AND done_at NOT BETWEEN ? AND ?" * len(horizon.recent_spans)
    limits = [int(moment) for span in ((horizon.before,), *horizon.recent_spans) for moment in span]
    with contextlib.suppress(NoStoreError), open_migrated(config, NAME, MIGRATIONS, False) as database:
        if database.query(f"SELECT 1 FROM entries WHERE {is_old} LIMIT 1", limits):
            with database.writing():
                database.query(f"DELETE FROM entries WHERE {is_old}", limits)


def _pseudonyms() -> Callable[[str], str]:
    """For one erasure. They are random, since a hash would confirm a guess at the name."""

    @functools.cache
    def pseudonym(name: str) -> str:
        return name if not name or name.startswith(_ERASED) else _ERASED + secrets.token_hex(6)

    return pseudonym


def erase_person(config: Config, person: str) -> str:
    """Their entries stay, under the pseudonym returned. What they did as an operator keeps their name."""
    pseudonym = _pseudonyms()

    def is_them(name: str) -> bool:
        return bool(name) and config.people.person(name) == person

    def without_them(entry: AuditEntry) -> AuditEntry:
        return replace(
            entry,
            actor=pseudonym(person) if entry.role == USER and is_them(entry.actor) else entry.actor,
            # The senders on their lists are theirs too.
            target=pseudonym(entry.target) if any(map(is_them, entry.users)) else entry.target,
            users=[pseudonym(person) if is_them(user) else user for user in entry.users],
        )

    _rewrite(config, without_them)
    return pseudonym(person)


def erase_tenant(config: Config, tenant: str) -> None:
    """Its entries stay, for the site alone, with pseudonyms for everybody but the site's own operators."""
    pseudonym = _pseudonyms()

    def is_its(name: str) -> bool:
        return config.tenancy.of(name) == tenant

    def without_it(entry: AuditEntry) -> AuditEntry:
        if entry.tenant != tenant:
            if not any(map(is_its, entry.users)):
                return entry
            # It dates from before that domain was this tenant's.
            return replace(
                entry,
                actor=pseudonym(entry.actor) if entry.role == USER and is_its(entry.actor) else entry.actor,
                target=pseudonym(entry.target),
                users=[pseudonym(user) if is_its(user) else user for user in entry.users],
            )
        is_theirs = entry.role == USER or entry.role.startswith(TENANT_ROLE)
        return replace(
            entry,
            actor=pseudonym(entry.actor) if is_theirs else entry.actor,
            target=pseudonym(entry.target),
            users=list(map(pseudonym, entry.users)),
            tenant=pseudonym(tenant),
        )

    _rewrite(config, without_it)


def _rewrite(config: Config, changed: Callable[[AuditEntry], AuditEntry]) -> None:
    take_in_waiting(config)
    select, last = f"SELECT {_COLUMNS} FROM entries WHERE id > ? ORDER BY id LIMIT {_ROWS_AT_ONCE}", ""
    with contextlib.suppress(NoStoreError), open_migrated(config, NAME, MIGRATIONS, False) as database:
        while entries := list(map(_entry, database.query(select, [last]))):
            last = entries[-1].id
            if rewritten := [new for old in entries if (new := changed(old)) != old]:
                with database.writing():
                    database.execute_many("DELETE FROM entries WHERE id = ?", [[new.id] for new in rewritten])
                    database.insert("entries", _COLUMNS, map(_row, rewritten))
        database.reclaim_space()


def _add(config: Config, entries: Sequence[AuditEntry]) -> None:
    with open_migrated(config, NAME, MIGRATIONS, create=True) as database:
        if rows := [_row(entry) for entry in entries if not _is_same_reading(database, entry)]:
            sql = f"INSERT INTO entries ({_COLUMNS}) VALUES ({placeholders(rows[0])}) ON CONFLICT DO NOTHING"
            with database.writing():
                database.execute_many(sql, rows)


def _is_same_reading(database: Database, entry: AuditEntry) -> bool:
    """A page and its frames each ask for the text."""
    if entry.action != "read":
        return False
    _, now, *deed = _row(entry)
    sql = f"SELECT {_COLUMNS} FROM entries WHERE message = ? AND done_at BETWEEN ? AND ?"
    rows = database.query(sql, [entry.message, now - _ONE_READING_SECONDS, now])
    return any(list(row[2:]) == deed for row in rows)


def _row(entry: AuditEntry) -> Row:
    id, time, *codes, users, tenant, details = msgspec.structs.astuple(entry)
    return id, int(time.timestamp()), *codes, "\n".join(users), tenant, json.dumps(details)


def _entry(row: Row) -> AuditEntry:
    id, done_at, actor, role, via, action, message, target, users, tenant, details = row
    time, users, details = datetime.fromtimestamp(done_at, UTC), users.splitlines(), json.loads(details)
    return AuditEntry(id, time, actor, role, via, action, message, target, users, tenant, details)


def _pattern(word: str) -> str:
    return "%" + (word or "\t").replace("!", "!!").replace("%", "!%").replace("_", "!_") + "%"

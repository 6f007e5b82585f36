"""Copies tables from one database to another, of either kind."""

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from itertools import zip_longest
from typing import NamedTuple

from mailguard.store.db.database import Database, Migration, Row, StoreError, placeholders
from mailguard.store.db.sqlite import SqliteDatabase

# Their rows hold megabytes.
_ROWS_AT_ONCE = {"words": 4, "spellings": 4}


class Shape(NamedTuple):
    columns: list[str]
    """Those of the primary key come first."""
    key_width: int


def tables_of(steps: Sequence[Migration]) -> dict[str, Shape]:
    """Every table that these steps build, so that no list of them can fall behind."""
    tables = {}
    with contextlib.closing(SqliteDatabase.in_memory()) as database:
        for migrate in steps:
            migrate(database)
        for (table,) in database.query("SELECT name FROM sqlite_master WHERE type = 'table'"):
            rows = database.query(
                "SELECT name, pk FROM pragma_table_info(?) ORDER BY pk = 0, pk, cid", [table]
            )
            tables[table] = Shape([name for name, _ in rows], sum(place > 0 for _, place in rows))
    return tables


def copy_tables(source: Database, target: Database, tables: Mapping[str, Shape]) -> None:
    """Replace each table's rows, and read them back. Inside `source.reading()` and `target.writing()`."""
    for table, shape in tables.items():
        target.query(f"DELETE FROM {table}")
        for rows in _pages(source, table, shape):
            target.insert(table, ", ".join(shape.columns), rows)
        pages = _pages(source, table, shape), _pages(target, table, shape)
        for ours, theirs in zip_longest(*pages, fillvalue=list[Row]()):
            if ours != theirs and _without_nul(ours) != theirs:
                raise StoreError(f"{target.location}: the copy of {table} differs from {source.location}")


def add_missing_rows(source: Database, target: Database, tables: Mapping[str, Shape]) -> dict[str, int]:
    """The target's own rows stay as they are. Returns how many each table gained."""
    gained = {}
    for table, shape in tables.items():
        count, marks = f"SELECT count(*) FROM {table}", placeholders(shape.columns)
        insert = f"INSERT INTO {table} ({', '.join(shape.columns)}) VALUES ({marks}) ON CONFLICT DO NOTHING"
        before = target.query(count)[0][0]
        known = set() if shape.key_width else {row for rows in _pages(target, table, shape) for row in rows}
        for rows in _pages(source, table, shape):
            target.execute_many(insert, [row for row in rows if row not in known])
        gained[table] = target.query(count)[0][0] - before
    return gained


def _pages(database: Database, table: str, shape: Shape) -> Iterator[list[Row]]:
    columns, width = ", ".join(shape.columns), shape.key_width
    if not width:
        yield database.query(f"SELECT {columns} FROM {table} ORDER BY {columns}")
        return
    key, marks = ", ".join(shape.columns[:width]), ", ".join("?" * width)
    select = f"SELECT {columns} FROM {table} {{}} ORDER BY {key} LIMIT {_ROWS_AT_ONCE.get(table, 500)}"
    rows = database.query(select.format(""))
    while rows:
        yield rows
        rows = database.query(select.format(f"WHERE ({key}) > ({marks})"), rows[-1][:width])


def _without_nul(rows: list[Row]) -> list[Row]:
    """As PostgreSQL, whose text cannot hold one, keeps them."""
    return [tuple(v.replace("\0", "\ufffd") if isinstance(v, str) else v for v in row) for row in rows]

"""Copies tables from one database to another, of either kind."""

from collections.abc import Iterator, Mapping
from itertools import zip_longest

from mailguard.db.database import Database, Row, StoreError

# Their rows hold megabytes.
_ROWS_AT_ONCE = {"words": 4, "spellings": 4}
_KEY_COLUMNS = {"fates": 2, "embedded_layers": 2}


def copy_tables(source: Database, target: Database, tables: Mapping[str, str]) -> None:
    """Replace each table's rows, and read them back. `tables` has the columns of each, with its key first.

    Call this inside `source.reading()` and `target.writing()`.
    """
    for table, columns in tables.items():
        target.query(f"DELETE FROM {table}")
        for rows in _pages(source, table, columns):
            target.insert(table, columns, rows)
        pages = _pages(source, table, columns), _pages(target, table, columns)
        for ours, theirs in zip_longest(*pages, fillvalue=list[Row]()):
            if ours != theirs and _without_nul(ours) != theirs:
                raise StoreError(f"{target.location}: the copy of {table} differs from {source.location}")


def _pages(database: Database, table: str, columns: str) -> Iterator[list[Row]]:
    width = _KEY_COLUMNS.get(table, 1)
    key, marks = ",".join(columns.split(",")[:width]), ", ".join("?" * width)
    select = f"SELECT {columns} FROM {table} {{}} ORDER BY {key} LIMIT {_ROWS_AT_ONCE.get(table, 500)}"
    rows = database.query(select.format(""))
    while rows:
        yield rows
        rows = database.query(select.format(f"WHERE ({key}) > ({marks})"), rows[-1][:width])


def _without_nul(rows: list[Row]) -> list[Row]:
    """As PostgreSQL, whose text cannot hold one, keeps them."""
    return [tuple(v.replace("\0", "\ufffd") if isinstance(v, str) else v for v in row) for row in rows]

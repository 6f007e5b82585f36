"""Counts the mail of each domain that asks for reports, day by day, within limits."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from msgspec import json

from mailguard.authentication.reports.aggregate import Aggregate, Published, Row
from mailguard.core.addresses import registered_domain
from mailguard.delivery.mailings import DAY_SECONDS
from mailguard.store.db.database import Database

MAX_DOMAINS, MAX_DOMAINS_OF_ORGANIZATION = 10_000, 20
MAX_ROWS, MAX_ROWS_OF_DOMAIN = 200_000, 2000
"""All four are for one day."""
_OF_DOMAIN = "WHERE day = ? AND domain = ?"


class Sighting(NamedTuple):
    """One message, as its author's domain will be told of it."""

    day: int
    published: Published
    row: Row


def add_sightings(database: Database, sightings: Iterable[Sighting]) -> None:
    groups: defaultdict[tuple[int, Published], Counter[Row]] = defaultdict(Counter)
    for day, published, row in sightings:
        groups[day, published][row] += 1
    with database.writing():
        for (day, published), counts in groups.items():
            _add(database, day, published, counts)


def _add(database: Database, day: int, published: Published, counts: Counter[Row]) -> None:
    key, new = [day, published.domain], []
    for row, count in counts.items():
        facts = json.encode(row).decode()
        sql = f"UPDATE tallies SET messages = messages + ? {_OF_DOMAIN} AND facts = ? RETURNING 1"
        if not database.query(sql, [count, *key, facts]):
            new.append((*key, facts, count))
    if new := new and new[: _room(database, day, published.domain)]:
        database.insert("tallies", "day, domain, facts, messages", new)
        database.query(
            "INSERT INTO policies VALUES (?, ?, ?, ?, ?) ON CONFLICT (day, domain) DO UPDATE "
            "SET published = excluded.published, row_count = policies.row_count + excluded.row_count",
            [*key, registered_domain(published.domain), json.encode(published).decode(), len(new)],
        )


def _room(database: Database, day: int, domain: str) -> int:
    """How many more rows the domain may have."""
    [(domains, rows, relatives)] = database.query(
        "SELECT count(*), coalesce(sum(row_count), 0), count(CASE WHEN organization = ? THEN 1 END) "
        "FROM policies WHERE day = ?",
        [registered_domain(domain), day],
    )
    known = database.query(f"SELECT row_count FROM policies {_OF_DOMAIN}", [day, domain])
    if not known and (domains >= MAX_DOMAINS or relatives >= MAX_DOMAINS_OF_ORGANIZATION):
        return 0
    return max(min(MAX_ROWS - int(rows), MAX_ROWS_OF_DOMAIN - (int(known[0][0]) if known else 0)), 0)


def tallied(database: Database, first_day: int, last_day: int) -> list[tuple[int, str]]:
    """The days and domains that have something to report."""
    sql = "SELECT day, domain FROM policies WHERE day BETWEEN ? AND ? ORDER BY day, domain"
    return [(day, domain) for day, domain in database.query(sql, [first_day, last_day])]


def report_for(database: Database, day: int, domain: str, submitter: str) -> Aggregate:
    """Its id is the same whenever it is made, so that its reader can tell a repeat."""
    with database.reading():
        [(published,)] = database.query(f"SELECT published FROM policies {_OF_DOMAIN}", [day, domain])
        rows = database.query(
            f"SELECT facts, messages FROM tallies {_OF_DOMAIN} ORDER BY facts", [day, domain]
        )
    begin, counts = day * DAY_SECONDS, {json.decode(facts, type=Row): count for facts, count in rows}
    policy = json.decode(published, type=Published)
    return Aggregate(f"{begin}.{domain}@{submitter}", begin, begin + DAY_SECONDS - 1, policy, counts)

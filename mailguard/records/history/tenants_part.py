"""The history as one tenant has it: the same tables, with nobody else's mail or recipients in them.

Whose a recipient is follows from today's config, so a domain takes its past along to another tenant.
"""

import functools
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Any, NamedTuple

from mailguard.config.tenants import Tenancy
from mailguard.records.history.search import END_OF_COMMON, home_of
from mailguard.store.db.database import Database, Row
from mailguard.store.db.sqlite import SqliteDatabase

_MOST_REMEMBERED = 100_000


class _Dialect(NamedTuple):
    schema: str
    joined: str
    position: str
    entry: str
    """To be joined to the fate `f`. PostgreSQL would rather read the whole site's entries than look it up."""
    literal: Callable[[str], str]
    """A tenant can have more names than a statement takes parameters."""


_SQLITE = _Dialect(
    "main", "group_concat", "instr", "main.verdicts", lambda text: "'" + text.replace("'", "''") + "'"
)
_POSTGRES = _Dialect(
    "mailguard_history",
    "string_agg",
    "strpos",
    "LATERAL (SELECT * FROM mailguard_history.verdicts WHERE id = f.id OFFSET 0)",
    lambda text: "E" + _SQLITE.literal(text).replace("\\", "\\\\"),
)

_HAS_STATISTICS = "SELECT 1 FROM pg_stats WHERE schemaname = ? AND tablename = 'fates' AND attname = 'home'"

# It hops through an index, where DISTINCT would read all of it.
_DISTINCT = """
WITH RECURSIVE found (name) AS (
    SELECT min({column}) FROM {table} WHERE {column} != '' UNION ALL
    SELECT (SELECT min({column}) FROM {table} WHERE {column} != '' AND {column} > name)
    FROM found WHERE name IS NOT NULL
) SELECT name FROM found WHERE name IS NOT NULL
"""

# In these, `v` is the entry and `f` a fate. `{seen}` is true of the recipients whom the tenant may see.
_THEIR_FATES = "FROM {schema}.fates WHERE id = v.id AND {seen}"
_REPLY = """
CASE WHEN f.reply LIKE '%@%' AND EXISTS (
    SELECT 1 FROM {schema}.fates WHERE id = v.id AND NOT {seen}
    AND {position}(lower(f.reply), lower(recipient)) > 0
) THEN substr(f.reply, 1, 3) ELSE f.reply END
"""
_IS_MILDEST = """
CASE WHEN v.recipients = f.recipient THEN true ELSE f.place = (
    SELECT place {their_fates} ORDER BY {position}('deliver defer quarantine reject', action),
    {position}('ham untrained unsure spam', verdict), score, place LIMIT 1
) END
"""
_FATE = """
f.id, f.place, f.recipient, f.verdict, f.score, f.rule, f.action, f.status, {reply} AS reply, f.would,
f.search, f.recall, f.recall_of, f.recall_at, f.was_read
"""
# `f` is the mildest of their fates, if they have any.
_VERDICT = """
v.seen_at, v.host, v.via, v.client, v.sender, v.author, v.subject, v.other_verdict, v.grounds, v.digest,
v.unscored_digest, coalesce(f.verdict, 'none') AS verdict, coalesce(f.score, 0.5) AS score,
coalesce(f.rule, '') AS rule, coalesce(f.action, '') AS action, coalesce(f.would, '') AS would,
coalesce({reply}, '') AS reply,
CASE WHEN v.recipients = f.recipient THEN v.recipients ELSE coalesce((
    SELECT {joined}(recipient, '\n') FROM (SELECT recipient {their_fates} ORDER BY place) AS in_order
), '') END AS recipients,
CASE WHEN v.recipients = f.recipient THEN v.status ELSE (
    SELECT CASE
        WHEN count(*) = 0 THEN 'passed'
        WHEN count(*) FILTER (WHERE status = 'quarantined') > 0 THEN 'quarantined'
        WHEN count(*) FILTER (WHERE status IN ('delivered', 'passed', 'released')) IN (0, count(*))
        THEN max(status) ELSE 'partial'
    END {their_fates}
) END AS status,
CASE WHEN {position}(v.search, '{end}') > 0 THEN substr(v.search, 1, {position}(v.search, '{end}'))
    ELSE lower(v.id || ' ' || v.client || ' ' || v.sender || ' ' || v.author || ' ' || v.subject || ' ')
END || coalesce((SELECT {joined}(search, ' ') {their_fates}), '')
"""
_INCOMING = "FROM {schema}.fates f JOIN {entry} v ON v.id = f.id WHERE {seen} AND NOT {is_sent}"
_SENT = "{schema}.fates f ON f.id = v.id AND {seen}"
_SELECTS = {
    "verdicts": (
        f"SELECT f.id, {_VERDICT} AS search, '' AS login {_INCOMING} AND {_IS_MILDEST}",
        f"SELECT v.id, {_VERDICT} || ' ' || lower(v.login), v.login FROM {{schema}}.verdicts v "
        f"LEFT JOIN {_SENT} AND {_IS_MILDEST} WHERE {{is_sent}}",
    ),
    "fates": (
        f"SELECT {_FATE} {_INCOMING}",
        f"SELECT {_FATE} FROM {{schema}}.verdicts v JOIN {_SENT} WHERE {{is_sent}}",
    ),
}
"""For each table, the mail that came to the tenant, and the mail that its logins sent."""


class TenantsPart:
    """Stands in for the history's database. In each SELECT, `verdicts` and `fates` are the tenant's own."""

    def __init__(self, database: Database, tenancy: Tenancy, tenant: str) -> None:
        self._database, self._tenancy = database, tenancy
        self._dialect = _SQLITE if isinstance(database, SqliteDatabase) else _POSTGRES
        if self._dialect is _POSTGRES:
            _guide_planner(database)
        logins = [login for login in self._distinct("verdicts", "login") if tenancy.of(login) == tenant]
        is_sent = f"(v.login != '' AND {self._among('v.login', logins)})"
        parts = [self._recipients(self._distinct("fates", "home"), lambda whose: whose == tenant)]
        if logins:
            sql = f"SELECT DISTINCT home FROM verdicts v JOIN fates USING (id) WHERE {is_sent}"
            homes = [home for (home,) in database.query(sql)]
            parts.append("(NOT " + self._recipients(homes, lambda whose: whose not in ("", tenant)) + ")")
        tables = {
            table: " UNION ALL ".join(
                self._filled(select, seen, is_sent) for select, seen in zip(selects, parts, strict=False)
            )
            for table, selects in _SELECTS.items()
        }
        self._prefix = "WITH " + ", ".join(
            f"{name} AS NOT MATERIALIZED ({sql})" for name, sql in tables.items()
        )

    def query(self, sql: str, parameters: Sequence[object] = ()) -> list[Row]:
        """An UPDATE is left as it is: it names rows that were read through here."""
        return self._database.query(sql if sql.startswith("UPDATE") else f"{self._prefix} {sql}", parameters)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._database, name)

    def _filled(self, select: str, seen: str, is_sent: str) -> str:
        for name, piece in (("{reply}", _REPLY), ("{their_fates}", _THEIR_FATES)):
            select = select.replace(name, piece)
        return select.format(**self._dialect._asdict(), seen=seen, is_sent=is_sent, end=END_OF_COMMON)

    def _recipients(self, homes: Iterable[str], is_wanted: Callable[[str], bool]) -> str:
        """A condition on a fate, true if its recipient's tenant is wanted."""
        mixed, of_home = _homes(self._tenancy)
        whole, partly, addresses = [], [], []
        for home in homes:
            if home in mixed:
                rows = self._database.query("SELECT DISTINCT recipient FROM fates WHERE home = ?", [home])
                if wanted := [address for (address,) in rows if is_wanted(self._tenancy.of(address))]:
                    partly.append(home)
                    addresses += wanted
            elif is_wanted(of_home(home)):
                whole.append(home)
        is_listed = f"({self._among('home', whole)} OR {self._among('recipient', addresses)})"
        return f"({self._among('home', whole + partly)}{f' AND {is_listed}' if partly else ''})"

    def _among(self, column: str, names: Collection[str]) -> str:
        return f"{column} IN ({', '.join(map(self._dialect.literal, names))})" if names else "1 = 0"

    def _distinct(self, table: str, column: str) -> list[str]:
        return [name for (name,) in self._database.query(_DISTINCT.format(table=table, column=column))]


def _guide_planner(postgres: Database) -> None:
    # Compiling these long statements, or starting workers for them, takes far more time than running them.
    postgres.query("SET jit = off")
    postgres.query("SET max_parallel_workers_per_gather = 0")
    # A tenant's rows are found by index. Without statistics, it would read everybody's.
    postgres.query("SET random_page_cost = 1")
    if not postgres.query(_HAS_STATISTICS, [_POSTGRES.schema]):
        postgres.query("ANALYZE (SKIP_LOCKED) verdicts, fates, sketches")


@functools.lru_cache(1)
def _homes(tenancy: Tenancy) -> tuple[set[str], Callable[[str], str]]:
    """The homes that aliases divide among tenants, and whose each of the others is."""
    people = tenancy.people

    @functools.lru_cache(_MOST_REMEMBERED)
    def of_home(home: str) -> str:
        return tenancy.of_person(people.person(f"no.such.alias{home}" if home.startswith("@") else home))

    named = {*people.aliases, *people.aliases.values(), *people.recipients}
    mixed = {
        home_of(name) for name in named if "@" in name[1:] and tenancy.of(name) != of_home(home_of(name))
    }
    # An alias of a whole domain may be written with or without its `@`.
    leading_there = {
        "@" + alias.lstrip("@") for alias, main in people.aliases.items() if "@" + main.lstrip("@") in mixed
    }
    return mixed | leading_there, of_home

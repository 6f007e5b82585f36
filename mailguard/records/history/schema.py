"""The history's tables, as the steps that build them."""

from mailguard.core.addresses import canonical_address, without_detail
from mailguard.records.history.search import as_typed, home_of
from mailguard.store.db.database import Database, statements

# The bulky part of an entry has a table of its own, so that a search does not read it.
_FIRST_TABLES = """
CREATE TABLE verdicts (
    id TEXT PRIMARY KEY, seen_at BIGINT NOT NULL, host TEXT NOT NULL, via TEXT NOT NULL, client TEXT NOT NULL,
    sender TEXT NOT NULL, recipients TEXT NOT NULL, author TEXT NOT NULL, subject TEXT NOT NULL,
    verdict TEXT NOT NULL, score DOUBLE PRECISION NOT NULL, rule TEXT NOT NULL, action TEXT NOT NULL,
    status TEXT NOT NULL, reply TEXT NOT NULL, taught TEXT NOT NULL, digest {blob} NOT NULL,
    search TEXT NOT NULL, size BIGINT NOT NULL
);
CREATE INDEX verdicts_by_time ON verdicts (seen_at, id, size);
CREATE TABLE verdict_texts (id TEXT PRIMARY KEY, passages {blob} NOT NULL, weights {blob} NOT NULL)
"""

_FATES_AND_CHECKS = """
CREATE TABLE fates (
    id TEXT NOT NULL, place INTEGER NOT NULL, recipient TEXT NOT NULL, verdict TEXT NOT NULL,
    score DOUBLE PRECISION NOT NULL, rule TEXT NOT NULL, action TEXT NOT NULL, status TEXT NOT NULL,
    reply TEXT NOT NULL, PRIMARY KEY (id, place)
);
ALTER TABLE verdicts ADD COLUMN checks TEXT NOT NULL DEFAULT ''
"""

_OBSERVATIONS = """
ALTER TABLE verdicts ADD COLUMN would TEXT NOT NULL DEFAULT '';
ALTER TABLE verdicts ADD COLUMN other_verdict TEXT NOT NULL DEFAULT '';
ALTER TABLE fates ADD COLUMN would TEXT NOT NULL DEFAULT ''
"""

_FEATURES = "ALTER TABLE verdict_texts ADD COLUMN features INTEGER NOT NULL DEFAULT 1"

_LOGINS = "ALTER TABLE verdicts ADD COLUMN login TEXT NOT NULL DEFAULT ''"

# The store says what was taught. That column is reused, as dropping one has SQLite rewrite the whole table.
_GROUNDS = """
ALTER TABLE verdicts RENAME COLUMN checks TO grounds;
ALTER TABLE verdicts RENAME COLUMN taught TO unscored_digest;
UPDATE verdicts SET unscored_digest = '' WHERE unscored_digest != '';
ALTER TABLE verdict_texts RENAME COLUMN passages TO kept
"""

_SKETCHES = "CREATE TABLE sketches (id TEXT PRIMARY KEY, sender_key BIGINT NOT NULL, sketch {blob} NOT NULL)"

_RECALLS = """
ALTER TABLE fates ADD COLUMN recall TEXT NOT NULL DEFAULT '';
ALTER TABLE fates ADD COLUMN recall_of TEXT NOT NULL DEFAULT '';
ALTER TABLE fates ADD COLUMN recall_at BIGINT NOT NULL DEFAULT 0;
ALTER TABLE fates ADD COLUMN was_read INTEGER NOT NULL DEFAULT 0;
ALTER TABLE fates ADD COLUMN claimed_at BIGINT NOT NULL DEFAULT 0;
CREATE INDEX fates_by_recall ON fates (recall_of) WHERE recall_of != ''
"""

_HOMES = """
ALTER TABLE fates ADD COLUMN home TEXT NOT NULL DEFAULT '';
ALTER TABLE fates ADD COLUMN search TEXT NOT NULL DEFAULT '';
CREATE INDEX fates_by_home ON fates (home, id);
CREATE INDEX verdicts_by_login ON verdicts (login) WHERE login != ''
"""

# Few entries meet these conditions, which the overview and expiry keep asking about.
_RARE_ENTRIES = """
CREATE INDEX verdicts_turned_away ON verdicts (seen_at, id, size) WHERE rule = 'turned-away';
CREATE INDEX verdicts_deferred ON verdicts (seen_at) WHERE status = 'deferred';
CREATE INDEX verdicts_undecided ON verdicts (seen_at, id) WHERE verdict IN ('unsure', 'untrained');
CREATE INDEX fates_deferred ON fates (id) WHERE status = 'deferred'
"""

TABLES = {
    "verdicts": "id, seen_at, host, via, client, sender, recipients, author, subject, verdict, score, rule, "
    "action, status, reply, would, other_verdict, login, grounds, digest, unscored_digest, search, size",
    "fates": "id, place, recipient, verdict, score, rule, action, status, reply, would, home, search",
    "verdict_texts": "id, kept, weights, features",
    "sketches": "id, sender_key, sketch",
}
"""What a copy of the history is made of, with each table's key first."""
TABLES_OF_VERSION_5 = {
    name: columns.replace("grounds", "checks").replace("unscored_digest", "''").replace("kept", "passages")
    for name, columns in TABLES.items()
    if name != "sketches"
} | {"fates": TABLES["fates"].replace("home, search", "'', ''")}
"""The same, to be read from a file that is too damaged for the next step."""


def _give_each_recipient_a_fate(database: Database) -> None:
    """Version 1 knew one fate for a message, so each recipient gets that. Addresses become searchable."""
    statements(_FATES_AND_CHECKS)(database)
    select = (
        "SELECT id, search, sender, recipients, verdict, score, rule, action, status, reply "
        "FROM verdicts WHERE id > ? ORDER BY id LIMIT 2000"
    )
    last = ""
    while rows := database.query(select, [last]):
        fates, searches = [], []
        for last, search, sender, joined, *fate in rows:
            recipients = joined.split("\n") if joined else []
            fates += [(last, place, recipient, *fate) for place, recipient in enumerate(recipients)]
            forms = {
                without_detail(canonical_address(address)).casefold() for address in (sender, *recipients)
            }
            if missing := sorted(form for form in forms if form not in search):
                searches.append((" ".join((search, *missing)), last))
        database.insert("fates", "id, place, recipient, verdict, score, rule, action, status, reply", fates)
        database.execute_many("UPDATE verdicts SET search = ? WHERE id = ?", searches)


def give_homes(database: Database) -> None:
    """To the fates that were written without one."""
    while rows := database.query("SELECT id, place, recipient FROM fates WHERE home = '' LIMIT 5000"):
        database.execute_many(
            "UPDATE fates SET home = ?, search = ? WHERE id = ? AND place = ?",
            [
                (home_of(to), as_typed(f"{to} {without_detail(to)}".casefold()), mail_id, place)
                for mail_id, place, to in rows
            ],
        )


def _index_by_tenant(database: Database) -> None:
    statements(_HOMES)(database)
    give_homes(database)


MIGRATIONS = [
    statements(_FIRST_TABLES),
    _give_each_recipient_a_fate,
    statements(_OBSERVATIONS),
    statements(_FEATURES),
    statements(_LOGINS),
    statements(_GROUNDS),
    statements(_SKETCHES),
    statements(_RECALLS),
    _index_by_tenant,
    statements(_RARE_ENTRIES),
]

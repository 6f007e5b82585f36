"""The history's tables, as the steps that build them. docs/history.md describes the format."""

from mailguard.db.migration import statements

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

TABLES = {
    "verdicts": "id, seen_at, host, via, client, sender, recipients, author, subject, verdict, score, rule, "
    "action, status, reply, taught, digest, search, size",
    "verdict_texts": "id, passages, weights",
}
"""What a copy of the history is made of, with each table's key first."""

MIGRATIONS = [statements(_FIRST_TABLES)]

"""The store's tables, as the steps that build them. docs/internals/storage.md describes the format."""

from mailguard.store.db.database import statements
from mailguard.store.list_entries import mend_entries
from mailguard.store.merging import respell_people

_FIRST_TABLES = """
CREATE TABLE meta (name TEXT PRIMARY KEY, value TEXT NOT NULL);
CREATE TABLE layers (
    name TEXT PRIMARY KEY, spam BIGINT NOT NULL, ham BIGINT NOT NULL, stamp TEXT NOT NULL,
    fitted TEXT NOT NULL, checksum BIGINT NOT NULL
);
CREATE TABLE lessons (
    id {id} PRIMARY KEY, layer TEXT NOT NULL, digest {blob} NOT NULL, label TEXT NOT NULL,
    category TEXT NOT NULL, teacher TEXT NOT NULL, presumed INTEGER NOT NULL, taught_at BIGINT NOT NULL,
    step BIGINT NOT NULL, UNIQUE (layer, digest)
);
CREATE TABLE lesson_words (
    id {id} PRIMARY KEY, keys {blob} NOT NULL, uses {blob} NOT NULL, checksum BIGINT NOT NULL
);
CREATE TABLE words (
    id {id} PRIMARY KEY, layer TEXT NOT NULL, stamp TEXT NOT NULL, size BIGINT NOT NULL,
    keys {blob} NOT NULL, counts {blob} NOT NULL, checksum BIGINT NOT NULL
);
CREATE INDEX words_by_layer ON words (layer, id, stamp, size);
CREATE TABLE spellings (id {id} PRIMARY KEY, keys {blob} NOT NULL, texts {blob} NOT NULL)
"""

_SENDERS_AND_FEATURES = """
ALTER TABLE lessons ADD COLUMN features INTEGER NOT NULL DEFAULT 1;
ALTER TABLE lessons ADD COLUMN moment BIGINT NOT NULL DEFAULT 0;
ALTER TABLE lessons ADD COLUMN in_bulk INTEGER NOT NULL DEFAULT 0;
ALTER TABLE lessons ADD COLUMN sender_address BIGINT NOT NULL DEFAULT 0;
ALTER TABLE lessons ADD COLUMN sender_domain BIGINT NOT NULL DEFAULT 0;
ALTER TABLE lessons ADD COLUMN sender_route BIGINT NOT NULL DEFAULT 0;
ALTER TABLE lessons ADD COLUMN accused INTEGER NOT NULL DEFAULT 0;
CREATE INDEX lessons_by_address ON lessons (sender_address) WHERE sender_address != 0;
CREATE INDEX lessons_by_domain ON lessons (sender_domain) WHERE sender_domain != 0;
CREATE INDEX lessons_by_route ON lessons (sender_route) WHERE sender_route != 0
"""

_SHARES = """
CREATE TABLE shares (
    id {id} PRIMARY KEY, layer TEXT NOT NULL, digest {blob} NOT NULL, label TEXT NOT NULL,
    features INTEGER NOT NULL
);
CREATE INDEX shares_by_layer ON shares (layer)
"""

_EMBEDDINGS = """
CREATE TABLE embeddings (
    id {id} PRIMARY KEY, layer TEXT NOT NULL, label TEXT NOT NULL, taught_at BIGINT NOT NULL,
    model TEXT NOT NULL, vector {blob} NOT NULL, subject TEXT NOT NULL, checksum BIGINT NOT NULL
);
CREATE INDEX embeddings_by_age ON embeddings (layer, model, label, taught_at, checksum);
CREATE TABLE embedded_layers (
    layer TEXT NOT NULL, model TEXT NOT NULL, stamp TEXT NOT NULL, PRIMARY KEY (layer, model)
)
"""

_LIST_ENTRIES = """
CREATE TABLE list_entries (
    id {id} PRIMARY KEY, person TEXT NOT NULL, sender TEXT NOT NULL, action TEXT NOT NULL,
    added_at BIGINT NOT NULL, UNIQUE (person, sender)
)
"""

_PREFERENCES = """
CREATE TABLE preferences (
    person TEXT PRIMARY KEY, filtering TEXT NOT NULL, wants_digest INTEGER NOT NULL, chosen_at BIGINT NOT NULL
)
"""

# `Trainer.mend` does the work, since it takes a refit.
_DUE_FOR_MENDING = "INSERT INTO meta SELECT 'unmended', 'yes' WHERE EXISTS (SELECT 1 FROM lessons)"

_FINGERPRINTS = """
CREATE TABLE fingerprints (
    digest {blob} PRIMARY KEY, trapped_at BIGINT NOT NULL, fingerprint {blob} NOT NULL,
    checksum BIGINT NOT NULL, tenant TEXT NOT NULL
);
CREATE INDEX fingerprints_by_trap ON fingerprints (trapped_at, digest);
CREATE INDEX lessons_by_digest ON lessons (digest)
"""

_LANGUAGES = """
ALTER TABLE preferences ADD COLUMN language TEXT NOT NULL DEFAULT '';
ALTER TABLE preferences ADD COLUMN time_zone TEXT NOT NULL DEFAULT ''
"""

MIGRATIONS = [
    statements(_FIRST_TABLES),
    respell_people,
    statements(_SENDERS_AND_FEATURES),
    statements(_SHARES),
    statements(_EMBEDDINGS),
    statements(_LIST_ENTRIES),
    statements(_PREFERENCES),
    mend_entries,
    statements(_DUE_FOR_MENDING),
    statements(_FINGERPRINTS),
    statements(_LANGUAGES),
]

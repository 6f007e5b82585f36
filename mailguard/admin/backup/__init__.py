"""One file with all that a site would miss. docs/internals/storage.md describes it."""

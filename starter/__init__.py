"""Builds the starter, and measures it. Only what it writes to mailguard/scoring/fitted is shipped."""

"""Which tokens a message gives. Each lesson records this, so that a stale one can be refreshed."""

FEATURES = 5
"""Raise it by one with any change to the tokens of any message."""

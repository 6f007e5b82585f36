"""Learns from the configured sources, for `retrain` and for the daemon."""

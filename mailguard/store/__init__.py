"""Lessons and word counts on disk."""

"""Lessons that nobody taught: which are admitted, and when they are withdrawn."""

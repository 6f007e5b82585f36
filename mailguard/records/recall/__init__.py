"""Moves delivered mail from inboxes to Junk, and back."""

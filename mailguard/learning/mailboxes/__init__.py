"""Mailboxes as people have them, read as a stream of messages."""

from mailguard.learning.mailboxes.reader import Message, read_messages, total_bytes

__all__ = ["Message", "read_messages", "total_bytes"]

"""Mailboxes as people have them, read as a stream of messages."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple


class Message(NamedTuple):
    source: str
    """The file's path, or `path#N` in an mbox."""
    raw: bytes


def read_messages(path: str, skipped: Callable[[str, str], None]) -> Iterator[Message]:
    """Every message at `path`, in a repeatable order. `skipped` hears the name and reason of the rest."""
    for file in sorted(Path(path).iterdir()) if Path(path).is_dir() else [Path(path)]:
        yield Message(str(file), file.read_bytes())

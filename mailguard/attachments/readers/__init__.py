"""A module for each family of formats, with `read(name, data)`, which yields what it finds.

They parse what strangers send, so only the capped process imports them.
"""

from collections.abc import Callable, Iterable, Iterator
from typing import IO, NamedTuple

from mailguard.attachments.formats import Format
from mailguard.message.unread import ProblemError

_BLOCK_BYTES = 64 * 1024


class Member(NamedTuple):
    name: str
    blocks: Iterable[bytes]
    """Its content, which can be read until the next member is asked for."""
    is_own: bool = False
    """Whether it is a part of a document, rather than a file that somebody put in."""


class Link(NamedTuple):
    target: str


Finding = Format | Member | Link | str
"""What the file turns out to be, a file in it, a link, or text."""


def blocks_of(open_file: Callable[[], IO[bytes]]) -> Iterator[bytes]:
    with open_file() as file:
        while block := file.read(_BLOCK_BYTES):
            yield block


def encrypted() -> Iterator[bytes]:
    """The content of a member that needs a password."""
    yield from ()
    raise ProblemError("encrypted")

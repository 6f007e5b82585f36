"""A module for each family of formats, with `read(name, data)`, which yields what it finds.

They parse what strangers send, so only the capped process imports them.
"""

from collections.abc import Callable, Iterable, Iterator
from typing import IO, NamedTuple

from mailguard.message.attachments.formats import Format
from mailguard.message.links import links_in_text
from mailguard.message.mime.media import OTHER
from mailguard.message.mime.unread import ProblemError

BLOCK_BYTES = 64 * 1024


class Member(NamedTuple):
    name: str
    blocks: Iterable[bytes]
    """Its content, which can be read until the next member is asked for."""
    is_own: bool = False
    """Whether it is a part of a document, rather than a file that somebody put in."""
    read_as: int = OTHER
    """The kind of part as which it has been read already."""


class Link(NamedTuple):
    target: str


class Canvas(NamedTuple):
    """A picture that has room for a few lines of text."""

    pixels: int


class Later(NamedTuple):
    """A document's text and links, which wait until all files are listed."""

    findings: Iterable["Finding"]


Finding = Format | Member | Link | Canvas | Later | str
"""What the file turns out to be, a file in it, a link, or text."""


def links_in(text: str) -> Iterator[Link]:
    """Only links with a scheme: among a document's codes and formulas, a bare name is no link."""
    links = filter(None, links_in_text(text.encode(errors="replace")))
    return (Link(link.url) for link in links if ":" in link.text)


def blocks_of(open_file: Callable[[], IO[bytes]]) -> Iterator[bytes]:
    with open_file() as file:
        while block := file.read(BLOCK_BYTES):
            yield block


def encrypted() -> Iterator[bytes]:
    """The content of a member that needs a password."""
    yield from ()
    raise ProblemError("encrypted")

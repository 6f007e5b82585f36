"""What taking a message apart gives."""

from typing import NamedTuple

from msgspec import Struct

from mailguard.message.headers.fields import Field
from mailguard.message.mime.media import OTHER
from mailguard.message.mime.unread import Unread

_MAX_ALTERNATIVES = 50
_PLAIN_TYPES = (b"text/plain", b"text/enriched", b"text/richtext", b"text", b"")


class Text(Struct):
    utf8: bytes
    is_html: bool = False
    type: bytes | None = None
    """The media type that its part declares, if it is a whole part."""
    is_replaced: bool = False
    """Clients show a page in its place."""


class File(NamedTuple):
    """A part that has a name or is no text, as it lies in the bytes around it."""

    names: list[bytes]
    source: bytes
    start: int
    end: int
    encoding: bytes = b""
    read_as: int = OTHER
    """The kind of part as which the parser has already read it."""
    type: bytes = b""
    """The media type that it declares."""


class Content(Struct):
    """Everything in a message that a reader could be shown."""

    fields: list[Field] = []
    named: dict[bytes, bytes] = {}
    """The value of the first field of each name."""
    texts: list[Text] = []
    file_names: list[bytes] = []
    files: list[File] = []
    part_types: list[bytes] = []
    """The media type, charset and transfer encoding of each part below the top."""
    margins: list[bytes] = []
    """Text before the first part and after the last, which few clients show."""
    charset: bytes = b""
    """The first charset that a text declares."""
    oddities: list[bytes] = []
    """What was broken or past a limit. That is evidence too."""
    unread: list[Unread] = []
    """The parts that could not be read to their end, and so may hide files."""

    def choose_alternative(self, first: int) -> None:
        """The texts from this index on are those of a multipart/alternative.

        Plain text after the HTML is left alone, because some clients show whichever comes last.
        """
        texts = self.texts[first : first + _MAX_ALTERNATIVES]
        for at, page in enumerate(texts):
            if page.type == b"text/html":
                for text in texts[:at]:
                    if text.type in _PLAIN_TYPES:
                        text.is_replaced = True
                return

"""What the history keeps of a message's content: the passages that were scored, and what else rules read."""

import sys

import msgspec
from msgspec import Struct

from mailguard.message.attachments.attachment import Attachment
from mailguard.message.features.excerpts import PART_BYTES, START_BYTES
from mailguard.message.features.passages import BODY, BODY_BYTES, Passage
from mailguard.message.headers.fields import Field
from mailguard.message.mime.content import Content
from mailguard.message.mime.unread import Problem
from mailguard.message.parsed import ParsedMessage
from mailguard.store.operators import without_credentials

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

_HEADER_BYTES, _MOST_LISTED = 64 * 1024, 2000
_HEADLINES = (b"from", b"subject")
_ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"
_COMPRESSOR = zstd.ZstdCompressor(level=1)
"""Making one costs a third of the work. It has a lock of its own, and each call ends a frame."""
_MORE = b" \0"
"""Follows a text that is cut short, so that no rule takes the cut for the end."""


class KeptFile(Struct, omit_defaults=True):
    name: str
    types: tuple[str, ...] = ()
    extensions: tuple[str, ...] = ()
    problem: Problem = ""


class Kept(Struct, omit_defaults=True):
    """Fields are stored by name. A default says that the part was not kept: it is private, or too large."""

    passages: list[Passage] = []
    size: int = 0
    fields: list[Field] = []
    has_all_fields: bool = False
    """If false, `fields` has only From and Subject."""
    charset: bytes = b""
    authenticated_author: str = ""
    texts: list[int | bytes] = []
    """Of each part, the place of the passage that is its text. Only where scoring changed that, the text."""
    has_all_text: bool = False
    hosts: list[str] | None = None
    """The hosts that it links to, unless the texts show them all."""
    texts_show_links: bool = False
    files: list[KeptFile] | None = None

    @classmethod
    def of_private(cls, message: ParsedMessage, author: str) -> "Kept":
        """No more than the history's list shows."""
        return cls(
            size=len(message.raw),
            fields=[field for field in message.fields if field[0] in _HEADLINES],
            charset=message.content.charset,
            authenticated_author=author.encode(errors="replace").decode(),
        )

    @classmethod
    def of(
        cls, message: ParsedMessage, author: str, passages: list[Passage], files: list[Attachment]
    ) -> "Kept":
        kept = cls.of_private(message, author)
        kept.passages = passages
        if sum([len(value) for _, value in message.fields]) <= _HEADER_BYTES:
            kept.fields, kept.has_all_fields = message.fields, True
        kept._add_texts(message.texts)
        # Markup is not kept, nor is a plain alternative, so their links cannot be found later.
        kept.texts_show_links = kept.has_all_text and not (message.pages or message.unshown or message.files)
        if not kept.texts_show_links and len(hosts := message.linked_hosts) <= _MOST_LISTED:
            kept.hosts = hosts
        if len(files) <= _MOST_LISTED:
            kept.files = [KeptFile(file.name, file.types, file.extensions, file.problem) for file in files]
        return kept

    def _add_texts(self, texts: list[bytes]) -> None:
        """Of a long part, only the start is scored as it stands, so only that is kept."""
        scored = {text: at for at, (place, text) in enumerate(self.passages) if place == BODY}
        room = BODY_BYTES
        for text in texts:
            if len(text) > min(room, PART_BYTES):
                self.texts.append(text[: min(room, START_BYTES)].rpartition(b" ")[0] + _MORE)
                return
            self.texts.append(scored.get(text, text))
            room -= len(text) + 1
        self.has_all_text = True

    def as_message(self) -> ParsedMessage:
        return _KeptMessage(self)

    def attachments(self) -> list[Attachment]:
        return [Attachment(**msgspec.structs.asdict(file)) for file in self.files or ()]

    def pack(self) -> bytes:
        # A mailed sign-in link may pass the filter, and a helpdesk who read it could become an admin.
        packed = without_credentials(msgspec.msgpack.encode(self))
        return _COMPRESSOR.compress(packed, zstd.ZstdCompressor.FLUSH_FRAME)

    @classmethod
    def unpack(cls, packed: bytes) -> "Kept":
        """Before version 6 there were only the passages, uncompressed. What is damaged counts as not kept."""
        try:
            if packed.startswith(_ZSTD_MAGIC):
                return msgspec.msgpack.decode(zstd.decompress(packed), type=cls)
            return cls(msgspec.msgpack.decode(packed, type=list[Passage]))
        except (zstd.ZstdError, msgspec.DecodeError, UnicodeError):
            return cls()


class _KeptMessage(ParsedMessage):
    """Enough of the message for the rules to read it by the very code with which they read live mail."""

    def __init__(self, kept: Kept) -> None:
        super().__init__(b"", content=Content(kept.fields, dict(reversed(kept.fields)), charset=kept.charset))
        self.texts = [kept.passages[text][1] if isinstance(text, int) else text for text in kept.texts]
        self._plain_texts, self._kept = self.texts, kept

    @property
    def linked_hosts(self) -> list[str]:
        return super().linked_hosts if self._kept.texts_show_links else self._kept.hosts or []

"""Show a held message as its reader would see it."""

import base64
from dataclasses import dataclass
from typing import NamedTuple

from mailguard.core.faults import skipping_on_fault
from mailguard.message.headers.field_text import field_text
from mailguard.message.links import Link
from mailguard.message.mime.attached import Part, parts_of
from mailguard.message.mime.content import Content, Text
from mailguard.message.mime.decoding import undo_transfer_encoding
from mailguard.message.mime.media import HTML, TEXT
from mailguard.message.mime.tree import take_apart
from mailguard.message.parsed import as_far_as_readable
from mailguard.records.quarantine.catalogue import HeldMessage
from mailguard.services.actor import Actor, Needs, User
from mailguard.services.held_mail import read

MOST_TEXT_BYTES, MOST_HTML_BYTES = 200_000, 1_000_000
_MOST_SECTIONS, _MOST_LISTED = 10, 100
_MOST_FIELD_CHARACTERS, _MOST_PICTURE_BYTES = 2000, 4_000_000

_SHOWN_FIELDS = ("From", "Reply-To", "To", "Cc", "Date")
_HIDDEN_COPIES = ("Bcc", "Resent-Bcc")
_PICTURE_TYPES = (b"image/png", b"image/jpeg", b"image/gif", b"image/webp")


class Section(NamedTuple):
    """One text part. HTML has no `text` here: it is shown in a frame."""

    text: str
    is_html: bool
    bytes_cut: int


class Attachment(NamedTuple):
    name: str
    type: str
    size: int


@dataclass(frozen=True)
class Letter:
    subject: str
    fields: list[tuple[str, str]]
    sections: list[Section]
    is_incomplete: bool
    """It has more parts or text than `sections` account for."""
    attachments: list[Attachment]
    more_attachments: int
    links: list[Link]
    more_links: int

    @classmethod
    def of(cls, raw: bytes, *, for_recipient: bool) -> "Letter":
        """A recipient is shown nothing of who else got it, beyond To and Cc."""
        message = as_far_as_readable(raw)
        content = message.content
        texts = _shown_texts(content)
        names = _SHOWN_FIELDS if for_recipient else _SHOWN_FIELDS + _HIDDEN_COPIES
        files = [part for part in _parts(raw) if part.file_name or part.media.kind not in (TEXT, HTML)]
        files = [part for part in files if not part.media.type.startswith(b"multipart")]
        return cls(
            _field(content, "Subject"),
            [(name, value) for name in names if (value := _field(content, name))],
            [_section(text) for text in texts[:_MOST_SECTIONS]],
            len(texts) > _MOST_SECTIONS or any(oddity.startswith(b"too-") for oddity in content.oddities),
            [_attachment(part) for part in files[:_MOST_LISTED]],
            max(len(files) - _MOST_LISTED, 0),
            message.links[:_MOST_LISTED],
            max(len(message.links) - _MOST_LISTED, 0),
        )


@Needs("read", tenants=True, users=True)
def show(actor: Actor, mail_id: str) -> tuple[HeldMessage, Letter]:
    held, raw = read(actor, mail_id)
    return held, Letter.of(raw, for_recipient=isinstance(actor, User))


@Needs("read", tenants=True, users=True)
def html_parts(actor: Actor, mail_id: str) -> tuple[dict[int, bytes], dict[str, str]]:
    return html_parts_of(read(actor, mail_id)[1])


def html_parts_of(raw: bytes) -> tuple[dict[int, bytes], dict[str, str]]:
    """The HTML of each section that has it, not yet sanitised, and a data: URL for each Content-ID."""
    texts = _shown_texts(take_apart(raw))[:_MOST_SECTIONS]
    return {at: text.utf8[:MOST_HTML_BYTES] for at, text in enumerate(texts) if text.is_html}, _pictures(raw)


def _parts(raw: bytes) -> list[Part]:
    """The page must open whatever the message holds, or it could not be released from there."""
    with skipping_on_fault("the list of a held message's files"):
        return parts_of(raw)
    return []


def _shown_texts(content: Content) -> list[Text]:
    return [text for text in content.texts if not text.is_replaced and text.utf8.strip()]


def _section(text: Text) -> Section:
    if text.is_html:
        return Section("", True, max(len(text.utf8) - MOST_HTML_BYTES, 0))
    shown = text.utf8[:MOST_TEXT_BYTES].decode(errors="ignore").strip("\r\n")
    return Section(shown, False, max(len(text.utf8) - MOST_TEXT_BYTES, 0))


def _field(content: Content, name: str) -> str:
    text = " ".join(field_text(content, name.lower().encode()).split())
    return text if len(text) <= _MOST_FIELD_CHARACTERS else text[:_MOST_FIELD_CHARACTERS] + " […]"


def _attachment(part: Part) -> Attachment:
    return Attachment(_text(part.file_name), _text(part.media.type), len(_decoded(part)))


def _decoded(part: Part) -> bytes:
    encoding = part.named.get(b"content-transfer-encoding", b"").strip().lower()
    return undo_transfer_encoding(bytes(part.encoded), encoding, is_text=False)


def _pictures(raw: bytes) -> dict[str, str]:
    pictures, room = {}, _MOST_PICTURE_BYTES
    for part in _parts(raw):
        name = _text(part.named.get(b"content-id", b"")).strip().strip("<>")
        if name and part.media.type in _PICTURE_TYPES and len(part.encoded) <= room:
            room -= len(part.encoded)
            pictures[name] = _text(b"data:%b;base64,%b" % (part.media.type, base64.b64encode(_decoded(part))))
    return pictures


def _text(utf8: bytes) -> str:
    return utf8.decode(errors="replace")

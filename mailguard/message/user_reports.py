"""Tells a user's report, which stands for the messages attached to it, from mail that merely carries some."""

import re

from mailguard.core.verdict import Label
from mailguard.message.headers.fields import Field, fields_of
from mailguard.message.headers.kinds import is_forward
from mailguard.message.headers.senders import from_addresses
from mailguard.message.html.page import EFFORT, read_html
from mailguard.message.mime.attached import Part, parts_of
from mailguard.message.mime.charsets import to_utf8
from mailguard.message.mime.media import HTML, TEXT

_MOST_NESTED = 3
_MOST_NOTE_WORDS = 200
_NOTE_BYTES = 256 * 1024
_RECIPIENT_FIELDS = (b"to", b"cc", b"delivered-to", b"x-original-to", b"envelope-to", b"x-envelope-to")
_AUTOMATIC_FIELDS = (b"list-id", b"list-unsubscribe", b"list-post", b"x-failed-recipients")
_ADDRESS = re.compile(rb"(?<![\w.+=-])[\w.+=-]{1,64}@[\w.-]{1,255}")
_RECEIVED_FOR = re.compile(rb"\sfor\s+<?(%b)" % _ADDRESS.pattern)
_BOUNCE_SUBJECT = re.compile(rb"(?i)\s*(?:undeliver|returned mail|(?:mail )?delivery (?:status|fail))")
_SIGNATURE = re.compile(rb"(?m)^-- ?\r?$")
# What mail programs write above an attached message: "----- Forwarded message -----".
_RULED_LINE = re.compile(rb"(?m)^-{3,20}+[^\n]{0,200}---\s*?$")
_LINK = re.compile(rb"(?i)https?://|www\.")


def reported_messages(raw: bytes, label: Label | None, depth: int = 0) -> list[bytes]:
    """The messages that `raw` stands for when it is taught with that label. Empty if it stands for itself.

    With no label, only a filter's report counts, and nobody's forward does.
    """
    parts = parts_of(raw)
    found = [(part, part.message()) for part in parts]
    attached = [message for _, message in found if message]
    if not attached or depth == _MOST_NESTED:
        return []
    fields, cover = fields_of(raw), [part for part, message in found if not message]
    if not _is_filters_report(fields, parts, attached) and not (
        label and _is_forward(fields, cover, attached, label)
    ):
        return []
    return [
        inner for message in attached for inner in reported_messages(message, label, depth + 1) or [message]
    ]


def _is_filters_report(fields: list[Field], parts: list[Part], attached: list[bytes]) -> bool:
    """SpamAssassin writes one text, marks the original, and gives the report the original's sender."""
    if len(parts) != 2 or len(attached) != 1 or not parts[1].is_filters_original:
        return False
    has_verdict = any(name in (b"x-spam-flag", b"x-spam-checker-version") for name, _ in fields)
    return has_verdict or from_addresses(fields) == from_addresses(fields_of(attached[0]))


def _is_forward(fields: list[Field], cover: list[Part], attached: list[bytes], label: Label) -> bool:
    named = dict(reversed(fields))
    author = next(iter(_addresses(fields, (b"from",))), b"")
    if not author or _is_automatic(named, author) or not all(map(_may_cover, cover)):
        return False
    note, has_link = _note(cover)
    # Good mail with a note is good mail itself, whatever it passes on.
    if len(note.split()) > (_MOST_NOTE_WORDS if label == "spam" else 0):
        return False
    if has_link and not is_forward(named):
        return False
    readers = {_domain(address) for address in _addresses(fields, (b"to", b"cc"))}
    is_from_a_colleague = _domain(author) in readers
    return is_from_a_colleague or any(_was_received_by(author, readers, message) for message in attached)


def _was_received_by(author: bytes, readers: set[bytes], message: bytes) -> bool:
    fields = fields_of(message)
    # A stranger who sends our own mail back to us is not reporting it.
    if any(_domain(sender) in readers for sender in _addresses(fields, (b"from",))):
        return False
    hops = b" ".join(value[:2000] for name, value in fields if name == b"received").lower()
    return author in (*_addresses(fields, _RECIPIENT_FIELDS), *_RECEIVED_FOR.findall(hops))


def _is_automatic(named: dict[bytes, bytes], author: bytes) -> bool:
    """Bounces, automatic replies and mailing lists."""
    return (
        any(name in named for name in _AUTOMATIC_FIELDS)
        or named.get(b"return-path", b"").strip() == b"<>"
        or not named.get(b"auto-submitted", b"no").strip().lower().startswith(b"no")
        or b"multipart/report" in named.get(b"content-type", b"").lower()
        or author.startswith(b"mailer-daemon@")
        or bool(_BOUNCE_SUBJECT.match(named.get(b"subject", b"")))
    )


def _may_cover(part: Part) -> bool:
    """A note, a logo within it, or a cryptographic signature. Any other file is content of its own."""
    if part.media.type.startswith(b"image/"):
        return b"content-id" in part.named
    return part.media.type.endswith(b"-signature") or part.media.type.endswith(b"vcard") or _is_note(part)


def _is_note(part: Part) -> bool:
    return part.media.kind in (TEXT, HTML) and not part.file_name


def _note(cover: list[Part]) -> tuple[bytes, bool]:
    """What the forwarder wrote above their signature, and whether it links anywhere."""
    notes, has_link = [b""], False
    for part in filter(_is_note, cover):
        text, links = to_utf8(part.content()[:_NOTE_BYTES], part.media.charset), False
        if part.media.kind == HTML:
            page = read_html(text, EFFORT)
            text, links = page.visible, bool(page.addresses)
        note, *signature = _SIGNATURE.split(text, 1)
        notes.append(_RULED_LINE.sub(b"", note).replace("\xa0".encode(), b" "))
        has_link = has_link or bool(_LINK.search(note)) or (links and not signature)
    return max(notes, key=lambda note: len(note.split())), has_link


def _addresses(fields: list[Field], names: tuple[bytes, ...]) -> list[bytes]:
    if names == (b"from",):
        return [address.lower().encode(errors="replace") for address in from_addresses(fields)]
    return _ADDRESS.findall(b" ".join(value[:8192] for name, value in fields if name in names).lower())


def _domain(address: bytes) -> bytes:
    return address.rpartition(b"@")[2]

"""What makes two copies the same message, though one has been tagged, delivered and stored in an mbox.

Stored lessons are found by this digest, so its recipe is part of the store's format.
"""

import hashlib
import re

from mailguard.core.pacing import give_way
from mailguard.message.grammar import (
    COLON_AFTER_NAME,
    FIELD_NAME_BYTE,
    FOLD,
    FROM_LINE_START,
    UTF8_BOM,
    either,
    optional,
)
from mailguard.message.headers.fields import MAX_HEADER_BYTES, Field
from mailguard.message.headers.header import Header
from mailguard.message.lines import STEP, blank_line, search_in_steps, with_line_feeds
from mailguard.message.outline import BLANKS, UNCOUNTED, cut_to_outline, outline_of

_IDENTIFYING_FIELDS = ("message-id", "date", "from", "to")
# An envelope line, or a byte-order mark from an editor, may come first.
_FROM_LINE = FROM_LINE_START + rb"(?!\s*+:).*+\n"
_PREAMBLE = re.compile(optional(UTF8_BOM) + optional(_FROM_LINE))
# Servers start the body at the first line that is no header, blank or not.
_HEADER_LINE = either(FIELD_NAME_BYTE + b"++" + COLON_AFTER_NAME, FOLD)
_HEADER_END = re.compile(rb"\n(?!%b)" % _HEADER_LINE)
_FIRST_FIELD = re.compile(_HEADER_LINE)
_ABSENT = re.compile(rb"absent=([a-z,-]+)")
# [SPAM], {Spam?}, *** SPAM *** and the like. Discounting any more tags would rename stored lessons.
_OPENING = rb"[\[{*]+ ?"
_CLOSING = rb"[\]}* ]*[\]}*]"
_SPAM_TAG = re.compile(rb"(?:\s*%bspam\??%b){1,20}" % (_OPENING, _CLOSING), re.IGNORECASE)


def identity_notes(header: Header) -> str:
    """What our header says of a message, so that it is known again after later hops have added to it."""
    notes = f"; absent={','.join(absent)}" if (absent := _absent_stamps(header)) else ""
    subject = _without_spam_tag(header.first(b"subject") or b"", "")
    is_base64 = b"64" in (header.first(b"content-transfer-encoding") or b"")
    outline = outline_of(subject, header.raw, min(header.end, MAX_HEADER_BYTES), is_base64)
    return f"{notes}; outline={outline}"


def _absent_stamps(header: Header) -> list[str]:
    """The identifying fields that a server may yet add. Our header lists them, to be discounted later."""
    names = _IDENTIFYING_FIELDS if header.first(b"message-id") is None else ("date",)
    absent = [name for name in names if header.first(name.encode()) is None]
    # Ours replaces any header that the message came with. What that one discounted must stay discounted.
    if earlier := header.first(b"x-mailguard"):
        absent += _discounted(earlier)
    return [name for name in _IDENTIFYING_FIELDS if name in absent]


def _discounted(our_header: bytes) -> list[str]:
    names = absent[1].decode().split(",") if (absent := _ABSENT.search(our_header)) else []
    return [name for name in names if name in _IDENTIFYING_FIELDS]


def digest(raw: bytes, fields: list[Field], subject_tag: str = "") -> bytes:
    """16 bytes from the subject, the body and the sender's identifying fields. `fields` are its own."""
    named = dict(reversed(fields))
    hasher = hashlib.sha256(_heading(named, _without_spam_tag(named.get(b"subject", b""), subject_tag)))
    body = _body_start(raw)
    if (repaired := with_line_feeds(raw, body)) is not raw:
        raw, body = repaired, _body_start(repaired)
    for at in range(body, len(raw), STEP):
        if at > body:
            give_way()
        hasher.update(raw[at : at + STEP].translate(None, UNCOUNTED))
    return hasher.digest()[:16]


def digest_at_the_door(raw: bytes, fields: list[Field], subject_tag: str = "") -> bytes | None:
    """The digest that a delivered copy had when we marked it, if later hops have only added to it."""
    named = dict(reversed(fields))
    if b"outline=" not in (ours := named.get(b"x-mailguard", b"")):
        return None
    # The outline starts at the blank line, and the body earlier if the header has a line that is no field.
    blank = blank_line(raw, 0, len(raw))[0]
    if not (cut := cut_to_outline(ours, named.get(b"subject", b""), raw[blank:])):
        return None
    # The outlined subject has lost its blanks, and any tag but one of our own choosing.
    subject = cut[0]
    if (tag := subject_tag.encode().translate(None, BLANKS)) and subject.startswith(tag):
        subject = _without_spam_tag(subject.removeprefix(tag), "")
    strays = raw[_body_start(raw) : blank].translate(None, UNCOUNTED)
    return hashlib.sha256(_heading(named, subject) + strays + cut[1]).digest()[:16]


def _heading(named: dict[bytes, bytes], subject: bytes) -> bytes:
    absent = _discounted(named.get(b"x-mailguard", b""))
    # Servers rewrite addresses, so those count only where there is no Message-ID.
    has_id = b"message-id" in named and "message-id" not in absent
    names = _IDENTIFYING_FIELDS[:2] if has_id else _IDENTIFYING_FIELDS
    parts = [b"" if name in absent else named.get(name.encode(), b"") for name in names]
    # Blank space goes, since line ends change and long lines get folded.
    return b"\n".join(part.translate(None, BLANKS) for part in (*parts, subject)) + b"\n"


def _without_spam_tag(subject: bytes, subject_tag: str) -> bytes:
    subject = subject.lstrip().removeprefix(subject_tag.strip().encode()).lstrip()
    return subject[tag.end() :].lstrip() if (tag := _SPAM_TAG.match(subject)) else subject


def _body_start(raw: bytes) -> int:
    preamble = _PREAMBLE.match(raw)
    start = preamble.end() if preamble else 0
    if not _FIRST_FIELD.match(raw, start):
        return start
    end = search_in_steps(_HEADER_END, raw, start, len(raw))
    return end.end() if end else len(raw)

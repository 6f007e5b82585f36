"""What makes two copies the same message, though one has been tagged, delivered and stored in an mbox.

Stored lessons are found by this digest, so its recipe is part of the store's format.
"""

import hashlib
import re

from mailguard.message.grammar import (
    COLON_AFTER_NAME,
    FIELD_NAME_BYTE,
    FOLD,
    FROM_LINE_START,
    UTF8_BOM,
    either,
    optional,
)
from mailguard.message.headers.fields import Field
from mailguard.message.lines import STEP, blank_line, give_way, search_in_steps, with_line_feeds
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
_FIELD_END = re.compile(rb"\n(?!%b)" % FOLD)
_FIELD_STARTS = {
    name: re.compile(rb"\n%b[ \t]*:" % name)
    for name in map(str.encode, (*_IDENTIFYING_FIELDS, "subject", "content-transfer-encoding", "x-mailguard"))
}


def identity_notes(raw: bytes, header_end: int) -> str:
    """What our header says of a message, so that it is known again after later hops have added to it."""
    header = raw[:header_end]
    lower = b"\n" + header.lower()
    notes = f"; absent={','.join(absent)}" if (absent := _absent_stamps(header, lower)) else ""
    subject = _without_spam_tag(_first_value(header, lower, b"subject") or b"", "")
    encoding = _first_value(header, lower, b"content-transfer-encoding") or b""
    return f"{notes}; outline={outline_of(subject, raw, header_end, b'64' in encoding)}"


def _absent_stamps(header: bytes, lower: bytes) -> list[str]:
    """The identifying fields that a server may yet add. Our header lists them, to be discounted later."""
    names = ("date",) if _FIELD_STARTS[b"message-id"].search(lower) else _IDENTIFYING_FIELDS
    absent = [name for name in names if not _FIELD_STARTS[name.encode()].search(lower)]
    # Ours replaces any header that the message came with. What that one discounted must stay discounted.
    earlier = _discounted(_first_value(header, lower, b"x-mailguard") or b"")
    return [name for name in _IDENTIFYING_FIELDS if name in absent or name in earlier]


def _first_value(header: bytes, lower: bytes, name: bytes) -> bytes | None:
    """Quicker than splitting the header. `lower` is a line feed and then the header in lower case."""
    if (at := lower.find(name)) < 0 or not (field := _FIELD_STARTS[name].search(lower, at - 1)):
        return None
    end = _FIELD_END.search(header, field.end() - 1)
    return header[field.end() - 1 : end.start() if end else None]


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

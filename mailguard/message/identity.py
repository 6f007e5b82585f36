"""What makes two copies the same message, though one has been tagged, delivered and stored in an mbox.

Stored lessons are found by this digest, so its recipe is part of the store's format.
"""

import hashlib
import re

from mailguard.message.fields import Field
from mailguard.message.grammar import (
    COLON_AFTER_NAME,
    FIELD_NAME_BYTE,
    FOLD,
    FROM_LINE_START,
    UTF8_BOM,
    either,
    optional,
)
from mailguard.message.lines import STEP, give_way, search_in_steps, with_line_feeds
from mailguard.message.subject import without_tag

_IDENTIFYING_FIELDS = ("message-id", "date", "from", "to")
_BLANKS = b" \t\r\n\0"
# An envelope line, or a byte-order mark from an editor, may come first.
_FROM_LINE = FROM_LINE_START + rb"(?!\s*+:).*+\n"
_PREAMBLE = re.compile(optional(UTF8_BOM) + optional(_FROM_LINE))
# Servers start the body at the first line that is no header, blank or not.
_HEADER_LINE = either(FIELD_NAME_BYTE + b"++" + COLON_AFTER_NAME, FOLD)
_HEADER_END = re.compile(rb"\n(?!%b)" % _HEADER_LINE)
_FIRST_FIELD = re.compile(_HEADER_LINE)
_ABSENT = re.compile(rb"absent=([a-z,-]+)")


def absent_stamps(header: bytes) -> list[str]:
    """The identifying fields that a server may yet add. Our header lists them, to be discounted later."""
    lower = b"\n" + header.lower()
    missing = [name for name in _IDENTIFYING_FIELDS if not re.search(rb"\n%b[ \t]*:" % name.encode(), lower)]
    return missing if "message-id" in missing else [name for name in missing if name == "date"]


def digest(raw: bytes, fields: list[Field], subject_tag: str = "") -> bytes:
    """16 bytes from the subject, the body and the sender's identifying fields. `fields` are its own."""
    named = dict(reversed(fields))
    if absent := _ABSENT.search(named.get(b"x-mailguard", b"")):
        for name in absent[1].split(b","):
            named.pop(name, None)
    # Servers rewrite addresses, so those count only where there is no Message-ID.
    names = _IDENTIFYING_FIELDS[:2] if b"message-id" in named else _IDENTIFYING_FIELDS
    parts = [named.get(name.encode(), b"") for name in names]
    parts.append(without_tag(named.get(b"subject", b""), subject_tag))
    # Blank space goes, since line ends change and long lines get folded.
    hasher = hashlib.sha256(b"\n".join(part.translate(None, _BLANKS) for part in parts) + b"\n")
    body = _body_start(raw)
    if (repaired := with_line_feeds(raw, body)) is not raw:
        raw, body = repaired, _body_start(repaired)
    for at in range(body, len(raw), STEP):
        if at > body:
            give_way()
        # So does ">", which an mbox puts before "From ".
        hasher.update(raw[at : at + STEP].translate(None, _BLANKS + b">"))
    return hasher.digest()[:16]


def _body_start(raw: bytes) -> int:
    preamble = _PREAMBLE.match(raw)
    start = preamble.end() if preamble else 0
    if not _FIRST_FIELD.match(raw, start):
        return start
    end = search_in_steps(_HEADER_END, raw, start, len(raw))
    return end.end() if end else len(raw)

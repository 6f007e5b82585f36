"""A hash of all that a message says, which stays the same while mail servers hand it on. No I/O.

Unlike the digest in `identity.py`, it changes with any header or byte that a reader could see.
"""

import hashlib
import re
from collections.abc import Iterator

from mailguard.message.grammar import COLON_AFTER_NAME, FIELD_NAME_BYTE

# A field that is cut off by this bound still counts, as part of the body.
_MOST_FIELDS = 5000
_FIELD = re.compile(rb"(%b++)%b(.*+(?:\n[ \t].*+)*+)\n" % (FIELD_NAME_BYTE, COLON_AFTER_NAME))
_MBOX_LINE = re.compile(rb"(?:From .*\n)?")
# Servers put these on top.
_TRACE = re.compile(
    rb"received(-spf)?|delivered-to|delivery-date|(x-)?envelope-(to|from)|x-original-to|dkim-signature|arc-.*"
)
# Servers and filters add, replace or drop these anywhere.
_UNSTABLE = re.compile(
    rb"return-path|(resent-)?bcc|content-length|authentication-results|(dkim|dmarc)-filter"
    rb"|x-.*(mailguard|spam|virus|scan|greylist|amavis|clamav).*"
)
# Where one is missing, a server adds it last.
_STAMPS = (b"message-id", b"date")
_LINE_BYTES = 998
_LONG_LINE = re.compile(rb"(?m)^.{%d}.+" % _LINE_BYTES)


def fingerprints(raw: bytes, top: bytes = b"") -> Iterator[bytes]:
    """The message's fingerprint, then those that it had if its last fields are a server's stamps.

    Trace fields count only below the first field named `top`.
    """
    text = _LONG_LINE.sub(_folded, raw.replace(b"\r\n", b"\n").replace(b"\r", b"\n")) + b"\n"
    mbox_line = _MBOX_LINE.match(text)
    at, is_below, fields = mbox_line.end() if mbox_line else 0, False, []
    for _ in range(_MOST_FIELDS):
        if not (field := _FIELD.match(text, at)):
            break
        at, name = field.end(), field[1].lower()
        is_below = is_below or name == top
        if not (_UNSTABLE.fullmatch(name) or (not is_below and _TRACE.fullmatch(name))):
            fields.append((name, field[2].strip()))
    body = hashlib.sha256(text[at:].removeprefix(b"\n").rstrip(b"\n")).digest()
    for _ in range(len(_STAMPS) + 1):
        yield hashlib.sha256(body + b"\n".join(map(b":".join, fields))).digest()
        last = fields.pop()[0] if fields else b""
        if last not in _STAMPS or last in dict(fields):
            return


def _folded(long_line: re.Match[bytes]) -> bytes:
    """The line as Postfix folds it for the next server."""
    line, step = long_line[0], _LINE_BYTES - 1
    rest = (line[at : at + step] for at in range(_LINE_BYTES, len(line), step))
    return b"\n ".join((line[:_LINE_BYTES], *rest))

"""Who a message claims to be from, and what it answers."""

import re

from mailguard.message.fields import Field, decode_field

_MAX_REFERENCES = 20
_MESSAGE_ID = re.compile(rb"<([^<>\s]{1,500})>")
_MAX_FROM_BYTES = 4096
_MAX_FROM_FIELDS = 10

_ESCAPED = rb"\\."
_QUOTED = rb'"(?:[^"\\]|%b)*+"' % _ESCAPED
_COMMENT_AROUND = rb"\((?:[^()\\]|\\.|%b)*+\)"
_COMMENT = _COMMENT_AROUND % (_COMMENT_AROUND % (_COMMENT_AROUND % _ESCAPED))  # Three deep.
_LITERAL = rb"\[[\w.:]{1,60}\]"
_ATOM = rb'[^\s"\\<>(),;:\[]++'
_WORD = rb"(?:%b|%b|%b|%b)++" % (_ATOM, _QUOTED, _ESCAPED, _LITERAL)
_BRACKETED = rb'<(?:[^<>"\\]|%b|%b)*+>' % (_QUOTED, _ESCAPED)
# A quote or a bracket that is never closed matches nothing, and so hides nothing.
_PIECE = re.compile(
    rb"(?P<comment>%b)|(?P<bracketed>%b)|(?P<comma>[,;])|(?P<word>%b)" % (_COMMENT, _BRACKETED, _WORD), re.S
)
_QUOTED_TEXT = re.compile(_QUOTED, re.S)
_QUOTING = re.compile(rb'\\(.)|"', re.S)

_Mailbox = tuple[bytes, bytes]
"""A display name and an address, as they stand in the header."""


def from_addresses(fields: list[Field]) -> list[str]:
    """The address of each author, as written. It is empty where there is none that can be read."""
    return [address.decode(errors="replace") for _, address in _authors(fields)]


def from_mailboxes(fields: list[Field]) -> list[tuple[str, str]]:
    """Each author's decoded display name, and their address as in `from_addresses`."""
    return [(_display_name(name), address.decode(errors="replace")) for name, address in _authors(fields)]


def _authors(fields: list[Field]) -> list[_Mailbox]:
    values = [value for name, value in fields if name == b"from"]
    authors = []
    for value in values[:_MAX_FROM_FIELDS]:
        start = value[:_MAX_FROM_BYTES]
        authors += _mailboxes(start) or _mailboxes(_closed_up(start)) or [(start, b"")]
        if len(value) > _MAX_FROM_BYTES:
            # Padding must not make one author of several.
            authors.append((b"", b""))
    return authors


def _mailboxes(value: bytes) -> list[_Mailbox]:
    """All before `<address>` is its display name, back to a comma that follows another address."""
    found: list[_Mailbox] = []
    bare: list[bytes] = []
    name_start, comment = 0, b""
    for piece in _PIECE.finditer(value):
        kind, text = piece.lastgroup, piece[0]
        if kind == "word" and _is_address(text):
            bare.append(text)
        elif kind == "comment":
            comment = text[1:-1]
        elif kind == "bracketed" and (addresses := _addresses_in(text[1:-1])):
            found += [(value[name_start : piece.start()], address) for address in addresses]
            bare, name_start, comment = [], piece.end(), b""
        elif kind == "comma" and bare:
            found += [(comment, address) for address in bare]
            bare, name_start, comment = [], piece.end(), b""
    return found + [(comment, address) for address in bare]


def _addresses_in(text: bytes) -> list[bytes]:
    pieces = _PIECE.finditer(_closed_up(text))
    return [piece[0] for piece in pieces if piece["word"] and _is_address(piece[0])]


def _closed_up(text: bytes) -> bytes:
    """The obsolete syntax allows blanks around the @."""
    return b"@".join(map(bytes.strip, text.split(b"@")))


def _is_address(word: bytes) -> bool:
    return b"@" in word and b"@" in _QUOTED_TEXT.sub(b"_", word).strip(b"@")


def _display_name(raw: bytes) -> str:
    name = decode_field(_QUOTING.sub(rb"\1", raw.lstrip(b",; \t\r\n")))
    return " ".join(name.decode(errors="replace").split())


def own_message_id(fields: list[Field]) -> bytes:
    found = next((_MESSAGE_ID.search(value) for name, value in fields if name == b"message-id"), None)
    return found[1] if found else b""


def answered_message_ids(fields: list[Field]) -> list[bytes]:
    values = b" ".join([value for name, value in fields if name in (b"in-reply-to", b"references")])
    found: list[bytes] = _MESSAGE_ID.findall(values)
    return found if len(found) <= 2 * _MAX_REFERENCES else found[:_MAX_REFERENCES] + found[-_MAX_REFERENCES:]

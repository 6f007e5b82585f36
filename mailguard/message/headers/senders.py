"""Who a message claims to be from, and what it answers."""

import re

from mailguard.message.headers.field_text import shown_text
from mailguard.message.headers.fields import Field, decode_field
from mailguard.message.mime.charsets import ESCAPE, to_utf8

_MAX_REFERENCES = 20
_MESSAGE_ID = re.compile(rb"<([^<>\s]{1,500})>")
_MAX_FROM_BYTES = 4096
_MAX_FROM_FIELDS = 10
MAX_AUTHOR_DOMAINS = 3
"""How many domains are checked. A forger may add authors beside the one that the reader is shown."""
PAST_LIMITS = "(unread)"
"""Stands among the authors for the part of From that is past the limits."""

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
# Only for speed: Ann <ann@example.org>, with nothing in it that needs the whole grammar.
_PLAIN_NAME = rb'[^"\\<>()\[@]*+'
_USUAL_FROM = re.compile(rb'(%b(?:"[^"\\]*+"%b)?)<([\w.+=-]++@[\w.-]++)>\s*+' % (_PLAIN_NAME, _PLAIN_NAME))
_USUAL_ADDRESS = re.compile(rb"\s*+([\w.+=-]++@[\w.-]++)\s*+")
_QUOTED_TEXT = re.compile(_QUOTED, re.S)
_COMMENTS = re.compile(_COMMENT, re.S)
_QUOTING = re.compile(rb'\\(.)|"', re.S)

_Mailbox = tuple[bytes, bytes]
"""A display name and an address, as they stand in the header."""


def from_addresses(fields: list[Field]) -> list[str]:
    """The address of each author, as written. It is empty where there is none that can be read."""
    return [address.decode(errors="replace") for _, address in _authors(fields)]


def from_mailboxes(fields: list[Field], charset: bytes = b"") -> list[tuple[str, str]]:
    """Each author's decoded display name, and their address as in `from_addresses`."""
    return [
        (_display_name(name, charset), address.decode(errors="replace")) for name, address in _authors(fields)
    ]


def _authors(fields: list[Field]) -> list[_Mailbox]:
    values = [value for name, value in fields if name == b"from"]
    authors = []
    for value in values[:_MAX_FROM_FIELDS]:
        start = value[:_MAX_FROM_BYTES]
        authors += _mailboxes(start) or _mailboxes(_closed_up(start)) or _in_disguise(start) or [(start, b"")]
    if len(values) > _MAX_FROM_FIELDS or any(len(value) > _MAX_FROM_BYTES for value in values):
        # Padding must not make one author of several.
        authors.append((b"", PAST_LIMITS.encode()))
    return authors


def _in_disguise(value: bytes) -> list[_Mailbox]:
    """Some mail programs find an address inside an encoded word."""
    return _mailboxes(decode_field(value)) if b"=?" in value else []


def from_texts(fields: list[Field], charset: bytes = b"") -> list[str]:
    """All that From shows beside its addresses, with its comments and without: wherever a name may stand."""
    texts: list[str] = []
    for value in [value[:_MAX_FROM_BYTES] for name, value in fields if name == b"from"][:_MAX_FROM_FIELDS]:
        shown = _PIECE.sub(
            lambda piece: b";" if piece["bracketed"] or _is_address(piece["word"] or b"") else piece[0], value
        )
        texts += _display_name(shown, charset), _display_name(_COMMENTS.sub(b" ", shown), charset)
    return list(dict.fromkeys(texts))


def _mailboxes(value: bytes) -> list[_Mailbox]:
    """All before `<address>` is its display name, back to a comma that follows another address."""
    if usual := _USUAL_FROM.fullmatch(value):
        return [(usual[1], usual[2])]
    if usual := _USUAL_ADDRESS.fullmatch(value):
        return [(b"", usual[1])]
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
    if usual := _USUAL_ADDRESS.fullmatch(text):
        return [usual[1]]
    pieces = _PIECE.finditer(_closed_up(text))
    return [piece[0] for piece in pieces if piece["word"] and _is_address(piece[0])]


def _closed_up(text: bytes) -> bytes:
    """The obsolete syntax allows comments and blanks around the @ and the dots."""
    if b"(" in text:
        text = _PIECE.sub(lambda piece: b" " if piece["comment"] else piece[0], text)
    for sign in (b"@", b"."):
        text = sign.join(map(bytes.strip, text.split(sign)))
    return text


def _is_address(word: bytes) -> bool:
    return b"@" in word and b"@" in _QUOTED_TEXT.sub(b"_", word).strip(b"@")


def _display_name(raw: bytes, charset: bytes) -> str:
    # In Shift JIS and Big5, a backslash may be half of a character.
    utf8 = raw if raw.isascii() and ESCAPE not in raw else to_utf8(raw, charset)
    utf8 = utf8.lstrip(b",; \t\r\n")
    unquoted = _QUOTING.sub(rb"\1", utf8) if b"\\" in utf8 else utf8.replace(b'"', b"")
    return " ".join(shown_text(unquoted, charset).split())


def addressees(fields: list[Field]) -> list[str]:
    """The addresses in To and Cc, as written."""
    return [address.decode(errors="replace") for _, address in _addressed(fields)]


def addressees_names(fields: list[Field]) -> dict[str, str]:
    """The display names in To and Cc, by address in lower case."""
    return {
        address.decode(errors="replace").lower(): _display_name(name, b"")
        for name, address in _addressed(fields)
        if name
    }


def _addressed(fields: list[Field]) -> list[_Mailbox]:
    values = [value[:_MAX_FROM_BYTES] for name, value in fields if name in (b"to", b"cc")][:_MAX_FROM_FIELDS]
    return [mailbox for value in values for mailbox in _mailboxes(value)]


def reply_address(named: dict[bytes, bytes]) -> str:
    """The first address in Reply-To, if there is one."""
    mailboxes = _mailboxes(value[:_MAX_FROM_BYTES]) if (value := named.get(b"reply-to")) else []
    return mailboxes[0][1].decode(errors="replace").lower() if mailboxes else ""


def parent_message_id(fields: list[Field]) -> bytes:
    """The id of the message that this one answers or forwards."""
    in_reply_to = [field for field in fields if field[0] == b"in-reply-to"]
    return (answered_message_ids(in_reply_to) or answered_message_ids(fields) or [b""])[-1]


def own_message_id(fields: list[Field]) -> bytes:
    found = next((_MESSAGE_ID.search(value) for name, value in fields if name == b"message-id"), None)
    return found[1] if found else b""


def answered_message_ids(fields: list[Field]) -> list[bytes]:
    values = b" ".join([value for name, value in fields if name in (b"in-reply-to", b"references")])
    found: list[bytes] = _MESSAGE_ID.findall(values)
    return found if len(found) <= 2 * _MAX_REFERENCES else found[:_MAX_REFERENCES] + found[-_MAX_REFERENCES:]

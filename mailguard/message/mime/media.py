"""How to read a part, from its Content-Type, and the names under which it could be saved."""

import re

from msgspec import Struct

from mailguard.core.memo import Memo
from mailguard.message.grammar import FOLD, LINE_END, optional
from mailguard.message.headers.fields import Field, all_parameters, decode_field, parameters

TEXT, HTML, MULTIPART, MESSAGE, OTHER, CALENDAR, SIGNED, TNEF = range(8)
TNEF_SIGNATURE = b"\x78\x9f\x3e\x22"

# RFC 2045: type "/" subtype. Senders also put quotes or a comment first, and leave out the subtype.
_BLANKS_AND_QUOTES = rb"""[\s"']*"""
_COMMENT = rb"\([^)]*\)\s*"
_TYPE = _SUBTYPE = rb"([\w.+-]+)"
_MEDIA_TYPE = re.compile(_BLANKS_AND_QUOTES + optional(_COMMENT) + _TYPE + optional(rb"\s*/\s*" + _SUBTYPE))
# vCards fold long lines as headers do.
_FOLDED_LINE_BREAK = LINE_END + FOLD
# RFC 3676 with DelSp=yes: a space ends a line that goes on, after the next one's quote marks and stuffing.
_FLOWED_LINE_BREAK = b" " + LINE_END + b">* ?"

_MARKED_UP = (b"html", b"x-amp-html", b"xhtml+xml", b"svg+xml", b"enriched", b"richtext")
_WHOLE_MESSAGES = (b"rfc822", b"global", b"news", b"partial")
_NOT_TEXT = (b"application", b"audio", b"font", b"image", b"model", b"video")
_FOLDED = (b"vcard", b"x-vcard")
_SUBTYPES = {
    **dict.fromkeys(_MARKED_UP, HTML),
    **dict.fromkeys((b"calendar", b"x-vcalendar", b"ics"), CALENDAR),
    **dict.fromkeys((b"pkcs7-mime", b"x-pkcs7-mime"), SIGNED),
    **dict.fromkeys((b"ms-tnef", b"vnd.ms-tnef"), TNEF),
    b"pgp": TEXT,
}
_ENDINGS = {
    **dict.fromkeys((b"htm", b"html", b"shtml", b"xhtml", b"xht", b"svg"), HTML),
    **dict.fromkeys((b"eml", b"mht", b"mhtml"), MESSAGE),
    **dict.fromkeys((b"ics", b"ical", b"vcs"), CALENDAR),
    b"txt": TEXT,
    b"p7m": SIGNED,
    b"dat": TNEF,
    b"tnef": TNEF,
}
_NAMING_FIELDS = (b"content-type", b"content-disposition", b"")
"""A line that is no field may be a fold that has lost its blank."""
# name=3D"a.exe" has been through quoted-printable, and name='a.exe' has the wrong quotes.
_ODD_QUOTES = re.compile(rb"""(?:3[dD])?"([^"]*).*|'(.*)'""", re.DOTALL)


class Media(Struct, frozen=True):
    kind: int
    type: bytes
    charset: bytes
    boundary: bytes
    name: bytes
    soft_break: bytes
    """A pattern for the line breaks that a client takes out, if there are any."""


def kind_by_name(name: bytes, declared: int) -> int:
    kind = _ENDINGS.get(name.rpartition(b".")[2].lower(), declared)
    return kind if declared == OTHER or (declared == TEXT and kind in (MESSAGE, CALENDAR)) else declared


def _media(value: bytes) -> Media:
    match, options = _MEDIA_TYPE.match(value[:1000].lower()), parameters(value)
    main, sub = match.groups(b"") if match else (b"", b"")
    if main == b"multipart":
        kind = MULTIPART
    elif main == b"message" and sub in _WHOLE_MESSAGES:
        kind = MESSAGE
    elif (sub or main) in _SUBTYPES:
        kind = _SUBTYPES[sub or main]
    else:
        kind = OTHER if main in _NOT_TEXT and sub not in _FOLDED else TEXT
    soft_break = b""
    if sub in _FOLDED:
        soft_break = _FOLDED_LINE_BREAK
    elif options.get(b"delsp", b"").lower() == b"yes":
        soft_break = _FLOWED_LINE_BREAK
    charset = options.get(b"charset", b"")[:40].strip(b"'")
    boundary, name = options.get(b"boundary", b""), options.get(b"name", b"")
    return Media(kind, main + b"/" + sub if sub else main, charset, boundary, name, soft_break)


CONTENT_TYPES = Memo(_media)


def possible_names(fields: list[Field]) -> list[bytes]:
    """Every `name` and `filename`, once each and in UTF-8: mail programs differ on a malformed header."""
    names: dict[bytes, None] = {}
    for field, value in fields:
        if field in _NAMING_FIELDS and b"name" in value.lower():
            for parameter, name in all_parameters(b";" + value):
                if parameter in (b"name", b"filename"):
                    odd = _ODD_QUOTES.fullmatch(name)
                    names[odd[1] or odd[2] or name if odd else name] = None
    return [decode_field(name) for name in names if name]

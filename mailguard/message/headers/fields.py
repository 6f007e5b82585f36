"""Header fields: splitting them, their encoded words and their parameters."""

import binascii
import codecs
import re
from urllib.parse import unquote_to_bytes

from mailguard.message.grammar import COLON_AFTER_NAME, FIELD_NAME_BYTE, FOLD, captured, either, optional
from mailguard.message.lines import blank_line, search_in_steps
from mailguard.message.mime.charsets import ESCAPE, to_utf8
from mailguard.message.mime.decoding import from_base64

MAX_FIELDS = 1000
MAX_HEADER_BYTES = 256 * 1024
MAX_PARAMETERS = 200
_MAX_PARAMETER_BYTES = 16 * 1024

Field = tuple[bytes, bytes]

OVERFLOW = b"too-many-headers"
"""The name of a last, empty field that stands for those past the limits."""

# The start of a field, with its name as a group, or of any other line that is no fold.
_FIELD_START = captured(FIELD_NAME_BYTE + b"{1,200}+") + COLON_AFTER_NAME
_LINE_START = re.compile(rb"\n" + either(_FIELD_START, b"(?!%b)" % FOLD))

_ESSENTIAL_NAME = captured(
    b"content-type", b"content-disposition", b"content-transfer-encoding", b"subject", b"from"
)
_LINE = rb".{0,900}"
_FOLDED_VALUE = _LINE + rb"(?:\n%b%b){0,9}" % (FOLD, _LINE)
_ESSENTIAL = rb"(?i)\n" + _ESSENTIAL_NAME + rb"[ \t]{0,80}:" + captured(_FOLDED_VALUE)
_MAX_ESSENTIAL = 20

# RFC 2047: "=?" charset "?" encoding "?" encoded-text "?=". RFC 2231 adds a language after the charset.
_CHARSET = rb"([^?\s*]{0,40})"
_LANGUAGE = optional(rb"\*[\w-]*")
_ENCODING = rb"([bBqQ])"
# Mailers leave blanks and a few question marks in it, though neither is allowed.
_ENCODED_TEXT = rb"([^?]*+(?:\?(?!=)[^?]*+){0,3})"
_ENCODED_WORD = rb"=\?%b%b\?%b\?%b\?=" % (_CHARSET, _LANGUAGE, _ENCODING, _ENCODED_TEXT)
_ENCODED_RUN = re.compile(rb"%b(?:\s*%b)*" % (_ENCODED_WORD, _ENCODED_WORD))
_ENCODED_WORDS = re.compile(_ENCODED_WORD)

# RFC 2231: name ["*" section number] ["*" if percent-encoded] "=" value. The ";" before it may be missing.
_PARAMETER_NAME = rb"[\w-]{1,40}"
_SECTION = optional(rb"\*(\d{1,3})")
_EXTENDED = rb"(\*)?"
_QUOTED_VALUE = rb'"((?:[^"\\]|\\.)*)"?'
_BARE_VALUE = rb"([^;]*)"
_VALUE = rb"\s{0,80}=\s*" + either(_QUOTED_VALUE, _BARE_VALUE)
_PARAMETER = re.compile(rb"[;\s]" + captured(_PARAMETER_NAME) + _SECTION + _EXTENDED + _VALUE, re.DOTALL)
# A bare value may hold blanks, but ends at a comment or at the next parameter.
_UNQUOTED_END = re.compile(rb"\s" + either(rb"\(", _PARAMETER_NAME + b"="))
_ESCAPED = re.compile(rb"\\(.)")


def split_fields(raw: bytes, start: int = 0, end: int | None = None) -> list[Field]:
    """(name in lower case, value with its folds) for each field. A line that is no field has no name."""
    end = len(raw) if end is None else end
    is_whole = end - start <= MAX_HEADER_BYTES
    header = raw[start : end if is_whole else start + MAX_HEADER_BYTES]
    pieces = _LINE_START.split(b"\n" + header.removeprefix(codecs.BOM_UTF8), MAX_FIELDS)
    try:
        fields = list(zip(map(bytes.lower, pieces[1::2]), pieces[2::2], strict=True))
    except TypeError:  # A line without a name gives None.
        fields = [
            ((name or b"").lower(), value) for name, value in zip(pieces[1::2], pieces[2::2], strict=True)
        ]
    if is_whole and len(fields) < MAX_FIELDS:
        return fields
    # Padding must not hide the fields that say how to read the body.
    essential: dict[bytes, bytes] = {}
    for _ in range(_MAX_ESSENTIAL):
        if not (found := search_in_steps(re.compile(_ESSENTIAL), raw, start, end)):
            break
        essential.setdefault(found[1].lower(), found[2])
        start = found.end()
    return [*essential.items(), *fields, (OVERFLOW, b"")]


def fields_of(raw: bytes) -> list[Field]:
    """The fields of a whole message."""
    return split_fields(raw, 0, blank_line(raw, 0, len(raw))[0])


def decode_field(value: bytes, charset: bytes = b"") -> bytes:
    """A field's text on one line in UTF-8, from raw bytes in `charset` and RFC 2047 encoded words alike."""
    value = value.translate(None, b"\r\n")
    if not value.isascii() or ESCAPE in value:
        value = to_utf8(value, charset)
    return _ENCODED_RUN.sub(_decode_run, value) if b"=?" in value else value


def _decode_run(run: re.Match[bytes]) -> bytes:
    # Mailers cut words in the middle of a character, so neighbours in one charset are decoded together.
    joined: list[tuple[bytes, bytes]] = []
    for charset, encoding, text in _ENCODED_WORDS.findall(run[0]):
        data = from_base64(text) if encoding in b"bB" else binascii.a2b_qp(text, header=True)
        if joined and joined[-1][0] == charset:
            data = joined.pop()[1] + data
        joined.append((charset, data))
    return b"".join(to_utf8(data, charset) for charset, data in joined)


def parameters(value: bytes) -> dict[bytes, bytes]:
    """The parameters of a Content-Type or Content-Disposition. Of two with one name, the first counts."""
    return dict(reversed(all_parameters(value)))


def all_parameters(value: bytes) -> list[Field]:
    """First those in RFC 2231's form, with their pieces joined and in UTF-8, and then the plain ones."""
    value = value[:_MAX_PARAMETER_BYTES].translate(None, b"\r\n")
    plain: list[Field] = []
    other_readings: list[Field] = []
    pieces: dict[tuple[bytes, bool], dict[int, tuple[bytes, bytes]]] = {}
    for name, number, starred, quoted, bare in _PARAMETER.findall(value)[:MAX_PARAMETERS]:
        name, text = name.lower(), _ESCAPED.sub(rb"\1", quoted) if b"\\" in quoted else quoted
        if bare:
            text, *rest = _UNQUOTED_END.split(bare, 1)
            text = text.strip()
            if rest:
                # Some programs read on to the semicolon: name=scan (1).exe
                other_readings.append((name, bare.strip()))
        if number or starred:
            sections = pieces.setdefault((name, bool(number)), {})
            if replaced := sections.get(int(number or 0)):
                other_readings.append((name, _joined([replaced])))
            sections[int(number or 0)] = (starred, text)
        else:
            plain.append((name, text))
    joined = [
        (name, _joined([piece for _, piece in sorted(found.items())])) for (name, _), found in pieces.items()
    ]
    return joined + plain + other_readings


def has_unread_parameters(value: bytes) -> bool:
    return len(value) > _MAX_PARAMETER_BYTES or len(_PARAMETER.findall(value)) > MAX_PARAMETERS


def _joined(pieces: list[tuple[bytes, bytes]]) -> bytes:
    charset, data = b"", b""
    for starred, text in pieces:
        if starred and not data and text.count(b"'") >= 2:
            charset, _language, text = text.split(b"'", 2)
        data += unquote_to_bytes(text) if starred else text
    return to_utf8(data, charset)

"""Header fields: splitting them, their encoded words and their parameters."""

import binascii
import codecs
import re
from urllib.parse import unquote_to_bytes

from mailguard.message.charsets import ESCAPE, to_utf8
from mailguard.message.decoding import from_base64
from mailguard.message.lines import search_in_steps

MAX_FIELDS = 1000
MAX_HEADER_BYTES = 256 * 1024
MAX_PARAMETERS = 200

Field = tuple[bytes, bytes]

OVERFLOW = b"too-many-headers"
"""The name of a last, empty field that stands for those past the limits."""

_LINE_START = re.compile(rb"\n(?:([!-9;-~]{1,200}+)[ \t]*+:|(?![ \t]))")
_ESSENTIAL = (
    rb"(?i)\n(content-type|content-transfer-encoding|subject|from):(.{0,900}(?:\n[ \t].{0,900}){0,9})"
)
_MAX_ESSENTIAL = 20
_ENCODED_WORD = rb"=\?([^?\s*]{0,40})(?:\*[\w-]*)?\?([bBqQ])\?([^?]*+(?:\?(?!=)[^?]*+){0,3})\?="
_ENCODED_RUN = re.compile(rb"%b(?:\s*%b)*" % (_ENCODED_WORD, _ENCODED_WORD))
_ENCODED_WORDS = re.compile(_ENCODED_WORD)
_PARAMETER = re.compile(
    rb"""[;\s]([\w-]{1,40})(?:\*(\d{1,3}))?(\*)?\s{0,80}=\s*(?:"((?:[^"\\]|\\.)*)"?|([^;]*))""", re.DOTALL
)
_UNQUOTED_END = re.compile(rb"\s(?:\(|[\w-]{1,40}=)")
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
    """The parameters of a Content-Type or Content-Disposition, RFC 2231's pieces and charsets included."""
    value = value[:16384].translate(None, b"\r\n")
    found: dict[bytes, bytes] = {}
    pieces: dict[bytes, dict[int, tuple[bytes, bytes]]] = {}
    for name, number, starred, quoted, bare in _PARAMETER.findall(value)[:MAX_PARAMETERS]:
        text = _ESCAPED.sub(rb"\1", quoted) if b"\\" in quoted else quoted
        if bare:
            text = _UNQUOTED_END.split(bare, 1)[0].strip()
        if number or starred:
            pieces.setdefault(name.lower(), {})[int(number or 0)] = (starred, text)
        else:
            found.setdefault(name.lower(), text)
    for name, numbered in pieces.items():
        charset, data = b"", b""
        for _, (starred, text) in sorted(numbered.items()):
            if starred and not data and text.count(b"'") >= 2:
                charset, _language, text = text.split(b"'", 2)
            data += unquote_to_bytes(text) if starred else text
        found[name] = to_utf8(data, charset)
    return found

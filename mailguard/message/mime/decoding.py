"""Undoes transfer encodings as leniently as mail clients do."""

import binascii
import contextlib
import re

import pybase64

from mailguard.message.grammar import either

MAX_PIECES = 100_000
"""A bound on splitting and substituting, which cost a hundred bytes of memory for each piece."""

_ALPHABET = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/="
_NOT_BASE64 = bytes(range(256)).translate(None, _ALPHABET)
_NOT_CONTROLS = bytes(range(32, 256)) + b"\0\t\n\f\r\x0e\x0f\x1b"
# Quoted-printable's soft line break is "=" at the end of a line. binascii knows none with blanks between,
# and after "=" and a bare CR it would drop everything up to the next line feed.
_PADDED_LINE_END = rb"[ \t]{1,80}(?:\r\n?|\n)"
_BARE_CR = rb"\r(?!\n)"
_ODD_SOFT_BREAK = re.compile(rb"=(?![^ \t\r])" + either(_PADDED_LINE_END, _BARE_CR))
_UU_BEGIN = rb"(?m)^begin [0-7]{1,4} .*\n"
_PADDED_START = rb"\s*+[\w+/]{6,}+="
_SHORT_BYTES = 40


def from_base64(data: bytes) -> bytes:
    """Stray characters are skipped, and padding may be missing or come in the middle."""
    # Sound base64 needs none of that, and pybase64 is many times quicker than binascii.
    with contextlib.suppress(binascii.Error):
        return pybase64.b64decode(data, validate=True, ignorechars=b"\r\n")
    letters = data.translate(None, _NOT_BASE64).replace(b"==", b"=")
    pieces = letters.split(b"=", _most_pieces(letters))
    pieces[-1] = pieces[-1].replace(b"=", b"")
    return b"".join(
        binascii.a2b_base64(piece[: -1 if len(piece) % 4 == 1 else None] + b"==") for piece in pieces
    )


def _most_pieces(data: bytes) -> int:
    """In proportion to the size, so that many small parts cost no more than a large one."""
    return min(len(data) // 32 + 40, MAX_PIECES)


def undo_transfer_encoding(data: bytes, encoding: bytes, is_text: bool = True) -> bytes:
    if not encoding or encoding.endswith(b"bit"):
        return data
    if b"quoted" in encoding:
        return binascii.a2b_qp(_ODD_SOFT_BREAK.sub(b"=\n", data, MAX_PIECES))
    if b"64" in encoding:
        decoded = from_base64(data)
        if not is_text:
            return decoded
        is_clean = len(data) > _SHORT_BYTES and not data.translate(None, _ALPHABET + b"\r\n")
        return (
            decoded if is_clean and _text_likeness(decoded) > 0.9 * len(decoded) else _salvage(data, decoded)
        )
    return _from_uuencode(data) if b"uue" in encoding else data


def _text_likeness(data: bytes) -> int:
    """The length for text. Below zero for noise, a tenth of which is control characters."""
    return len(data) - 16 * len(data.translate(None, _NOT_CONTROLS))


def _salvage(data: bytes, decoded: bytes) -> bytes:
    """The text of damaged base64, then any lines that never were encoded: a banner, a footer, or all."""
    if decoded.isascii() and _text_likeness(decoded) == len(decoded) > _SHORT_BYTES:
        return decoded
    coded: list[bytes] = []
    plain: list[bytes] = []
    for line in data.split(b"\n", _most_pieces(data)):
        (plain if _is_plain(line.strip()) else coded).append(line)
    for_urls = data.replace(b"-", b"+").replace(b"_", b"/")
    # Decoding each line by itself gets back in step after a lost character.
    by_line = b"".join(line for line in map(from_base64, coded) if _text_likeness(line) > 0)
    best = max(decoded, from_base64(b"".join(coded)), by_line, from_base64(for_urls), key=_text_likeness)
    if _text_likeness(best) <= 0:
        best = decoded if coded or re.match(_PADDED_START, data) else b""
    return b"\n".join((best, *plain))


def _is_plain(line: bytes) -> bool:
    is_word = line.isalpha() and (line.islower() or line.istitle() or line.isupper())
    return is_word or bool(line.translate(None, _ALPHABET))


def _from_uuencode(data: bytes) -> bytes:
    if not (begin := re.search(_UU_BEGIN, data)):
        return data
    decoded = []
    for line in data[begin.end() :].split(b"\n", _most_pieces(data)):
        try:
            decoded.append(binascii.a2b_uu(line.rstrip() or b"`"))
        except binascii.Error:
            break
    return b"".join(decoded)

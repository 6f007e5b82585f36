"""Undoes transfer encodings and charsets as leniently as mail clients do."""

import binascii
import re

import webencodings

_NOT_BASE64 = bytes(
    set(range(256)) - set(b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/=")
)
_PADDED_SOFT_BREAK = re.compile(rb"=[ \t]{1,80}(?=\r?\n)")
# A list server's footer, added in plain text below base64: the first line with a gap between two words.
_FOOTER = re.compile(rb"\n\r?\n[^\n]{0,80}(?:\n[^\n]{0,80}){0,3}?\w[,:]? \w")
_UU_BEGIN = re.compile(rb"^begin [0-7]+ .*\n", re.MULTILINE)
_MAX_PIECES = 100_000
_ESCAPE = 0x1B

# Labels that mail clients read but that browsers, and so webencodings, refuse or read more narrowly.
_MAIL_CODECS = {
    "gbk": "gb18030",
    "iso-2022-jp": "iso2022_jp_ext",
    "iso-2022-jp-2": "iso2022_jp_2",
    "iso-2022-kr": "iso2022_kr",
    "hz-gb-2312": "hz",
    "utf-7": "utf-7",
    "unicode-1-1-utf-7": "utf-7",
    "utf-32": "utf-32",
    "cp850": "cp850",
    "ibm850": "cp850",
    "cp932": "cp932",
    "cp936": "gb18030",
    "cp949": "cp949",
}
# Senders write these whatever the bytes are.
_UNINFORMATIVE = ("windows-1252", "replacement", "x-user-defined")


def from_base64(data: bytes) -> bytes:
    """Stray characters are skipped, and padding may be missing or come in the middle."""
    pieces = data.translate(None, _NOT_BASE64).replace(b"==", b"=").split(b"=", _MAX_PIECES)[:_MAX_PIECES]
    return b"".join(
        binascii.a2b_base64(piece[: -1 if len(piece) % 4 == 1 else None] + b"==") for piece in pieces
    )


def _from_uuencode(data: bytes) -> bytes:
    if not (begin := _UU_BEGIN.search(data)):
        return data
    decoded = []
    for line in data[begin.end() :].split(b"\n", _MAX_PIECES):
        try:
            decoded.append(binascii.a2b_uu(line.rstrip() or b"`"))
        except binascii.Error:
            break
    return b"".join(decoded)


def undo_transfer_encoding(data: bytes, encoding: bytes) -> bytes:
    if not encoding or encoding.endswith(b"bit"):
        return data
    if b"quoted" in encoding:
        return binascii.a2b_qp(_PADDED_SOFT_BREAK.sub(b"=", data))
    if b"base64" in encoding:
        if _is_prose(data[:400]):
            return data
        if b" " in data and (footer := _FOOTER.search(data)):
            return from_base64(data[: footer.start()]) + data[footer.start() :]
        return from_base64(data)
    return _from_uuencode(data) if b"uue" in encoding else data


def _is_prose(start: bytes) -> bool:
    """Whether text that is labelled base64 never was encoded: its words are of all lengths, and short."""
    lengths = [len(word) for word in start.split()]
    return len(set(lengths)) > 2 and sum(lengths) < 12 * len(lengths)


def to_utf8(data: bytes, charset: bytes = b"") -> bytes:
    """The text in UTF-8. With no telling charset, it is UTF-8 if it can be, else Windows-1252."""
    label = charset.decode("latin-1").strip().lower()
    if data.isascii() and _ESCAPE not in data and 0 not in data and label not in _MAIL_CODECS:
        return data
    encoding = webencodings.lookup(label)
    if codec := _MAIL_CODECS.get(label) or (encoding and _MAIL_CODECS.get(encoding.name)):
        text = data.decode(codec, "replace")
    elif encoding and encoding.name not in _UNINFORMATIVE:
        text = webencodings.decode(data, encoding)[0]
    else:
        text = webencodings.decode(data, "utf-8")[0]
        # Each character that UTF-8 does account for makes the text shorter than its bytes.
        if text.count("\ufffd") > len(data) - len(text):
            text = webencodings.decode(data, "windows-1252")[0]
    return text.encode(errors="replace")

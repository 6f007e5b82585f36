"""Turns text into UTF-8, whether its charset label is right, wrong or missing."""

import codecs
import re
from encodings.aliases import aliases

import webencodings

from mailguard.core.memo import Memo

ESCAPE = 0x1B

# Senders write these whatever the bytes are.
_UNINFORMATIVE = ("windows-1252", "replacement", "x-user-defined")
# Mail clients read more of these than the codecs that webencodings picks.
_WIDER = {"gbk": "gb18030", "iso-2022-jp": "iso2022_jp_ext", "shift_jis": "cp932"}
_MAIL_ONLY = ("cp", "iso2022", "hz", "mac", "utf_7", "utf_32")
_NUMBERED = rb"(125\d)$|8859[-_ ]?(\d\d?)$"
# Text in these can be all ASCII bytes and still need decoding.
_SEVEN_BIT_CODECS = frozenset({"utf_7", "hz", "utf-16-le", "utf-16-be"})
_BYTE_ORDER_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)


def _codec_for(charset: bytes) -> str:
    """Python's name for the charset. Empty if the label tells nothing."""
    label = charset.decode("latin-1").strip().lower()
    if numbered := re.search(_NUMBERED, charset):
        label = (b"windows-" + numbered[1] if numbered[1] else b"iso-8859-" + numbered[2]).decode()
    if (encoding := webencodings.lookup(label)) and encoding.name not in _UNINFORMATIVE:
        return _WIDER.get(encoding.name) or str(encoding.codec_info.name)
    # Asking `codecs` would make it remember every label that it has not got.
    name = label.replace("-", "_")
    name = name if name in aliases.values() else aliases.get(name, "")
    return name if name.startswith(("gbk", *_MAIL_ONLY)) and name != "cp1252" else ""


CODECS = Memo(_codec_for)


def to_utf8(data: bytes, charset: bytes = b"") -> bytes:
    """What is valid UTF-8 is taken for it. With no telling label, the rest is Windows-1252."""
    codec = CODECS[charset]
    if data.isascii() and ESCAPE not in data and 0 not in data and codec not in _SEVEN_BIT_CODECS:
        return data
    is_called_wide = codec.startswith(("utf-16", "utf_32"))
    if wide := _wide_codec(data, codec if is_called_wide else ""):
        return data.decode(wide, "replace").encode()
    data = data.removeprefix(codecs.BOM_UTF8).replace(b"\0", b"")
    if is_called_wide:
        codec = ""
    if data.isascii():
        if b"\x1b$B" in data and not codec.startswith("iso2022"):
            codec = "iso2022_jp_ext"
    else:
        valid = data.decode(errors="ignore")
        size = len(valid.encode())
        if size == len(data):
            return data
        if codec in ("", "utf-8"):
            # The label stands if any character bears it out. Without one, most of them must.
            codec = "utf-8" if size - len(valid) >= (1 if codec else len(data) - size) else ""
        elif codec.startswith("iso2022_jp") and ESCAPE not in data:
            codec = "cp932"
    try:
        return data.decode(codec or "cp1252", "replace").encode(errors="replace")
    except RuntimeError:  # The ISO-2022 codecs raise it for some escapes.
        return data.decode("cp1252", "replace").encode()


def _wide_codec(data: bytes, called: str) -> str:
    """UTF-16 or UTF-32, if the byte-order mark or the places of the zero bytes say so."""
    for mark, codec in _BYTE_ORDER_MARKS:
        if data.startswith(mark):
            return codec
    if 0 not in data:
        # A space would have brought a zero byte with it.
        return called if called and data.count(b" ") * 30 < len(data) else ""
    zeros = [data[at::4].count(0) for at in range(4)]
    if min(zeros[1], zeros[2]) * 5 > len(data):
        return "utf-32-be" if zeros[0] > zeros[3] else "utf-32-le"
    even, odd = zeros[0] + zeros[2], zeros[1] + zeros[3]
    if called or abs(even - odd) * 3 > len(data):
        return "utf-16-be" if even > odd else "utf-16-le"
    return ""

"""The text of the compressed RTF in which Outlook keeps a body (MS-OXRTFCP, MS-OXRTFEX)."""

import re
import struct
import zlib

from compressed_rtf import decompress
from striprtf.striprtf import rtf_to_text

from mailguard.message.mime.unread import ProblemError

MAX_RTF_BYTES = 256 * 1024
_HEADER = struct.Struct("<II4sI")
# Where RTF was made from HTML, it holds the tags, and marks what it added to them.
_ADDED_FOR_RTF = re.compile(r"\\htmlrtf1?(?!\d).*?(?:\\htmlrtf0 ?|\Z)", re.DOTALL)
_HTML_TAG_GROUP = re.compile(r"\\\*\\htmltag\d* ?")
_LINK_FIELD = re.compile(r'HYPERLINK\s{1,9}"?([^"\s}\\][^"\s}]{0,2000})')
# striprtf looks for these with patterns that take cubic time. Of the fonts, it needs only the charsets.
_FONT = re.compile(r"\\f(\d{1,5})(?:\\[a-z]{1,12}\d{0,5} ?){0,4}?\\fcharset(\d{1,3})")
_SLOW_WORDS = re.compile(r"\\(?:fonttbl|fldinst)", re.IGNORECASE)
_MAX_FONTS = 100


def read_rtf(compressed: bytes, most_bytes: int) -> tuple[bytes, bool]:
    """UTF-8, and whether it is HTML. It is made from no more than `most_bytes` of the input."""
    if len(compressed) <= _HEADER.size:
        return b"", False
    _, size, method, _ = _HEADER.unpack_from(compressed)
    data = compressed[_HEADER.size : most_bytes]
    if method == b"LZFu":
        try:
            data = _decompressed(data, size)
        except struct.error:
            if len(compressed) <= most_bytes:
                raise ProblemError("unreadable") from None
            # Our own cut fell between the two bytes of a reference.
            data = _decompressed(data[:-1], size)
    rtf = data[:MAX_RTF_BYTES].decode("latin-1")
    if is_html := "\\fromhtml" in rtf[:200]:
        rtf = _HTML_TAG_GROUP.sub("", _ADDED_FOR_RTF.sub("", rtf))
    text, targets = text_of(rtf)
    return " ".join((text, *targets)).encode(), is_html


def text_of(rtf: str) -> tuple[str, list[str]]:
    """Its text, and the targets of its links."""
    fonts = "".join(rf"\f{font}\fcharset{charset} a;" for font, charset in _FONT.findall(rtf)[:_MAX_FONTS])
    simple = _SLOW_WORDS.sub(r"\\*\\skipped", rtf).replace("{\\rtf1", "{\\rtf1{\\fonttbl" + fonts + "}", 1)
    try:
        text = rtf_to_text(simple, errors="replace")  # type: ignore[no-untyped-call]
    except (ArithmeticError, LookupError, TypeError, ValueError):
        text = rtf
    # Characters past U+FFFF come as two halves.
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace"), _LINK_FIELD.findall(rtf)


def _decompressed(data: bytes, size: int) -> bytes:
    # The library refuses a wrong checksum, as that of a shortened input would be.
    checksum = zlib.crc32(data, 0xFFFFFFFF) ^ 0xFFFFFFFF
    rtf: bytes = decompress(_HEADER.pack(len(data) + 12, size, b"LZFu", checksum) + data)
    return rtf

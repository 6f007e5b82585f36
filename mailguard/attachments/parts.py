"""The files that a message carries, out of their transfer encodings."""

import re
from collections.abc import Iterator

from mailguard.attachments.formats import HEAD_BYTES, Format, format_of
from mailguard.message.content import Content, File
from mailguard.message.decoding import undo_transfer_encoding

# From before MIME. Outlook still shows it as an attachment.
_UUENCODED = re.compile(rb"\nbegin [0-7]{3,4} ([^\r\n]{1,255})\r?\n(?=[!-M][ -`]{2,62}\r?\n)")
_MAX_UUENCODED = 50
_HEAD_ENCODED_BYTES = 64 * 1024


def names_of(file: File) -> list[str]:
    """Mail programs differ on which of a part's two names they use."""
    return [name.decode(errors="replace") for name in file.names] or [""]


def content_of(file: File) -> bytes:
    return undo_transfer_encoding(file.source[file.start : file.end], file.encoding, is_text=False)


def format_of_file(file: File) -> Format:
    head = content_of(file._replace(end=min(file.end, file.start + _HEAD_ENCODED_BYTES)))
    if len(head) < HEAD_BYTES and file.end - file.start > _HEAD_ENCODED_BYTES:
        head = content_of(file)
    return format_of(head, names_of(file)[0])


def uuencoded_files(content: Content) -> Iterator[File]:
    """Those that stand in the text, outside any part of their own."""
    left = _MAX_UUENCODED
    for text in content.texts:
        source = b"\n" + text.utf8
        for found in _UUENCODED.finditer(source):
            if (left := left - 1) < 0:
                return
            end = source.find(b"\nend", found.end())
            yield File([found[1]], source, found.start(), end if end > 0 else len(source), b"uuencode")

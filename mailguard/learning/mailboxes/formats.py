"""Tells from a file's first bytes what it holds."""

import io
import re
import sys
from importlib import import_module
from typing import BinaryIO

_USUAL_FIELD = (
    rb"(?i:return-path|received|delivered-to|from|to|subject|date|message-id|mime-version|content-type"
    rb"|x-[\w-]+):"
)
starts_as_mail = re.compile(_USUAL_FIELD).match
has_mail_header = re.compile(rb"(?:[^\n\0]{2,}\n)*?" + _USUAL_FIELD).match

ENCRYPTED = "encrypted by Dovecot; read the account over IMAP instead"
DBOX = (
    "in Dovecot's dbox format, which only Dovecot reads rightly; follow the account over IMAP, "
    "or copy it out with: doveadm backup -u USER maildir:DIR"
)
# The format's version, the size of each message's header, and when the file was made.
starts_as_dbox = re.compile(rb"[12] M[0-9a-f]{1,4} C[0-9a-f]{1,16}\n").match

_COMPRESSORS = {
    b"\x1f\x8b": "gzip",
    b"BZh": "bz2",
    b"\xfd7zXZ\0": "lzma",
    b"\x28\xb5\x2f\xfd": "compression.zstd" if sys.version_info >= (3, 14) else "backports.zstd",
    b"Dovecot-LZ4": "mailguard.learning.mailboxes.lz4",
}
_OTHER_FORMATS = {
    b"!BDN": "an Outlook .pst or .ost file; convert it to mbox first, for example with readpst",
    b"\xd0\xcf\x11\xe0": "an Outlook .msg or Office file; save the message as .eml",
    b"\xcf\xad\x12\xfe": "an Outlook Express .dbx file; convert it to mbox first",
    b"PK\x03\x04": "a zip archive; unpack it first",
    b"7z\xbc\xaf": "a 7z archive; unpack it first",
    b"Rar!": "a RAR archive; unpack it first",
    b"\x04\x22\x4d\x18": "compressed with the lz4 command; unpack it first",
    b"\x89PNG\r\n": "not mail, but a picture",
    b"\xff\xd8\xff": "not mail, but a picture",
    b"GIF87a": "not mail, but a picture",
    b"GIF89a": "not mail, but a picture",
    b"%PDF-": "not mail, but a PDF",
    b"CRYPTED\x03\x07": ENCRYPTED,
    b"// <!-- <mdb:mork": "a Thunderbird index; the mail is in the file of the same name without .msf",
}


class UnreadableError(Exception):
    """A file that yields no mail. The text says what it is instead."""


def unpacked(file: io.BufferedReader) -> BinaryIO:
    """The file's content, decompressed if need be. Names don't tell: Dovecot's gzip files have no suffix."""
    start = file.peek(16)[:16]
    for magic, module in _COMPRESSORS.items():
        if start.startswith(magic):
            stream: BinaryIO = import_module(module).open(file)
            return stream
    return file


def read_block(stream: BinaryIO, size: int) -> bytes:
    try:
        return stream.read(size)
    except Exception as error:  # Each decompressor has exceptions of its own.
        raise UnreadableError(f"damaged or cut short ({error})") from None


def refuse_other_formats(head: bytes) -> None:
    for magic, description in _OTHER_FORMATS.items():
        if head.startswith(magic):
            raise UnreadableError(description)
    if starts_as_dbox(head):
        raise UnreadableError(DBOX)
    if head.startswith((b"ustar\0", b"ustar  \0"), 257):
        raise UnreadableError("a tar archive; unpack it first")
    if head.startswith((b"\xff\xfe", b"\xfe\xff")):
        raise UnreadableError("saved as UTF-16, which mail never is; save it again from the mail program")
    if b"\0" in head[:64].partition(b"\n")[0]:
        raise UnreadableError("not mail")

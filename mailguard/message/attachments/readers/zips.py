"""Zip archives, and the formats that are zips inside."""

import struct
import zlib
from collections.abc import Iterator
from functools import partial
from importlib import import_module
from io import BytesIO
from zipfile import ZIP_DEFLATED, ZIP_STORED, ZipFile, ZipInfo

from mailguard.message.attachments.attachment import saved_name
from mailguard.message.attachments.extra import is_installed
from mailguard.message.attachments.formats import UNKNOWN, ZIP, application, by_signature
from mailguard.message.attachments.readers import BLOCK_BYTES, Finding, Member, blocks_of, encrypted, office
from mailguard.message.mime.charsets import to_utf8
from mailguard.message.mime.unread import ProblemError

_ENCRYPTED, _SIZE_FOLLOWS, _NAMED_IN_UTF8 = 0x1, 0x8, 0x800
_JAR = application("java-archive", "jar", "zips")
_APK = application("vnd.android.package-archive", "apk", "zips")
_LOCAL_SIGNATURE, _LOCAL_HEADER = b"PK\3\4", struct.Struct("<6xHH8xI4xHH")
_UNICODE_PATH = 0x7075


def read(name: str, data: bytes) -> Iterator[Finding]:
    archive = ZipFile(BytesIO(data))
    names = set(archive.namelist())
    document = office.format_of(archive)
    format = document or (
        _APK if "classes.dex" in names else _JAR if "META-INF/MANIFEST.MF" in names else ZIP
    )
    # A program that unpacks itself is still a program, and a picture with a zip behind it still shows.
    front = by_signature(data)
    is_posing = front.is_picture and saved_name(name).lower().endswith(".zip")
    if front in (ZIP, UNKNOWN) or is_posing:
        yield format
    else:
        yield format._replace(
            types=format.types + front.types, extensions=format.extensions + front.extensions
        )
    for entry in archive.infolist():
        own_name, is_folder = _name(entry), entry.is_dir() and not entry.file_size
        if not (is_folder or (document and office.is_markup(archive, entry))):
            blocks = encrypted() if entry.flag_bits & _ENCRYPTED else blocks_of(partial(archive.open, entry))
            yield Member(own_name, blocks, is_own=bool(document))
        if (other_name := _unicode_path(entry.extra)) not in ("", own_name):
            yield Member(other_name, ())
    yield from _unlisted(archive, data)
    if document:
        yield from office.read(archive)
    if front.reader in ("pdf", "rich_text", "images") and is_installed(front.reader):
        yield from import_module(f"{__package__}.{front.reader}").read(name, data)


def _name(entry: ZipInfo) -> str:
    """Many programs write UTF-8 without saying so."""
    name = entry.orig_filename
    if entry.flag_bits & _NAMED_IN_UTF8:
        return name
    return to_utf8(name.encode("cp437", "replace")).decode(errors="replace")


def _unicode_path(extra: bytes) -> str:
    """A second name, which some programs prefer."""
    at = 0
    while at + 4 <= len(extra):
        kind, size = struct.unpack_from("<HH", extra, at)
        if kind == _UNICODE_PATH:
            return extra[at + 9 : at + 4 + size].decode(errors="replace")
        at += 4 + size
    return ""


def _unlisted(archive: ZipFile, data: bytes) -> Iterator[Member]:
    """Members that the last directory leaves out, as in two zips joined. Some programs show just these."""
    sizes = {entry.header_offset: entry.compress_size for entry in archive.infolist()}
    at = 0
    while 0 <= (at := data.find(_LOCAL_SIGNATURE, at)) <= len(data) - _LOCAL_HEADER.size:
        flags, method, size, name_bytes, extra_bytes = _LOCAL_HEADER.unpack_from(data, at)
        name_at = at + _LOCAL_HEADER.size
        start = name_at + name_bytes + extra_bytes
        if at in sizes:
            at = start + sizes[at]
            continue
        name = to_utf8(data[name_at : name_at + min(name_bytes, 4096)]).decode(errors="replace")
        content = memoryview(data)[start : None if flags & _SIZE_FOLLOWS else start + size]
        yield Member(name, encrypted() if flags & _ENCRYPTED else _unpacked(content, method))
        at = name_at


def _unpacked(content: memoryview, method: int) -> Iterator[bytes]:
    if method not in (ZIP_STORED, ZIP_DEFLATED):
        raise ProblemError("unreadable")
    inflater = zlib.decompressobj(-zlib.MAX_WBITS)
    for at in range(0, len(content), BLOCK_BYTES):
        block = bytes(content[at : at + BLOCK_BYTES])
        if inflater.eof:
            break
        try:
            block = inflater.decompress(block) if method == ZIP_DEFLATED else block
        except zlib.error:
            raise ProblemError("unreadable") from None
        if block:
            yield block

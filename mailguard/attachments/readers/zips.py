"""Zip archives, and the formats that are zips inside."""

from collections.abc import Iterator
from functools import partial
from io import BytesIO
from zipfile import ZipFile, ZipInfo

from mailguard.attachments.formats import ZIP, application
from mailguard.attachments.readers import Finding, Member, blocks_of, encrypted, office
from mailguard.message.charsets import to_utf8

_ENCRYPTED, _NAMED_IN_UTF8 = 0x1, 0x800
_JAR = application("java-archive", "jar", "zips")
_APK = application("vnd.android.package-archive", "apk", "zips")


def read(name: str, data: bytes) -> Iterator[Finding]:
    archive = ZipFile(BytesIO(data))
    names = set(archive.namelist())
    document = office.format_of(archive)
    yield document or (_APK if "classes.dex" in names else _JAR if "META-INF/MANIFEST.MF" in names else ZIP)
    for entry in archive.infolist():
        if entry.is_dir() or (document and office.is_markup(archive, entry)):
            continue
        blocks = encrypted() if entry.flag_bits & _ENCRYPTED else blocks_of(partial(archive.open, entry))
        yield Member(_name(entry), blocks, is_own=bool(document))
    if document:
        yield from office.read(archive)


def _name(entry: ZipInfo) -> str:
    """Many programs write UTF-8 without saying so."""
    if entry.flag_bits & _NAMED_IN_UTF8:
        return entry.filename
    return to_utf8(entry.filename.encode("cp437", "replace")).decode(errors="replace")

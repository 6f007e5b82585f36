"""The files in a OneNote section (MS-ONESTORE), found by the marks that they start with."""

import re
from collections.abc import Iterator
from uuid import UUID

from mailguard.message.attachments.formats import format_of
from mailguard.message.attachments.readers import Finding, Member
from mailguard.message.mime.unread import ProblemError

_FILE = re.compile(
    re.escape(UUID("BDE316E7-2665-4511-A4C4-8D4D0B7A9EAC").bytes_le) + rb"(.{8}).{12}", re.DOTALL
)
# A file's declaration has a reference to its content, and then its extension.
_EXTENSION = re.compile("<ifndf>".encode("utf-16-le") + rb".{76}(.)\0{3}", re.DOTALL)
_WEB_PACKAGING, _PACKAGING_OFFSET = UUID("638DE92F-A6D4-4BC1-9A36-B3FC2511A5B7").bytes_le, 48
_PICTURES = (".png", ".jpg", ".jpeg", ".gif", ".bmp", ".tif", ".tiff")


def read(name: str, data: bytes) -> Iterator[Finding]:
    unknown = 0
    for found in _FILE.finditer(data):
        content = data[found.end() : found.end() + int.from_bytes(found[1], "little")]
        unknown += not format_of(content).types
        yield Member("", [content], is_own=True)
    declared = (data[found.end() : found.end() + 2 * ord(found[1])] for found in _EXTENSION.finditer(data))
    extensions = [extension.decode("utf-16-le", "replace").lower() for extension in declared]
    named = [extension for extension in extensions if extension not in _PICTURES]
    yield from (Member(extension, ()) for extension in dict.fromkeys(named))
    # A script is known by its name alone. The packaging that OneDrive uses is not taken apart.
    if unknown > len(named) or data.startswith(_WEB_PACKAGING, _PACKAGING_OFFSET):
        raise ProblemError("unreadable")

"""RAR archives. libarchive unpacks them, but stops at some old kinds and takes encryption for damage."""

from collections.abc import Iterator
from io import BytesIO

import rarfile

from mailguard.attachments.readers import Finding, Member, archives
from mailguard.message.unread import ProblemError


def read(name: str, data: bytes) -> Iterator[Finding]:
    seen = set()
    try:
        listing = rarfile.RarFile(BytesIO(data))
        names = [entry.filename for entry in listing.infolist() if not entry.is_dir()]
        is_encrypted = listing.needs_password()
    except (rarfile.Error, OSError):
        names, is_encrypted = [], False
    if is_encrypted:
        yield from (Member(one, ()) for one in names)
        raise ProblemError("encrypted")
    try:
        for member in archives.read(name, data):
            seen.add(member.name)
            yield member
    except Exception:
        yield from (Member(one, ()) for one in names if one not in seen)
        raise

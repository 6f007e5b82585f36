"""RAR archives. libarchive unpacks them, but stops at some old kinds and takes encryption for damage."""

from collections.abc import Iterator
from io import BytesIO

import rarfile

from mailguard.message.attachments.readers import Finding, Member, archives
from mailguard.message.mime.unread import Problem, ProblemError, problem_of

# rarfile would run an outside program to unpack an old archive's comment, and list nothing without one.
rarfile.rar3_decompress = lambda *_: b""


def read(name: str, data: bytes) -> Iterator[Finding]:
    try:
        listing = rarfile.RarFile(BytesIO(data))
        names = [entry.filename for entry in listing.infolist() if not entry.is_dir()]
        is_encrypted = listing.needs_password()
    except (rarfile.Error, OSError):
        names, is_encrypted = [], False
    seen: list[str] = []
    problem: Problem = "encrypted" if is_encrypted else ""
    try:
        for member in () if is_encrypted else archives.read(name, data):
            seen.append(member.name)
            yield member
    except Exception as error:
        problem = problem_of(error)
    # libarchive can also stop without a word.
    if problem or len(seen) < max(len(names), 1):
        yield from (Member(missed, ()) for missed in names if missed not in seen)
        raise ProblemError(problem or "unreadable")

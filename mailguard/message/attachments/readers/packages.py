"""A file that was dragged into a Word, Excel, PowerPoint or RTF document: an OLE package."""

from collections.abc import Iterator

from mailguard.message.attachments.attachment import saved_name
from mailguard.message.attachments.formats import by_signature
from mailguard.message.attachments.readers import Member


def packaged(package: bytes) -> Iterator[Member]:
    """A package has a label, two paths, the content, and those names again in UTF-16. Any may count."""
    # Paint and other old programs keep their own data in the same place.
    if package.count(b"\0", 2) < 2 or (not package.startswith(b"\2\0") and by_signature(package).types):
        yield Member("", [package], is_own=True)
        return
    label, source, rest = package[2:].split(b"\0", 2)
    temporary, rest = counted(rest[4:])
    content, rest = counted(rest)
    names = [name.decode("cp1252", "replace") for name in (label, source, temporary)]
    for _ in range(3):
        wide, rest = counted(rest, 2)
        names.append(wide.decode("utf-16-le", "replace"))
    first, *other_names = dict.fromkeys(filter(None, map(saved_name, names))) or [""]
    yield Member(first, [content])
    yield from (Member(name, ()) for name in other_names)


def counted(data: bytes, unit: int = 1) -> tuple[bytes, bytes]:
    """The value that starts with its length, and what follows it."""
    end = 4 + unit * int.from_bytes(data[:4], "little")
    return data[4:end], data[end:]

"""The files that a message carries, out of their transfer encodings."""

from typing import get_args

from mailguard.message.attachments.attachment import Act, Conduct
from mailguard.message.attachments.conduct import conduct_of
from mailguard.message.attachments.formats import Format, format_of
from mailguard.message.mime.content import File
from mailguard.message.mime.decoding import undo_transfer_encoding

_MAX_NAMES = 5


def names_of(file: File) -> list[str]:
    """Mail programs differ on which of a part's names they use."""
    return [name.decode(errors="replace") for name in file.names] or [""]


def content_of(file: File) -> bytes:
    return undo_transfer_encoding(file.source[file.start : file.end], file.encoding, is_text=False)


def format_of_file(file: File) -> tuple[str, Format, Conduct]:
    """The name to open the file under, its format, which can depend on that name, and what it would do."""
    content = content_of(file)
    formats = [(name, format_of(content, name, file.read_as)) for name in names_of(file)[:_MAX_NAMES]]
    conducts = [conduct_of(name, format, content, file.read_as, file.type) for name, format in formats[:2]]
    worst = max(conducts, key=lambda conduct: get_args(Act).index(conduct.act))
    return *max(formats, key=lambda named: named[1].holds_files), worst

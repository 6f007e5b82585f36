"""What the process that opens a file tells of it. Each line stands alone, since a crash may follow it."""

import msgspec

from mailguard.attachments.attachment import Attachment, Problem

MAX_REPORT_BYTES = 2 * 1024 * 1024


class Line(msgspec.Struct, omit_defaults=True):
    number: int = 0
    """Of the file that it is about: 0 for the attachment itself, and then its members."""
    attachment: Attachment | None = None
    """It replaces what was said of that file before."""
    text: str = ""
    link: str = ""
    problem: Problem = ""
    """Of the attachment itself, if the process came to a bad end."""


def encode(line: Line) -> bytes:
    return msgspec.json.encode(line) + b"\n"


def decode(report: bytes) -> list[Line]:
    lines = []
    for text in filter(None, report.split(b"\n")):
        try:
            lines.append(msgspec.json.decode(text, type=Line))
        except (msgspec.DecodeError, UnicodeError):
            lines.append(Line(problem="unreadable"))
    return lines

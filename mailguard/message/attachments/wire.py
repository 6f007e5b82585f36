"""What the process that opens a file tells of it. Each line stands alone, since a crash may follow it."""

import json
from typing import NamedTuple

from mailguard.message.attachments.attachment import Attachment
from mailguard.message.mime.unread import Problem

MAX_OUTPUT_BYTES = 2 * 1024 * 1024
END_OF_FILE = b"\f"
"""Follows the lines about each attachment that was gone through to its end. JSON never holds it."""

Request = tuple[str, bytes, int]
"""A file's name and content, and the kind of part as which it has been read already."""


class Line(NamedTuple):
    number: int = 0
    """Which file the line is about: 0 for the attachment itself, and then its members."""
    attachment: Attachment | None = None
    """It replaces what was said of that file before."""
    text: str = ""
    link: str = ""
    problem: Problem = ""
    """The attachment's own problem, if the process crashed or ran out of time."""
    pixels: int = 0
    """The size of a picture that has room for a few lines of text."""


def encode(line: Line) -> bytes:
    return json.dumps(line, ensure_ascii=False).encode() + b"\n"

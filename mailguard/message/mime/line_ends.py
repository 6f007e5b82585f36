"""Takes a message apart so that it reads the same with LF and with CRLF, whichever limit it meets."""

import re

from mailguard.message.lines import STEP, blank_line, search_in_steps
from mailguard.message.mime.content import Content
from mailguard.message.mime.tree import take_apart

_BARE_CR = re.compile(rb"\r(?!\n)")
_BINARY_CONTAINER = rb"(?i)tnef|pkcs7-mime"


def content_of(raw: bytes) -> Content:
    """Every line ends in LF, unless a file is there unencoded, and its bytes would be changed by that."""
    if ord("\r") not in raw:
        return take_apart(raw)
    content = take_apart(lines := _without_carriage_returns(raw))
    return take_apart(raw) if 0 in raw and _has_binary_file(content, lines) else content


def _without_carriage_returns(raw: bytes) -> bytes:
    if not search_in_steps(_BARE_CR, raw, 0, len(raw)):
        # Several times quicker than replacing two bytes. Other threads run between the steps.
        return b"".join([raw[at : at + STEP].replace(b"\r", b"") for at in range(0, len(raw), STEP)])
    # A header's line of bare CRs must not become the blank line, since mail servers read on past it.
    body = blank_line(raw, 0, len(raw))[1]
    header = raw[:body].replace(b"\r\r\n", b"\r\r\r\n").replace(b"\r\n", b"\n")
    return header + raw[body:].replace(b"\r\r\n", b"\n").replace(b"\r\n", b"\n").replace(b"\r\n", b"\n")


def _has_binary_file(content: Content, lines: bytes) -> bool:
    if any(file.source is lines and lines.find(0, file.start, file.end) >= 0 for file in content.files):
        return True
    types = b" ".join((content.named.get(b"content-type", b""), *content.part_types))
    return re.search(_BINARY_CONTAINER, types) is not None

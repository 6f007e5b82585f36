"""The text and links of RTF files."""

import re
from collections.abc import Iterator

from striprtf.striprtf import rtf_to_text

from mailguard.attachments.readers import Finding, Link

_PICTURE_DATA = re.compile(rb"[0-9a-fA-F]{64}[0-9a-fA-F\s]*+")
_LINK = re.compile(r'HYPERLINK\s+"?(\w+://[^\s"}]+)')
_MAX_BYTES = 512 * 1024


def read(name: str, data: bytes) -> Iterator[Finding]:
    source = _PICTURE_DATA.sub(b"", data)[:_MAX_BYTES].decode("cp1252", "replace")
    yield from map(Link, _LINK.findall(source))
    yield rtf_to_text(source, errors="replace")  # type: ignore[no-untyped-call]

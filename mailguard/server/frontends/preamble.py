"""What a delivery agent or an editor puts in front of a message."""

import re

_PREAMBLE = re.compile(rb"(?:\xef\xbb\xbf)?(?:From (?![ \t]*:).*\n)?")


def split_preamble(data: bytes) -> tuple[bytes, bytes]:
    """An mbox `From ` line, which must stay above our headers, and the message itself."""
    found = _PREAMBLE.match(data)
    end = found.end() if found else 0
    return data[:end], data[end:]

"""What kind of message a header says that it is."""

import re

from mailguard.message.headers.fields import decode_field

_FORWARD_PREFIX = re.compile(rb"(?i)(?:^|[\s\[])(?:fwd?|wg|tr|rv|enc|vs|vb|vl|pd|doorst|i) ?:|\(fwd\)")


def is_forward(named: dict[bytes, bytes]) -> bool:
    return bool(_FORWARD_PREFIX.search(decode_field(named.get(b"subject", b"")[:200])))


def is_mailing(named: dict[bytes, bytes]) -> bool:
    """Whether one sender wrote it to many. A discussion list passes on what others wrote."""
    is_bulk = named.get(b"precedence", b"").strip().lower() == b"bulk"
    return (is_bulk or b"list-unsubscribe" in named or b"list-id" in named) and b"list-post" not in named

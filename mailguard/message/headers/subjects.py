"""What a subject's prefix says of a message."""

import re

from mailguard.message.headers.fields import decode_field

_FORWARD_PREFIX = re.compile(rb"(?i)(?:^|[\s\[])(?:fwd?|wg|tr|rv|enc|vs|vb|vl|pd|doorst|i) ?:|\(fwd\)")


def is_forward(named: dict[bytes, bytes]) -> bool:
    return bool(_FORWARD_PREFIX.search(decode_field(named.get(b"subject", b"")[:200])))

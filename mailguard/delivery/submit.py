"""Hands the mail server a message that no client is waiting on, such as one released from the quarantine."""

import contextlib
from collections.abc import Mapping, Sequence

from mailguard.config import Config
from mailguard.delivery.choice import destination_for
from mailguard.delivery.reply import Reply
from mailguard.delivery.transaction import Address


async def submit(
    config: Config,
    sender: Address,
    recipients: Sequence[Address],
    head: bytes,
    rest: memoryview | bytes = b"",
    origin: Mapping[str, str] | None = None,
) -> list[Reply]:
    """A reply for each recipient. The message is `head`, then `rest`, and its lines end in CRLF."""
    with contextlib.closing(destination_for(config)) as destination:
        return await destination.deliver(sender, origin or {}, recipients, head, memoryview(rest))

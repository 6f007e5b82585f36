"""Hands the mail server a message that no client is waiting on, such as one released from the quarantine."""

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
    destination = destination_for(config)
    transaction = destination.transaction(sender, origin or {}, one_reply=False)
    try:
        begun, added = await transaction.begin(recipients)
        if not begun.accepted:
            return [begun] * len(recipients)
        sent = iter(await transaction.send(head, memoryview(rest)) if transaction.recipients else ())
        return [next(sent) if reply.accepted else reply for reply in added]
    finally:
        transaction.close()
        destination.close()

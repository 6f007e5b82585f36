"""Where a config sends mail, and how a message that no client waits on, such as a release, gets there."""

import contextlib
from collections.abc import Mapping, Sequence

from mailguard.config import Config
from mailguard.delivery.maildir import Maildir
from mailguard.delivery.relay import Relay
from mailguard.delivery.reply import Reply
from mailguard.delivery.transaction import Address, Destination


def destination_for(config: Config) -> Destination:
    maildir = config.server.maildir
    return Maildir(maildir, config.server.name) if maildir else Relay(config, config.server.name)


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

"""The second half of "Release and always allow"."""

import contextlib

from mailguard.config import Config
from mailguard.config.sender_lists import parse_sender
from mailguard.core.addresses import canonical_address, without_detail
from mailguard.learning.training.listing import BadEntryError, add_entry


def allow_author(config: Config, authors: list[str], recipient: str) -> str:
    """For that recipient, or with none for the site. Returns the address that is allowed."""
    author = sole_author(authors)
    if recipient and "@" not in recipient.strip()[1:]:
        raise BadEntryError("a sender is allowed for one person or for the whole site, not for a domain")
    return add_entry(config, "allow", author, recipient).sender


def sole_author(authors: list[str]) -> str:
    """A sender chooses its From, which must not be able to name a whole domain or a network."""
    with contextlib.suppress(ValueError):
        [author] = map(canonical_address, authors)
        if "@" in author and "<" not in author and parse_sender(author) == without_detail(author):
            return author
    raise BadEntryError("its From header does not name one address")

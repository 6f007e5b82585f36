"""Where a config sends mail."""

from mailguard.config import Config
from mailguard.delivery.maildir import Maildir
from mailguard.delivery.relay import Relay
from mailguard.delivery.transaction import Destination


def destination_for(config: Config) -> Destination:
    maildir = config.server.maildir
    return Maildir(maildir, config.server.name) if maildir else Relay(config, config.server.name)

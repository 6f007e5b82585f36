"""Where a config sends mail."""

import socket

from mailguard.config import Config
from mailguard.delivery.maildir import Maildir
from mailguard.delivery.relay import Relay
from mailguard.delivery.transaction import Destination


def host_name(config: Config) -> str:
    return config.server.hostname or socket.gethostname()


def destination_for(config: Config) -> Destination:
    maildir = config.server.maildir
    return Maildir(maildir, host_name(config)) if maildir else Relay(config, host_name(config))

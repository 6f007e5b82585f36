"""What follows from a config, made before the config is put to use."""

import ssl

from mailguard.authentication.signing.keyring import Keyring
from mailguard.config import Config
from mailguard.config.server import ServerSettings
from mailguard.core.errors import MailguardError
from mailguard.delivery.submit import destination_for
from mailguard.records.quarantine.spool import Spool


class Setup:
    """Raises MailguardError or OSError if a file that the config names is unusable."""

    def __init__(self, config: Config) -> None:
        self.config = config
        server = config.server
        self.hostname = config.server.name
        self.local_domains = frozenset(name for domain in server.local_domains for name in domain.spellings)
        self.destination = destination_for(config)
        self.spool = Spool(config.state_dir)
        self.keyring = Keyring(config)
        self.tls = listener_tls(server)


def listener_tls(server: ServerSettings) -> ssl.SSLContext | None:
    if not server.tls_certificate:
        return None
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    try:
        # Without a password given, OpenSSL would wait for one on the terminal.
        context.load_cert_chain(server.tls_certificate, server.tls_key, password="")
    except OSError as error:
        raise MailguardError(
            f"server.tls_certificate: cannot use {server.tls_certificate} with the key in "
            f"{server.tls_key or 'it'} (both must be readable, unencrypted PEM): {error.strerror}"
        ) from None
    return context

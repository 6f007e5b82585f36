"""TLS as a client."""

import ssl
from pathlib import Path


def client_context(authorities: Path | None) -> ssl.SSLContext:
    """Verifies the chain, dates and name, against that file or else the system's authorities."""
    context = ssl.create_default_context(cafile=authorities)
    # Python 3.13 turned this on. It refuses an authority without keyUsage, as `openssl req -x509` makes them.
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    return context

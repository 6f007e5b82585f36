"""A real OpenID Connect provider on loopback, with TLS. It demands PKCE."""

import contextlib
import json
import subprocess
from pathlib import Path

import pytest
import trustme

from tests.support.network import free_port, is_listening, wait_until
from tests.support.shared import program

INSTALLED = Path("/var/cache/mailguard-ci/oidc-provider/node_modules/oidc-provider")


@contextlib.contextmanager
def oidc_provider(folder, client, users):
    """Gives its URL, and the file of the authority that vouches for it."""
    node, port, authority = program("node"), free_port(), trustme.CA()
    if not INSTALLED.exists():
        pytest.skip("oidc-provider is not installed; .ci/run does that")
    authority.cert_pem.write_to_path(ca := folder / "provider-ca.pem")
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(
        pem := folder / "provider.pem"
    )
    settings = {"installed": str(INSTALLED), "port": port, "pem": str(pem), "client": client, "users": users}
    with subprocess.Popen(
        [node, Path(__file__).with_name("oidc_provider.mjs"), json.dumps(settings)]
    ) as server:
        try:
            wait_until(lambda: is_listening(port), "oidc-provider")
            yield f"https://127.0.0.1:{port}", str(ca)
        finally:
            server.terminate()

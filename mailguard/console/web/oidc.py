"""Asks an OpenID Connect provider who somebody is. Authlib checks the state, the nonce and the signature."""

import contextlib
import logging
import ssl
from collections.abc import Iterator
from typing import Any

from flask import abort, current_app
from flask.typing import ResponseReturnValue

from mailguard.console.web.context import config
from mailguard.core.errors import MailguardError
from mailguard.core.installation import how_to_install
from mailguard.core.passwords import read_password
from mailguard.core.safetext import printable

log = logging.getLogger(__name__)

START_PATH, RETURN_PATH = "/sign-in/oidc", "/sign-in/oidc/return"
_TIMEOUT_SECONDS = 10


class RefusedError(Exception):
    """The provider does not vouch for an address. The text is for the visitor."""


def to_provider() -> ResponseReturnValue:
    with _provider() as provider:
        # Behind a TLS proxy, the request does not show the address that the browser used.
        answer: ResponseReturnValue = provider.authorize_redirect(
            config().console.url.rstrip("/") + RETURN_PATH
        )
        return answer


def verified_address() -> str:
    """Of the visitor whom the provider has just sent back."""
    with _provider() as provider:
        token = provider.authorize_access_token()
        if "id_token" not in token:
            raise RefusedError("The provider did not say who you are.")
        claims = signed = token["userinfo"]
        if not {"email", "email_verified"} <= signed.keys():
            claims = provider.userinfo(token=token)
    address, is_verified = claims.get("email"), claims.get("email_verified") in (True, "true")
    if claims.get("sub") != signed["sub"] or not isinstance(address, str) or not is_verified:
        raise RefusedError("The provider has no verified mail address for you.")
    return address


@contextlib.contextmanager
def _provider() -> Iterator[Any]:
    """Made for each sign-in, so that a new secret, key or config needs no restart."""
    if not (settings := config().console.oidc).issuer:
        abort(404)
    try:
        from authlib.common.errors import AuthlibBaseError
        from authlib.integrations.flask_client import OAuth
        from joserfc.errors import JoseError
    except ImportError:
        log.error("console.oidc needs Authlib: %s", how_to_install("oidc"))
        abort(503, "Single sign-on is not installed. The daemon's log says how to add it.")
    system = ssl.get_default_verify_paths()
    try:
        yield OAuth(current_app).register(
            "oidc",
            client_id=settings.client_id,
            client_secret=read_password(settings.client_secret_file, settings.client_secret_credential),
            server_metadata_url=f"{settings.issuer.rstrip('/')}/.well-known/openid-configuration",
            client_kwargs={
                "scope": "openid email",
                "code_challenge_method": "S256",
                "default_timeout": _TIMEOUT_SECONDS,
                "verify": str(settings.tls_ca or system.cafile or system.capath),
                # REQUESTS_CA_BUNDLE would override tls_ca.
                "trust_env": not settings.tls_ca,
            },
        )
    except (AuthlibBaseError, JoseError) as error:
        # Only its code: the description is the provider's or the visitor's text, and may quote a secret.
        log.warning("a sign-in by OpenID Connect failed: %s", printable(str(error.error), 100))
        raise RefusedError("The provider did not sign you in. Try again.") from None
    except (MailguardError, OSError, ValueError, RuntimeError, KeyError) as error:
        log.error(
            "cannot use the OpenID Connect provider %s: %s", settings.issuer, printable(repr(error), 400)
        )
        abort(502, "The provider cannot be used now. The daemon's log has the cause.")

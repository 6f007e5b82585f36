"""Finds the keys with which a message is to be signed or sealed."""

import logging

from mailguard.authentication.signing.keyring import Keyring
from mailguard.authentication.signing.signer import Signer
from mailguard.core.envelope import Signing
from mailguard.core.errors import MailguardError
from mailguard.core.faults import cause_of

log = logging.getLogger(__name__)


class SigningError(MailguardError):
    """The message must wait: unsigned, it could be refused for good."""


def signer_for(keyring: Keyring, signing: Signing, mail_id: str) -> Signer | None:
    """None while the domain has no key in DNS. No receiver could verify a signature then."""
    try:
        keys = keyring.in_use(signing.domain)
    except Exception as error:
        raise SigningError(f"the DKIM keys of {signing.domain} cannot be read: {cause_of(error)}") from None
    # Many receivers know only RSA, and some look only at the first signature. ARC has no Ed25519.
    usable = [key for key in keys if key.key_type == "rsa"]
    if not signing.arc_results:
        usable += [key for key in keys if key.key_type != "rsa"]
    if not usable:
        log.info("id=%s is not signed: %s has no key in use, see `mailguard doctor`", mail_id, signing.domain)
        return None
    return Signer(tuple(usable), signing.arc_results, mail_id)

"""One of the site's private keys."""

from typing import NamedTuple

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.asymmetric.padding import PKCS1v15
from cryptography.hazmat.primitives.asymmetric.rsa import RSAPrivateKey
from cryptography.hazmat.primitives.asymmetric.utils import Prehashed
from cryptography.hazmat.primitives.hashes import SHA256

_PADDING, _PREHASHED = PKCS1v15(), Prehashed(SHA256())


class SigningKey(NamedTuple):
    domain: str
    """Canonical, so in ASCII."""
    selector: str
    private: RSAPrivateKey | Ed25519PrivateKey

    @property
    def key_type(self) -> str:
        """As in a record's k= tag."""
        return "rsa" if isinstance(self.private, RSAPrivateKey) else "ed25519"

    def sign(self, digest: bytes) -> bytes:
        """`digest` is the SHA-256 of the signed header, which Ed25519 takes as its message (RFC 8463)."""
        if isinstance(self.private, RSAPrivateKey):
            return self.private.sign(digest, _PADDING, _PREHASHED)
        return self.private.sign(digest)

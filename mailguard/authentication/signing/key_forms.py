"""Makes private keys, reads them in the forms that other signers keep, and writes their DNS records."""

import base64

from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey
from cryptography.hazmat.primitives.asymmetric.rsa import RSAPrivateKey, RSAPublicKey, generate_private_key
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat, PublicFormat

from mailguard.authentication.keys import MAX_RSA_BITS, MIN_RSA_BITS
from mailguard.authentication.tags import as_base64
from mailguard.core.errors import MailguardError

PrivateKey = RSAPrivateKey | Ed25519PrivateKey
KEY_TYPES = ("rsa", "ed25519")
RSA_BITS = 2048
_SEED_BYTES = 32


class UnusableKeyError(MailguardError):
    """Its text never quotes the key."""


def generate(key_type: str) -> PrivateKey:
    return generate_private_key(65537, RSA_BITS) if key_type == "rsa" else Ed25519PrivateKey.generate()


def read_private(data: bytes) -> PrivateKey:
    """From PEM, or from DER or rspamd's Ed25519 form, either of which may be in base64."""
    try:
        key = _load(data)
    except TypeError:
        raise UnusableKeyError("it has a passphrase; take that off with `openssl pkey`") from None
    except (ValueError, UnsupportedAlgorithm):
        raise UnusableKeyError("it is not a private key, or is damaged") from None
    if not isinstance(key, PrivateKey):
        raise UnusableKeyError("it is neither an RSA nor an Ed25519 key")
    if isinstance(key, RSAPrivateKey) and not MIN_RSA_BITS <= key.key_size <= MAX_RSA_BITS:
        raise UnusableKeyError(f"receivers do not accept an RSA key of {key.key_size} bits")
    return key


def _load(data: bytes) -> object:
    if b"-----BEGIN" in data:
        return serialization.load_pem_private_key(data, None)
    raw = as_base64(b"".join(data.split())) or data
    if len(raw) not in (_SEED_BYTES, 2 * _SEED_BYTES):
        return serialization.load_der_private_key(raw, None)
    # rspamd writes the seed, alone or followed by the public key.
    key = Ed25519PrivateKey.from_private_bytes(raw[:_SEED_BYTES])
    if raw[_SEED_BYTES:] not in (b"", key.public_key().public_bytes_raw()):
        raise ValueError
    return key


def pack(key: PrivateKey) -> bytes:
    return key.private_bytes(Encoding.DER, PrivateFormat.PKCS8, NoEncryption())


def unpack(packed: bytes) -> PrivateKey:
    """Without the test of its primes, which a key passed on its way in and which would hold mail up."""
    try:
        key = serialization.load_der_private_key(packed, None, unsafe_skip_rsa_key_validation=True)
    except (ValueError, TypeError, UnsupportedAlgorithm):
        key = None
    if not isinstance(key, PrivateKey):
        raise UnusableKeyError("a stored DKIM key is damaged")
    return key


def record_of(public: RSAPublicKey | Ed25519PublicKey) -> str:
    if isinstance(public, RSAPublicKey):
        key_type, data = "rsa", public.public_bytes(Encoding.DER, PublicFormat.SubjectPublicKeyInfo)
    else:
        key_type, data = "ed25519", public.public_bytes_raw()
    return f"v=DKIM1; k={key_type}; p={base64.b64encode(data).decode()}"

"""Gives a site DKIM keys that are in use, as if DNS had shown them."""

import base64
import functools

from cryptography.hazmat.primitives.asymmetric import ed25519, rsa
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat, PublicFormat


@functools.cache
def _private_keys():
    return {"rsa": rsa.generate_private_key(65537, 2048), "ed25519": ed25519.Ed25519PrivateKey.generate()}


def give_keys(state_dir, *domains):
    """Returns the TXT records that verify the site's signatures, by name. Domains are in ASCII."""
    records = {}
    for domain in domains:
        (folder := state_dir / "dkim" / domain).mkdir(parents=True, exist_ok=True)
        for kind, key in _private_keys().items():
            pem = key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
            (folder / f"{kind}.pem").write_bytes(pem)
            form = (Encoding.DER, PublicFormat.SubjectPublicKeyInfo)
            public = key.public_key().public_bytes(
                *form if kind == "rsa" else (Encoding.Raw, PublicFormat.Raw)
            )
            records[f"{kind}._domainkey.{domain}"] = (
                f"v=DKIM1; k={kind}; p={base64.b64encode(public).decode()}"
            )
    return records


def damage_keys(state_dir, domain):
    """Makes `Keyring.in_use` raise for this domain, in a process that has not read its keys yet."""
    for file in (state_dir / "dkim" / domain).iterdir():
        file.write_bytes(b"damaged")

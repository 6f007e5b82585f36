"""Signs and seals mail with dkimpy, which shares no code with the verifier under test."""

import base64
import functools
import hashlib

import dkim
import nacl.signing
from cryptography.hazmat.primitives.asymmetric import ed25519, rsa
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat, PublicFormat
from dkim.canonicalization import CanonicalizationPolicy
from dkim.crypto import HASH_ALGORITHMS, parse_pem_private_key

SIGNED_FIELDS = "from:to:subject:date:message-id"
FORMS = ["simple/simple", "simple/relaxed", "relaxed/simple", "relaxed/relaxed"]


@functools.cache
def _private_key(domain, selector, key_type, bits):
    return (
        ed25519.Ed25519PrivateKey.generate()
        if key_type == "ed25519"
        else rsa.generate_private_key(65537, bits)
    )


class Signer:
    """Publish `record` as TXT at `name`. In one process, the same arguments give the same key."""

    def __init__(self, domain, selector="mail", key_type="rsa", bits=2048):
        self.domain, self.selector, self.key_type = domain, selector, key_type
        self.name = f"{selector}._domainkey.{domain}"
        self.key = _private_key(domain, selector, key_type, bits)
        self.pem = self.key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
        if key_type == "rsa":
            public = self.key.public_key().public_bytes(Encoding.DER, PublicFormat.SubjectPublicKeyInfo)
            self._dkimpy_key = parse_pem_private_key(self.pem)
        else:
            public = self.key.public_key().public_bytes_raw()
            self._dkimpy_key = nacl.signing.SigningKey(self.key.private_bytes_raw())
        self.record = f"v=DKIM1; k={key_type}; p={base64.b64encode(public).decode()}"

    def sign(self, message, **tags):
        """The message below a DKIM-Signature. `tags` add to or replace the usual ones; None drops one."""
        return self.signature(message, **tags) + message

    def signature(self, message, field_name="DKIM-Signature", **tags):
        usual = {"v": 1, "a": f"{self.key_type}-sha256", "c": "relaxed/relaxed", "h": SIGNED_FIELDS}
        tags = usual | {"d": self.domain, "s": self.selector} | tags
        form = tags["c"] if tags["c"] in [*FORMS, "relaxed"] else "simple/simple"
        body = CanonicalizationPolicy.from_c_value(form.encode()).canonicalize_body(dkim.DKIM(message).body)
        if isinstance(tags.get("l"), int):
            body = body[: tags["l"]]
        body_hash = hashlib.new("sha1" if tags["a"] == "rsa-sha1" else "sha256", body)
        tags.setdefault("bh", base64.b64encode(body_hash.digest()).decode())
        return self.signed_field(message, field_name, tags, tags["h"] or "", form)

    def signed_field(self, message, field_name, tags, signed_names, form="relaxed/relaxed"):
        """A field with a true signature over whatever tags it is given, valid or not."""
        algorithm = b"rsa-sha1" if tags["a"] == "rsa-sha1" else f"{self.key_type}-sha256".encode()
        signer = dkim.DKIM(message, signature_algorithm=algorithm, linesep=_line_end(message))
        signer.hasher = HASH_ALGORITHMS[algorithm]
        pairs = [(name.encode(), str(value).encode()) for name, value in tags.items() if value is not None]
        value = signer.gen_header(
            [*pairs, (b"b", b"0" * 60)],
            signed_names.lower().encode().split(b":"),
            CanonicalizationPolicy.from_c_value(form.encode()),
            field_name.encode(),
            self._dkimpy_key,
        )
        return field_name.encode() + b": " + value

    def seal(self, message, results="dmarc=pass", chain=None):
        """The message below one more ARC set (RSA only), in which this domain says that it saw `results`."""
        chain = chain or ("pass" if b"ARC-Seal:" in message else "none")
        line_end = _line_end(message)
        seen = f"Authentication-Results: {self.domain}; {results}; arc={chain}".encode() + line_end
        fields = dkim.ARC(seen + message, linesep=line_end).sign(
            self.selector.encode(),
            self.domain.encode(),
            self.pem,
            self.domain.encode(),
            SIGNED_FIELDS.encode().split(b":"),
        )
        assert len(fields) == 3, f"dkimpy would not seal with {results!r}"
        return b"".join(fields) + message


def _line_end(message):
    return b"\r\n" if message.partition(b"\n")[0].endswith(b"\r") else b"\n"

"""Signers' public keys: fetching them, reading their records (RFC 6376, section 3.6.1), and using them."""

import asyncio
import contextlib
import re
from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey
from cryptography.hazmat.primitives.asymmetric.padding import PKCS1v15
from cryptography.hazmat.primitives.asymmetric.rsa import RSAPublicKey
from cryptography.hazmat.primitives.asymmetric.utils import Prehashed
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.serialization import load_der_public_key

from mailguard.authentication.dns import DnsError, Lookups
from mailguard.authentication.signature import Signature
from mailguard.authentication.tags import NotVerified, as_base64, as_list, parse_tags

MIN_RSA_BITS = 1024
# The sender chooses the key, and with it what verifying costs.
MAX_RSA_BITS = 8192
MAX_RSA_EXPONENT_BITS = 33
MAX_RECORD_BYTES = 4096
MAX_RECORDS = 3
CACHED_KEYS = 1000

KeyRecords = dict[str, list[bytes] | None]
"""The TXT records at each key's name, or None where DNS failed."""

_PADDING, _PREHASHED = PKCS1v15(), Prehashed(SHA256())

# How an RSA key starts in DER, as a bare RSAPublicKey or as a SubjectPublicKeyInfo. Both are in use.
_SEQUENCE = rb"\x30(?:[\x00-\x7f]|\x81.|\x82..)"
_MODULUS = rb"\x02"
_RSA_ALGORITHM = _SEQUENCE + rb"\x06\x09\x2a\x86\x48\x86\xf7\x0d\x01\x01\x01"
_RSA_START = re.compile(rb"%b(?:%b|%b)" % (_SEQUENCE, _MODULUS, _RSA_ALGORITHM), re.DOTALL)


class Key(NamedTuple):
    key_type: bytes
    public: RSAPublicKey | Ed25519PublicKey
    is_testing: bool
    allows_subdomains: bool


async def fetch_records(signatures: Iterable[Signature], lookups: Lookups) -> KeyRecords:
    """One query for each distinct key, side by side."""

    async def fetch(name: str) -> list[bytes] | None:
        try:
            return await lookups.txt(name)
        except DnsError:
            return None

    names = list({signature.key_name: None for signature in signatures})
    if len(names) == 1:  # The usual case, in which a task would cost as much as the cryptography.
        return {names[0]: await fetch(names[0])}
    return dict(zip(names, await asyncio.gather(*map(fetch, names)), strict=True))


def is_testing(signature: Signature, fetched: KeyRecords) -> bool:
    """Whether the key is marked t=y: its owner does not yet stand behind it."""
    for record in _worth_reading(fetched[signature.key_name] or []):
        with contextlib.suppress(NotVerified):
            return read_key(record).is_testing
    return False


def _worth_reading(records: list[bytes]) -> list[bytes]:
    return [record for record in records if len(record) <= MAX_RECORD_BYTES][:MAX_RECORDS]


def verifying_key(signature: Signature, fetched: KeyRecords) -> Key:
    """The published key that made the signature. Raises NotVerified if none did."""
    if (records := fetched[signature.key_name]) is None:
        raise NotVerified("temperror", "key-unanswered", signature.key_name)
    worst = NotVerified("permerror", "key-missing", signature.key_name)
    for record in _worth_reading(records):
        try:
            key = read_key(record)
            _verify(signature, key)
        except NotVerified as failure:
            # What a usable key said matters more than a stray record beside it.
            if worst.result != "fail":
                worst = failure
        else:
            return key
    raise worst


def _verify(signature: Signature, key: Key) -> None:
    if key.key_type != signature.key_type:
        raise NotVerified("permerror", "key-other-algorithm")
    if signature.is_for_subdomain and not key.allows_subdomains:
        raise NotVerified("permerror", "key-not-for-subdomains")
    try:
        if isinstance(key.public, RSAPublicKey):
            key.public.verify(signature.value, signature.digest, _PADDING, _PREHASHED)
        else:
            key.public.verify(signature.value, signature.digest)
    except InvalidSignature:
        raise NotVerified("fail", "dkim-header-changed") from None


# Cached by the record's text, so that a changed or revoked key counts as soon as DNS shows it.
@lru_cache(CACHED_KEYS)
def read_key(record: bytes) -> Key:
    # Other verifiers pass over an empty tag, so its owner never notices it.
    tags = parse_tags(b";".join(tag for tag in record.split(b";") if tag.strip()))
    if tags is None or tags.get(b"v", b"DKIM1") != b"DKIM1" or b"p" not in tags:
        raise NotVerified("permerror", "key-malformed")
    if not tags[b"p"]:
        raise NotVerified("permerror", "key-revoked")
    if b"sha256" not in as_list(tags.get(b"h", b"sha256")):
        raise NotVerified("permerror", "key-not-for-sha256")
    if {b"*", b"email"}.isdisjoint(as_list(tags.get(b"s", b"*"))):
        raise NotVerified("permerror", "key-not-for-mail")
    key_type, flags = tags.get(b"k", b"rsa").lower(), as_list(tags.get(b"t", b""))
    try:
        public = _load(key_type, as_base64(tags[b"p"]))
    except (ValueError, UnsupportedAlgorithm):
        raise NotVerified("permerror", "key-damaged") from None
    return Key(key_type, public, is_testing=b"y" in flags, allows_subdomains=b"s" not in flags)


def _load(key_type: bytes, data: bytes) -> RSAPublicKey | Ed25519PublicKey:
    if key_type == b"ed25519":
        return Ed25519PublicKey.from_public_bytes(data)
    # Only RSA may reach the loader: it tests a Diffie-Hellman key's prime, which can take 19 seconds.
    public = load_der_public_key(data) if key_type == b"rsa" and _RSA_START.match(data) else None
    if not isinstance(public, RSAPublicKey):
        raise ValueError("not an RSA key")
    if public.key_size < MIN_RSA_BITS:
        raise NotVerified("policy", "key-too-small", public.key_size)
    if public.key_size > MAX_RSA_BITS or public.public_numbers().e.bit_length() > MAX_RSA_EXPONENT_BITS:
        raise NotVerified("policy", "key-too-large")
    return public

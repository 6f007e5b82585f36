"""All that can be checked of a DKIM-Signature, ARC-Message-Signature or ARC-Seal without its key."""

import hashlib
import re
from typing import NamedTuple

from mailguard.authentication.signed_message import SignedHeader, SignedMessage, canonical_field
from mailguard.authentication.tags import (
    MAX_NAME_LENGTH,
    NotVerified,
    Tags,
    as_base64,
    as_dns_name,
    as_list,
    parse_tags,
)

EXPIRY_GRACE_SECONDS = 300
FUTURE_GRACE_SECONDS = 24 * 3600
"""Enough for a signer whose clock is set to the wrong time zone."""

_KEY_TYPES = {b"rsa-sha256": b"rsa", b"ed25519-sha256": b"ed25519"}
_IS_RELAXED = {b"simple": False, b"relaxed": True}
_B_VALUE = re.compile(rb"(;\s*+b\s*+=)[^;]*+")
_MAX_DIGITS = 76


class SignedBody(NamedTuple):
    relaxed: bool
    digest: bytes
    length: int | None


class Signature(NamedTuple):
    """Says that the key published under this domain and selector made `value` from `digest`."""

    domain: str
    selector: str
    key_type: bytes
    value: bytes
    digest: bytes
    body: SignedBody | None = None
    is_for_subdomain: bool = False

    @property
    def key_name(self) -> str:
        return f"{self.selector}._domainkey.{self.domain}"


def field_tags(field: bytes) -> Tags:
    if (tags := parse_tags(field.partition(b":")[2])) is None:
        raise NotVerified("neutral", "dkim-malformed")
    return tags


def read_signature(tags: Tags, now: float) -> Signature:
    """From the tags that all three kinds have. The digest is left empty."""
    domain, selector = as_dns_name(tags.get(b"d", b"")), as_dns_name(tags.get(b"s", b""))
    algorithm = tags.get(b"a", b"").lower()
    if algorithm == b"rsa-sha1":
        raise NotVerified("policy", "dkim-sha1")
    if algorithm not in _KEY_TYPES:
        raise NotVerified("neutral", "dkim-unknown-algorithm")
    signature = Signature(domain, selector, _KEY_TYPES[algorithm], as_base64(tags.get(b"b", b"")), b"")
    if not domain or not selector or len(signature.key_name) > MAX_NAME_LENGTH:
        raise NotVerified("neutral", "dkim-no-selector")
    if not signature.value:
        raise NotVerified("neutral", "dkim-bad-b")
    _check_times(tags, now)
    return signature


def _check_times(tags: Tags, now: float) -> None:
    made, expires = _number(tags, b"t"), _number(tags, b"x")
    if made is not None and expires is not None and expires < made:
        raise NotVerified("neutral", "dkim-expires-early")
    if expires is not None and expires + EXPIRY_GRACE_SECONDS < now:
        raise NotVerified("policy", "dkim-expired")
    if made is not None and made - FUTURE_GRACE_SECONDS > now:
        raise NotVerified("policy", "dkim-future")


def read_message_signature(header: SignedHeader, field: bytes, tags: Tags, now: float) -> Signature:
    """A DKIM-Signature or ARC-Message-Signature, which must cover every From field."""
    signature = read_signature(tags, now)
    header_form, slash, body_form = tags.get(b"c", b"simple").lower().partition(b"/")
    relaxed_header = _IS_RELAXED.get(header_form)
    relaxed_body = _IS_RELAXED.get(body_form if slash else b"simple")
    if relaxed_header is None or relaxed_body is None:
        raise NotVerified("neutral", "dkim-unknown-canonicalisation")
    names = as_list(tags.get(b"h", b""))
    if b"from" not in names:
        raise NotVerified("permerror", "dkim-from-unsigned")
    if len(header.fields.get(b"from", ())) > names.count(b"from"):
        raise NotVerified("policy", "dkim-second-from")
    if header.is_ambiguous:
        raise NotVerified("policy", "dkim-broken-line")
    body = SignedBody(relaxed_body, as_base64(tags.get(b"bh", b"")), _number(tags, b"l"))
    if not body.digest:
        raise NotVerified("neutral", "dkim-bad-bh")
    return signature._replace(digest=_header_digest(header, field, names, relaxed_header), body=body)


def _header_digest(header: SignedHeader, field: bytes, names: list[bytes], relaxed: bool) -> bytes:
    own = canonical_field(without_b_value(field), relaxed)
    return hashlib.sha256(covered_fields(header, names, relaxed, field) + own).digest()


def covered_fields(header: SignedHeader, names: list[bytes], relaxed: bool, own: bytes = b"") -> bytes:
    """The fields that an h= tag names, in canonical form. `own` is the signature's field, if it is there."""
    covered = []
    unused: dict[bytes, list[bytes]] = {}
    for name in names:
        if name not in unused:
            unused[name] = [other for other in header.fields.get(name, ()) if other is not own]
        # Fields of one name are taken from the bottom up. One that is absent adds nothing.
        if unused[name]:
            covered.append(canonical_field(unused[name].pop(), relaxed) + b"\r\n")
    return b"".join(covered)


def without_b_value(field: bytes) -> bytes:
    """A signature's own field as it was when it was signed."""
    name, _, value = field.partition(b":")
    before, tag, after = _B_VALUE.split(b";" + value, 1)
    return name + b":" + (before + tag + after)[1:]


def check_body(message: SignedMessage, header: SignedHeader, signature: Signature) -> None:
    """Call this after fetching the key: hashing a large body first could use up the time allowed for DNS."""
    if (signed := signature.body) is None:
        return
    body = message.body_hash(header, signed.relaxed)
    if signed.length is not None and signed.length < body.length:
        raise NotVerified("policy", "dkim-body-partly-signed")
    if signed.digest != body.digest or signed.length not in (None, body.length):
        raise NotVerified("fail", "dkim-body-changed")


def _number(tags: Tags, name: bytes) -> int | None:
    if (value := tags.get(name)) is None:
        return None
    if not value.isdigit() or len(value) > _MAX_DIGITS:
        raise NotVerified("neutral", "dkim-not-a-number", name.decode())
    return int(value)

"""Verifies a message's DKIM signatures (RFC 6376, with RFC 8301 and RFC 8463)."""

import binascii
import re
import time
from typing import NamedTuple, get_args

from mailguard.authentication.dns import Lookups
from mailguard.authentication.keys import KeyRecords, fetch_records, is_testing, verifying_key
from mailguard.authentication.signature import (
    Signature,
    check_body,
    field_tags,
    read_message_signature,
)
from mailguard.authentication.signed_message import SignedHeader, SignedMessage
from mailguard.authentication.tags import DkimWord, NotVerified, Tags, as_base64, as_dns_name, as_list
from mailguard.core.reason import Reason, because

MAX_SIGNATURES = 5

_FIELD_NAME = b"dkim-signature"
_BEST_FIRST = get_args(DkimWord)
_D_VALUE = re.compile(rb"[:;]\s*+d\s*+=\s*+([^;\s]{1,253})")
_MAX_FROM_BYTES = 2048


class SignatureResult(NamedTuple):
    """Every text in it is plain ASCII on one line. A part that the signature lacks is empty."""

    result: DkimWord
    domain: str
    selector: str
    b_prefix: str
    """The first eight characters of b=, which tell signatures apart as header.b (RFC 6008)."""
    reason: Reason


class DkimResult(NamedTuple):
    signatures: tuple[SignatureResult, ...] = ()
    """The signatures that were checked, from the top down."""
    unchecked: int = 0

    @property
    def result(self) -> DkimWord:
        """The best of the signatures' results, so `pass` if any passes."""
        return min((signature.result for signature in self.signatures), key=_BEST_FIRST.index, default="none")


_Prepared = tuple[Tags, Signature] | SignatureResult
"""A signature that now needs only its key and the body, or the result of one that has already failed."""


async def verify_dkim(message: SignedMessage, lookups: Lookups, now: float | None = None) -> DkimResult:
    """Makes at most MAX_SIGNATURES queries. Bad mail, bad keys and DNS failures are results, not errors."""
    if not message.may_have(_FIELD_NAME):
        return DkimResult()
    if (header := await message.run(message.header)) is None:
        return DkimResult((_failed({}, NotVerified("policy", "dkim-header-too-large")),))
    fields = header.fields.get(_FIELD_NAME, [])
    now = time.time() if now is None else now
    prepared = await message.run(lambda: [_prepare(header, field, now) for field in _choose(fields, header)])
    records = await fetch_records(
        [candidate[1] for candidate in prepared if not isinstance(candidate, SignatureResult)], lookups
    )
    results = await message.run(
        lambda: [_finish(message, header, candidate, records) for candidate in prepared]
    )
    return DkimResult(tuple(results), unchecked=len(fields) - len(results))


def _choose(fields: list[bytes], header: SignedHeader) -> list[bytes]:
    """Signatures that could align with From come first, then the oldest, so that none hides the author's."""
    if len(fields) <= MAX_SIGNATURES:
        return fields
    author = header.fields.get(b"from", [b""])[-1][-_MAX_FROM_BYTES:].lower()

    def rank(position: int) -> tuple[bool, int]:
        domain = _D_VALUE.search(fields[position])
        ending = b".".join(domain[1].lower().split(b".")[-2:]) if domain else b""
        could_align = b"." in ending and (b"@" + ending in author or b"." + ending in author)
        return could_align, position

    best = sorted(range(len(fields)), key=rank)[-MAX_SIGNATURES:]
    return [fields[position] for position in sorted(best)]


def _prepare(header: SignedHeader, field: bytes, now: float) -> _Prepared:
    tags: Tags = {}
    try:
        tags = field_tags(field)
        if tags.get(b"v") != b"1":
            raise NotVerified("neutral", "dkim-unknown-version")
        if b"q" in tags and b"dns/txt" not in as_list(tags[b"q"]):
            raise NotVerified("neutral", "dkim-key-not-in-dns")
        signature = read_message_signature(header, field, tags, now)
        is_for_subdomain = _identity_domain(tags, signature.domain) != signature.domain
    except NotVerified as failure:
        return _failed(tags, failure)
    return tags, signature._replace(is_for_subdomain=is_for_subdomain)


def _identity_domain(tags: Tags, signer: str) -> str:
    if b"i" not in tags:
        return signer
    _, at, written = binascii.a2b_qp(tags[b"i"]).rpartition(b"@")
    domain = as_dns_name(written)
    if not at or not f".{domain}".endswith(f".{signer}"):
        raise NotVerified("permerror", "dkim-foreign-identity")
    return domain


def _finish(
    message: SignedMessage, header: SignedHeader, prepared: _Prepared, records: KeyRecords
) -> SignatureResult:
    if isinstance(prepared, SignatureResult):
        return prepared
    tags, signature = prepared
    try:
        if is_testing(signature, records):  # RFC 6376, section 3.6.1.
            raise NotVerified("none", "dkim-testing", signature.domain)
        check_body(message, header, signature)
        verifying_key(signature, records)
    except NotVerified as failure:
        return _failed(tags, failure)
    reason = because("dkim-signed", signature.domain)
    b_prefix = tags[b"b"][:8].decode()
    return SignatureResult("pass", signature.domain, signature.selector, b_prefix, reason)


def _failed(tags: Tags, failure: NotVerified) -> SignatureResult:
    domain, selector = as_dns_name(tags.get(b"d", b"")), as_dns_name(tags.get(b"s", b""))
    b_prefix = tags[b"b"][:8].decode() if as_base64(tags.get(b"b", b"")) else ""
    return SignatureResult(failure.result, domain, selector, b_prefix, failure.reason)

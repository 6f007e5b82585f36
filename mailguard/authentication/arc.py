"""Validates a message's Authenticated Received Chain (RFC 8617, section 5.2)."""

import hashlib
import re
import time
from collections.abc import Callable
from typing import Literal, NamedTuple

from mailguard.authentication.dns import Lookups
from mailguard.authentication.keys import KeyRecords, fetch_records, verifying_key
from mailguard.authentication.signature import (
    Signature,
    check_body,
    field_tags,
    read_message_signature,
    read_signature,
    without_b_value,
)
from mailguard.authentication.signed_message import SignedHeader, SignedMessage, canonical_field
from mailguard.authentication.tags import NotVerified, as_list
from mailguard.core.reason import Reason, because

MAX_SETS = 50
MAX_KEYS = 10

_SEAL = b"arc-seal"
SET_FIELDS = (b"arc-authentication-results", b"arc-message-signature", _SEAL)
_RESULTS_INSTANCE = re.compile(rb"[^:]*+:\s*+i\s*+=\s*+([0-9]{1,2})\s*+;")


class ArcSet(NamedTuple):
    instance: int
    sealer: str
    results: str
    """Its ARC-Authentication-Results after `i=N;`, unfolded. The sealer wrote this: it may hold anything."""


class ArcResult(NamedTuple):
    result: Literal["none", "pass", "fail"]
    reason: Reason
    sets: tuple[ArcSet, ...] = ()
    """Oldest first. Empty unless the chain passes, since anyone can write a set that does not."""
    is_temporary: bool = False
    """The chain failed only because DNS did. RFC 8617 has no word of its own for that."""

    def believable_sets(self, is_trusted: Callable[[str], bool]) -> tuple[ArcSet, ...]:
        """The sets with no untrusted sealer after them. A later sealer can replace the whole message."""
        last_untrusted = max(
            (arc_set.instance for arc_set in self.sets if not is_trusted(arc_set.sealer)), default=0
        )
        return self.sets[last_untrusted:]


class _SetFields(NamedTuple):
    """One set's header fields, in the order in which a seal signs them."""

    results: bytes
    message_signature: bytes
    seal: bytes


_NO_CHAIN = ArcResult("none", because("arc-none"))


async def verify_arc(message: SignedMessage, lookups: Lookups, now: float | None = None) -> ArcResult:
    """Makes at most MAX_KEYS queries. Bad mail, bad keys and DNS failures are results, not errors."""
    if not message.may_have(b"arc-"):
        return _NO_CHAIN
    if (header := await message.run(message.header)) is None:
        return ArcResult("fail", because("dkim-header-too-large"))
    try:
        sets, signatures = await message.run(lambda: _prepare(header, time.time() if now is None else now))
        if not sets:
            return _NO_CHAIN
        records = await fetch_records(signatures, lookups)
        await message.run(lambda: _verify(message, header, signatures, records))
    except NotVerified as failure:
        return ArcResult("fail", failure.reason, is_temporary=failure.result == "temperror")
    return ArcResult("pass", because("arc-whole", sets[-1].sealer), sets)


def _verify(
    message: SignedMessage, header: SignedHeader, signatures: list[Signature], records: KeyRecords
) -> None:
    check_body(message, header, signatures[0])
    # Keys that DNS did not give come last, so that a broken chain is never called a temporary failure.
    for signature in sorted(signatures, key=lambda candidate: records[candidate.key_name] is None):
        verifying_key(signature, records)


def _prepare(header: SignedHeader, now: float) -> tuple[tuple[ArcSet, ...], list[Signature]]:
    """The sets, and the signatures that must hold: the newest of the message, then every seal."""
    if not (chain := sets_in(header)):
        return (), []
    seals = _seals(chain, now)
    signatures = [_message_signature(header, chain[-1].message_signature, now), *seals]
    if len({signature.key_name for signature in signatures}) > MAX_KEYS:
        raise NotVerified("fail", "arc-many-keys", MAX_KEYS)
    sets = [
        ArcSet(instance, seal.domain, _results_text(fields.results))
        for instance, (seal, fields) in enumerate(zip(seals, chain, strict=True), 1)
    ]
    return tuple(sets), signatures


def sets_in(header: SignedHeader) -> list[_SetFields]:
    """Oldest first. Raises NotVerified unless they are whole and numbered in order."""
    kinds = [header.fields.get(name, []) for name in SET_FIELDS]
    if (length := max(map(len, kinds))) > MAX_SETS:
        raise NotVerified("fail", "arc-many-sets", MAX_SETS)
    results = {_results_instance(field): field for field in kinds[0]}
    message_signatures, seals = ({_signature_instance(field): field for field in kind} for kind in kinds[1:])
    try:
        return [_SetFields(results[i], message_signatures[i], seals[i]) for i in range(1, length + 1)]
    except KeyError:
        raise NotVerified("fail", "arc-misnumbered") from None


def _results_instance(field: bytes) -> int:
    return int(found[1]) if (found := _RESULTS_INSTANCE.match(field)) else 0


def _signature_instance(field: bytes) -> int:
    number = field_tags(field).get(b"i", b"")
    return int(number) if number.isdigit() and len(number) <= 2 else 0


def _results_text(field: bytes) -> str:
    return field.partition(b";")[2].replace(b"\n", b"").strip().decode(errors="replace")


def _seals(chain: list[_SetFields], now: float) -> list[Signature]:
    seals = []
    earlier = hashlib.sha256()
    for instance, fields in enumerate(chain, 1):
        tags = field_tags(fields.seal)
        if tags.get(b"cv", b"").lower() != (b"none" if instance == 1 else b"pass"):
            raise NotVerified("fail", "arc-unsound", instance)
        if b"h" in tags:
            raise NotVerified("fail", "arc-seal-with-h", instance)
        seal = read_signature(tags, now)
        earlier.update(canonical_field(fields.results, relaxed=True) + b"\r\n")
        earlier.update(canonical_field(fields.message_signature, relaxed=True) + b"\r\n")
        own = earlier.copy()
        own.update(canonical_field(without_b_value(fields.seal), relaxed=True))
        seals.append(seal._replace(digest=own.digest()))
        earlier.update(canonical_field(fields.seal, relaxed=True) + b"\r\n")
    return seals


def _message_signature(header: SignedHeader, field: bytes, now: float) -> Signature:
    tags = field_tags(field)
    if _SEAL in as_list(tags.get(b"h", b"")):
        raise NotVerified("fail", "arc-seal-signed")
    return read_message_signature(header, field, tags, now)

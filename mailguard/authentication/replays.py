"""DKIM replay: anyone with a copy of signed mail can add the fields or text that its signature omits."""

from collections.abc import Sequence

from mailguard.authentication.shared_hosts import is_shared_host
from mailguard.authentication.tags import Tags, as_dns_name, as_list, parse_tags
from mailguard.core.addresses import canonical_address, domain_of, is_within, registered_domain
from mailguard.message.headers.authresults import ALIGNED, AuthResult
from mailguard.message.headers.fields import OVERFLOW
from mailguard.message.headers.senders import from_addresses
from mailguard.message.parsed import ParsedMessage

_SHOWN = (
    *(b"from", b"subject", b"reply-to", b"to", b"cc", b"date"),
    *(b"content-type", b"content-transfer-encoding", b"content-disposition"),
)
_DKIM, _ARC = b"dkim-signature", b"arc-message-signature"
_MAX_MEASURED_BYTES = 256 * 1024


def without_replays(message: ParsedMessage, results: Sequence[AuthResult]) -> Sequence[AuthResult]:
    """The results, less the passes that rest only on a signature that leaves out something shown."""
    if OVERFLOW in message.named:
        return ()
    if _ARC in message.named and has_second_field(message):
        results = [found for found in results if found.method != "arc"]
    if _DKIM not in message.named or not (loose := _loose_signers(message)):
        return results
    sound = [
        found
        for found in results
        if (found.method, found.result) != ("dkim", "pass")
        or not any(is_within(found.domain, signer) for signer in loose)
    ]
    proven = {
        registered_domain(found.domain)
        for found in sound
        if found.method in ("spf", "dkim") and found.result == "pass"
    }

    def is_in_doubt(domain: str) -> bool:
        could_align = any(signer.split(".")[-2:] == domain.split(".")[-2:] for signer in loose)
        return could_align and registered_domain(domain) not in proven

    return [
        found
        for found in sound
        if not (found.method in ("dmarc", ALIGNED) and found.result == "pass" and is_in_doubt(found.domain))
    ]


def has_second_field(message: ParsedMessage) -> bool:
    """Whether a shown field is doubled, and not signed so. Neither lists nor lax signers do that."""
    names = [name for name, _ in message.fields]
    doubled = [(name, count) for name in _SHOWN if (count := names.count(name)) > 1]
    signed = (
        _signed_names(parse_tags(value) or {}) for name, value in message.fields if name in (_DKIM, _ARC)
    )
    return OVERFLOW in message.named or (
        bool(doubled) and any(covered.count(name) < count for covered in signed for name, count in doubled)
    )


def _loose_signers(message: ParsedMessage) -> set[str]:
    places: dict[bytes, list[int]] = {}
    signatures = []
    for place, (name, value) in enumerate(message.fields):
        if name in _SHOWN:
            places.setdefault(name, []).append(place)
        elif name == _DKIM:
            signatures.append((place, parse_tags(value) or {}))
    body_length = _body_lengths(message) if any(b"l" in tags for _, tags in signatures) else {}

    def could_be_added(name: bytes, signature_place: int) -> bool:
        if name == b"subject" or len(places[name]) > 1:
            return True
        if name == b"reply-to":
            return not _answers_go_to_author(message)
        # Many signers leave out the other fields, but then these stand with From, below the signature.
        return places[name][0] < signature_place < places.get(b"from", [0])[0]

    def is_loose(place: int, tags: Tags) -> bool:
        signed = _signed_names(tags)
        if any(signed.count(name) < len(at) and could_be_added(name, place) for name, at in places.items()):
            return True
        is_relaxed = tags.get(b"c", b"").lower().endswith(b"/relaxed")
        return b"l" in tags and tags[b"l"].lstrip(b"0") != body_length.get(is_relaxed)

    return {as_dns_name(tags.get(b"d", b"")) for place, tags in signatures if is_loose(place, tags)}


def _signed_names(tags: Tags) -> list[bytes]:
    return as_list(tags.get(b"h", b""))


def _answers_go_to_author(message: ParsedMessage) -> bool:
    if len(message.authors) != 1:
        return False
    author, domain = canonical_address(message.authors[0]), registered_domain(domain_of(message.authors[0]))
    return all(
        canonical_address(address) == author
        or (is_within(domain_of(address), domain) and not is_shared_host(domain))
        for address in from_addresses([(b"from", message.named[b"reply-to"])])
    )


def _body_lengths(message: ParsedMessage) -> dict[bool, bytes]:
    """The l= that covers the whole body, by whether the form is relaxed. Other verifiers pass a shorter one.

    A large body is not measured, since this runs on the event loop.
    """
    from mailguard.authentication.signed_message import SignedMessage

    signed = SignedMessage(message.raw)
    if len(message.raw) > _MAX_MEASURED_BYTES or not (header := signed.header()):
        return {}
    return {relaxed: b"%d" % signed.body_hash(header, relaxed).length for relaxed in (False, True)}

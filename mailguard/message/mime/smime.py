"""The message inside opaque S/MIME (RFC 8551), which is signed but not secret. The signature is not checked.

ASN.1 libraries need the whole object, and take unbounded time over one in many small pieces. This reads
what there is, as far as the content.
"""

from collections.abc import Iterator

from mailguard.message.mime.unread import ProblemError

_MAX_VALUES, _USUAL_PIECE_BYTES = 20_000, 500
_CONSTRUCTED, _OCTET_STRING, _IDENTIFIER, _EXPLICIT = 0x20, 0x04, 0x06, 0xA0
_LONG_LENGTH = 0x80
# 1.2.840.113549.1.7.2 and .1
_SIGNED_DATA, _DATA = bytes.fromhex("2a864886f70d010702"), bytes.fromhex("2a864886f70d010701")
# 1.2.840.113549.1.7.3 and 1.2.840.113549.1.9.16.1.23
_ENCRYPTED = (bytes.fromhex("2a864886f70d010703"), bytes.fromhex("2a864886f70d0109100117"))


def signed_content(ber: bytes) -> Iterator[bytes]:
    """Yields nothing for a signature alone. Damaged content is yielded before the ProblemError."""
    if _SIGNED_DATA not in ber[:40]:
        raise ProblemError("encrypted" if any(kind in ber[:40] for kind in _ENCRYPTED) else "unreadable")
    pieces: list[bytes] = []
    at, is_content, values_left = 0, False, _MAX_VALUES + len(ber) // _USUAL_PIECE_BYTES
    while values_left := values_left - 1:
        if at + 2 > len(ber):
            break
        tag, length = ber[at : at + 2]
        at += 2
        if length >= _LONG_LENGTH:
            size = length - _LONG_LENGTH
            length, at = int.from_bytes(ber[at : at + size]), at + size
        if is_content and tag & ~_CONSTRUCTED != _OCTET_STRING and (pieces or tag != _EXPLICIT):
            break
        # The values within a constructed one simply come next.
        if not tag & _CONSTRUCTED:
            value, at = ber[at : at + length], at + length
            if is_content:
                pieces.append(value)
            is_content = is_content or (tag == _IDENTIFIER and value == _DATA)
    if content := b"".join(pieces):
        yield content
    if not values_left or at > len(ber):
        raise ProblemError("unreadable" if values_left else "limit")

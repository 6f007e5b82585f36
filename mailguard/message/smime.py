"""The message inside opaque S/MIME (RFC 8551), which is signed but not secret. The signature is not checked.

ASN.1 libraries need the whole object, and take unbounded time over one in many small pieces. This reads
what there is, as far as the content.
"""

_MAX_VALUES = 20_000
_CONSTRUCTED, _OCTET_STRING, _IDENTIFIER, _EXPLICIT = 0x20, 0x04, 0x06, 0xA0
_LONG_LENGTH = 0x80
# 1.2.840.113549.1.7.2 and .1
_SIGNED_DATA, _DATA = bytes.fromhex("2a864886f70d010702"), bytes.fromhex("2a864886f70d010701")


def signed_content(ber: bytes) -> bytes:
    """Nothing if it is encrypted, or is a signature alone."""
    if _SIGNED_DATA not in ber[:40]:
        return b""
    pieces: list[bytes] = []
    at, is_content = 0, False
    for _ in range(_MAX_VALUES):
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
    return b"".join(pieces)

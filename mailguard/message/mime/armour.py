"""Takes the signatures, keys and ciphertext out of inline PGP (RFC 9580, section 6)."""

import re

from mailguard.message.grammar import either, optional

BEGIN = b"-----BEGIN PGP"
_MAX_BLOCKS = 50
# Anyone can put the BEGIN line above their prose, so only what has the shape of the code goes.
_BASE64 = rb"[A-Za-z0-9+/]"
_GAP = rb"[\s>]++"
_FULL_LINE = _BASE64 + rb"{56,}+={0,2}" + _GAP
_CHECKSUM = b"=" + _BASE64 + rb"{4}" + _GAP
_LAST_LINE = _BASE64 + rb"++={0,2}" + _GAP + b"(?=%b)" % either(_CHECKSUM, b"-----END", b"- -----END")
_CODE = rb"[\s>](?:%b)++" % _FULL_LINE + optional(_LAST_LINE) + optional(_CHECKSUM)


def without_armour(text: bytes) -> bytes:
    first, *blocks = text.split(BEGIN, _MAX_BLOCKS)
    return BEGIN.join((first, *map(_without_code, blocks)))


def _without_code(block: bytes) -> bytes:
    if block.startswith(b" SIGNED"):
        return block
    armour, end, after = block.partition(b"-----END")
    return re.sub(_CODE, b"\n", armour + end, count=1000) + after

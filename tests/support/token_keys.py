"""The keys of a message's tokens, worked out one at a time. This defines them for the store's format.

The tests hold `tokens.Scan` to the same keys. It shares no code with that module,
so that a change to either is noticed.
"""

import hashlib
import re
from collections import Counter
from collections.abc import Iterable
from itertools import pairwise

MODULUS = 2**64
BASE = 0x9FB21C651E98DF25
SCRAMBLER = 0x9E3779B97F4A7C15
MAX_WORD_BYTES = 60
PAIRED_WORDS = 400

# Every byte outside ASCII counts as a letter.
_LETTERS_AND_DIGITS = rb"[0-9A-Za-z\x80-\xff]+"
_PUNCTUATION = rb"[!-/:-@\[-`{-~]+"


def token_counts(passages: Iterable[tuple[bytes, bytes]]) -> Counter[int]:
    """How often a message, given as (place, text) pairs, uses each key."""
    keys = []
    for place, text in passages:
        words = split_words(place, text)
        word_keys = [word_key(place, word) for word in words]
        keys += [place_key(place), *word_keys]
        if place == b"body":
            keys += [cased_key(word) for word in words if word[:1].isupper()]
            keys += [pair_key(first, second) for first, second in pairwise(word_keys[:PAIRED_WORDS])]
    return Counter(keys)


def split_words(place: bytes, text: bytes) -> list[bytes]:
    pattern = _LETTERS_AND_DIGITS + b"|" + _PUNCTUATION if place == b"body" else _LETTERS_AND_DIGITS
    return [word for word in re.findall(pattern, text) if len(word) <= MAX_WORD_BYTES]


def place_key(place: bytes) -> int:
    return int.from_bytes(hashlib.blake2b(place, digest_size=8).digest(), "little")


def word_key(place: bytes, word: bytes) -> int:
    polynomial = sum(byte * pow(BASE, at, MODULUS) for at, byte in enumerate(word.lower()))
    key = (polynomial + place_key(place)) % MODULUS
    key ^= key >> 32
    key = key * SCRAMBLER % MODULUS
    return key ^ key >> 32


def cased_key(word: bytes) -> int:
    """For a body's word that starts with a capital. Its second letter tells Capitalised from UPPER."""
    is_capitalised = word[1:2].islower()
    return ((word_key(b"body", word) ^ SCRAMBLER) + is_capitalised) % MODULUS


def pair_key(first: int, second: int) -> int:
    return (first * BASE + second) % MODULUS

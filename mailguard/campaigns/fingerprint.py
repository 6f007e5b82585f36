"""A message's text, links, layout and files, as hashes. It is made from the passages, which every way of
judging and teaching has, and only for a lesson or a likely copy of one."""

import re
import zlib
from collections.abc import Iterable, Sequence

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from mailguard.authentication.sender import sender_in
from mailguard.campaigns.own_text import own_text, words_in
from mailguard.campaigns.sketch import Sketch, is_sampled, phrases_of
from mailguard.core.addresses import registered_domain
from mailguard.core.free_mail import is_free_mail
from mailguard.message.features.headers import BODY, FILE_HASHES, Passage
from mailguard.message.features.tokens import Keys, Scan, pair_keys
from mailguard.scoring.layer import Layer
from mailguard.scoring.starter import PULL, StarterWords, category, shipped_words
from mailguard.scoring.table import HAM, SPAM

PHRASE_WORDS = 4
LEAST_WORDS = 15
"""Fewer say too little to tell a campaign by."""
SHORT_PHRASES = 60
"""A sketch of up to this size may be of a short text, with its subject and footer."""
WEIGHT_UNIT = 32
_MOST_WORDS = 2000
_MOST_PROBES = 64
_SMOOTHING = np.ones(25)
_STARTER_SCALE = 1.0
_HOST = re.compile(rb"(?:^|\s)(?:https?:)?/*([a-z0-9.-]+\.[a-z0-9-]+)(?=[/:?#\s]|$)([^?#\s]*)")
_ADDRESS = re.compile(rb"[^\s<>\"@]{1,64}@([\w.-]+)")
_BULK_FIELDS = b"list-id", b"list-unsubscribe"


class Fingerprint(Struct):
    """Stored by the names of its fields."""

    phrases: bytes
    """Of its own text, in reading order: 32 bits for each run of `PHRASE_WORDS` words."""
    words: int
    hosts: frozenset[int]
    """The registered domains that it links to."""
    files: frozenset[int]
    layout: int
    author: int
    domain: int
    """Its author's, which may be forged. A free-mail domain is nobody's own, and is 0."""
    sender: int
    """The authenticated author, or 0."""
    is_bulk: bool
    """It says that it is from a list."""
    vocabulary: frozenset[int] = frozenset()
    """Only of a short text."""
    weights: bytes = b""
    """Only of a report: how much each word spoke for spam when it was made, in 1/`WEIGHT_UNIT`."""
    probes: bytes = b""
    """Only of a lesson: the part of its sketch by which copies are found."""
    sketch: bytes = b""
    """Only of a lesson: all of it, by which it is found to be a copy of a report."""
    is_notice: bool = False
    """Only of a report: it reads like a receipt or a password reset."""

    @property
    def is_short(self) -> bool:
        return self.words < LEAST_WORDS


def fingerprint_of(passages: Sequence[Passage]) -> Fingerprint:
    return _fingerprint(passages, words_in(own_text(passages))[:_MOST_WORDS])


def weighed_fingerprint(passages: Sequence[Passage], site: Layer, starter: StarterWords) -> Fingerprint:
    """For a lesson. Its probes are taken where it is most like spam, which is not in its padding."""
    text = own_text(passages)
    words = words_in(text)[:_MOST_WORDS]
    fingerprint = _fingerprint(passages, words)
    if fingerprint.is_short:
        fingerprint.probes = fingerprint.sketch = np.array(payload_probes(passages), "<u4").tobytes()
        return fingerprint
    weights = _weights(Scan([[(BODY, b" ".join(words))]]).word_keys, site, starter)
    fingerprint.weights = (weights * WEIGHT_UNIT).round().clip(-127, 127).astype(np.int8).tobytes()
    tokens = Scan([[(BODY, text)]]).word_keys
    phrases = phrases_of(tokens)
    around = np.convolve(_weights(tokens, site, starter), _SMOOTHING)[len(_SMOOTHING) // 2 :][: len(phrases)]
    sampled = is_sampled(phrases)
    fingerprint.sketch = np.unique(phrases[sampled]).astype("<u4").tobytes()
    best = phrases[sampled][(-around[sampled]).argsort(kind="stable")]
    fingerprint.probes = np.array(list(dict.fromkeys(best.tolist()))[:_MOST_PROBES], "<u4").tobytes()
    sums = shipped_words().lookup(Scan([passages]).bags().keys).sum(axis=0)
    fingerprint.is_notice = category(sums.tolist()) == "notice"
    return fingerprint


def payload_probes(passages: Sequence[Passage]) -> list[int]:
    """What a short text is found by: all its files, or else all its links, without their queries."""
    places = dict(passages)
    links = (host + path for host, path in _HOST.findall(places.get(b"url", b"").lower()))
    payload = places.get(FILE_HASHES) or b" ".join(sorted(set(links)))
    return [zlib.crc32(payload)] if payload else []


def author_in(passages: Sequence[Passage]) -> bytes:
    """The address in From, as it is claimed."""
    for place, text in passages:
        if place == b"from":
            return text.rpartition(b"<")[2].partition(b">")[0].strip().lower()
    return b""


def as_sketch(packed: bytes) -> Sketch:
    return np.frombuffer(packed, "<u4")


def _fingerprint(passages: Sequence[Passage], words: list[bytes]) -> Fingerprint:
    places, author = dict(passages), _ADDRESS.search(author_in(passages))
    hosts = {host for host, _ in _HOST.findall(places.get(b"url", b"").lower())}
    domain = _registered(author[1]) if author else b""
    keys = np.fromiter(map(zlib.crc32, words), np.uint32, len(words))
    return Fingerprint(
        phrases=phrases_of(keys, PHRASE_WORDS).astype("<u4").tobytes(),
        words=len(words),
        hosts=_hashes(map(_registered, hosts)),
        files=_hashes(places.get(FILE_HASHES, b"").split()),
        layout=zlib.crc32(b" ".join(sorted(set(filter(bytes.isalpha, places.get(b"html", b"").split()))))),
        author=zlib.crc32(author[0]) if author else 0,
        domain=zlib.crc32(domain) if domain and not is_free_mail(domain.decode()) else 0,
        sender=sender_in(passages).address,
        is_bulk=any(name in places for name in _BULK_FIELDS),
        vocabulary=_hashes(words) if len(words) < LEAST_WORDS else frozenset(),
    )


def _hashes(texts: Iterable[bytes]) -> frozenset[int]:
    return frozenset(map(zlib.crc32, texts))


def _registered(host: bytes) -> bytes:
    return registered_domain(host.decode()).encode() or host


def _weights(words: Keys, site: Layer, starter: StarterWords) -> NDArray[np.float64]:
    """Each word's own, and that of the pair which it starts."""
    keys = np.concatenate((words, pair_keys(words)))
    weights = starter.lookup(keys)[:, PULL].astype(float) * _STARTER_SCALE
    if site.spam and site.ham:
        counts = site.lookup(keys)
        spam, ham = counts[:, SPAM] / site.spam, counts[:, HAM] / site.ham
        # With few lessons of either kind, a word must be in many to say anything.
        weights += (spam - ham) / (spam + ham + 1 / min(site.spam, site.ham))
    weights[: len(words) - 1] += weights[len(words) :]
    return weights[: len(words)]

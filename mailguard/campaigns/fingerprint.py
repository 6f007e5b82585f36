"""A message's text, links, layout and files, as hashes. It is made from the passages, which every way of
judging and teaching has, and only for a lesson or a likely copy of one."""

import re
import zlib
from collections.abc import Iterable, Sequence

import numpy as np
from msgspec import Struct, structs
from numpy.typing import NDArray

from mailguard.authentication.sender import sender_in
from mailguard.campaigns.own_text import is_reply, own_text, words_in
from mailguard.campaigns.sketch import HALF, Sketch, is_sampled, phrases_of
from mailguard.core.addresses import registered_domain
from mailguard.core.free_mail import is_free_mail
from mailguard.message.features.headers import BODY, FILE_HASHES, RESULT_PREFIX, Passage
from mailguard.message.features.tokens import Keys, Scan, pair_keys
from mailguard.message.imitation.brands import is_well_known
from mailguard.message.imitation.hosts import host_of
from mailguard.scoring.layer import Layer
from mailguard.scoring.starter import PULL, SIZE, StarterWords, category, shipped_words
from mailguard.scoring.table import HAM, SPAM

PHRASE_WORDS = 4
LEAST_WORDS = 15
"""Fewer say too little to tell a campaign by."""
SHORT_PHRASES = 60
"""A sketch of up to this size may be of a short text, with its subject and footer."""
WEIGHT_UNIT = 32
_MOST_STORED_WORDS = 1500
_MOST_PROBES = 48
_LEAST_PITCH_WORDS = 30
_ABOVE_PADDING, _NEUTRAL = 0.15, 0.0
_LEAST_KNOWN_SHARE = 1 / 3
"""The starter knows fewer of the words only in a language that it cannot read."""
_HOST = re.compile(rb"(?:^|\s)(?:https?:)?/*([a-z0-9.-]+\.[a-z0-9-]+)(?=[/:?#\s]|$)([^?#\s]*)")
_ADDRESS = re.compile(rb"[^\s<>\"@]{1,64}@([\w.-]+)")
_HOST_OR_ADDRESS = re.compile(rb"(?<![\w-])[\w-]++(?:[.@][\w-]++)++")
_SIGNS = bytes(code for code in range(128) if not bytes([code]).isalnum())
_LEAST_NAME_BYTES = 4
_SENDER_KEY = RESULT_PREFIX + b"sender-key"
_BULK_FIELDS = b"list-id", b"list-unsubscribe"


class Fingerprint(Struct):
    """Stored by the names of its fields."""

    phrases: bytes
    """Of its text, in reading order: 32 bits for each run of `PHRASE_WORDS` words."""
    words: int
    words_aside: int
    """The last so many of them are quotations and signatures."""
    is_reply: bool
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
    name: int = 0
    """Its author's display name, or 0."""
    has_own_name: bool = False
    """Its author's domain is a well-known one, or is the name that it shows or uses in its text."""
    has_named_host: bool = False
    """It writes from a subdomain of its name, as a service's customers do. So can any domain's owner."""
    vocabulary: frozenset[int] = frozenset()
    """Only if it says little itself."""
    weights: bytes = b""
    """Only of a report: how much each word spoke for spam when it was made, in 1/`WEIGHT_UNIT`."""
    pitch: tuple[int, int] = (0, 0)
    """Only of a report: the words that are most like spam, from and to."""
    probes: bytes = b""
    """Only of a lesson: the part of its sketch by which copies are found."""
    sketch: bytes = b""
    """Only of a lesson: all of it, by which it is found to be a copy of a report."""
    is_notice: bool = False
    """Only of a report: it reads like a receipt or a password reset, or may be one in an unknown language."""
    sender_key: int = 0
    """Only of a report from the history, which knows where the message really came from."""
    pull: float = 0.0
    """Only of a report: its words' mean weight by the starter alone, which no lesson can shift."""

    @property
    def is_short(self) -> bool:
        return self.words < LEAST_WORDS

    @property
    def own_words(self) -> int:
        return self.words - self.words_aside

    def part(self, start: int, end: int) -> "Fingerprint":
        """With only these of its words."""
        return structs.replace(
            self,
            phrases=self.phrases[4 * start : 4 * max(end - PHRASE_WORDS + 1, 0)],
            words=end - start,
            words_aside=max(end - max(self.own_words, start), 0),
            weights=self.weights[start:end],
        )


def fingerprint_of(passages: Sequence[Passage]) -> Fingerprint:
    return _fingerprint(passages, *own_text(passages))[0]


def weighed_fingerprint(passages: Sequence[Passage], site: Layer, starter: StarterWords) -> Fingerprint:
    """For a lesson. Its probes are taken from its pitch, and so not from its padding."""
    said, aside = own_text(passages)
    fingerprint, words = _fingerprint(passages, said, aside)
    sums = shipped_words().lookup(Scan([passages]).bags().keys).sum(axis=0)
    keys = Scan([[(BODY, b" ".join(words))]]).word_keys
    fingerprint.sender_key = int(dict(passages).get(_SENDER_KEY, 0))
    is_unread = np.count_nonzero(shipped_words().lookup(keys)[:, SIZE]) < _LEAST_KNOWN_SHARE * len(keys)
    fingerprint.is_notice = category(sums.tolist()) == "notice" or bool(is_unread and not fingerprint.is_bulk)
    fingerprint.pull = float(_weights(keys, Layer(), shipped_words()).mean()) if len(keys) else 0.0
    if fingerprint.is_short:
        fingerprint.probes = fingerprint.sketch = np.array(payload_probes(passages), "<u4").tobytes()
        return fingerprint
    weights = _weights(keys, site, starter)
    fingerprint.weights = (weights * WEIGHT_UNIT).round().clip(-127, 127).astype(np.int8).tobytes()
    text, (start, end) = b"%b\n%b" % (said, aside), _pitch(weights)
    # Of a long text, only the part around the pitch is kept.
    first = max(min((start + end - _MOST_STORED_WORDS) // 2, len(words) - _MOST_STORED_WORDS), 0)
    last = min(first + _MOST_STORED_WORDS, len(words))
    start, end = max(start, first), min(end, last)
    fingerprint = fingerprint.part(first, last)
    fingerprint.pitch = start - first, end - first
    phrases = phrases_of(Scan([[(BODY, _stretch(text, first, last))]]).word_keys)
    fingerprint.sketch = np.unique(phrases[is_sampled(phrases)]).astype("<u4").tobytes()
    # These have punctuation too, as the sketches of passing mail do. The smallest are in every sketch.
    in_pitch = np.unique(phrases_of(Scan([[(BODY, _stretch(text, start, end))]]).word_keys))
    fingerprint.probes = in_pitch[in_pitch < HALF][:_MOST_PROBES].astype("<u4").tobytes()
    return fingerprint


def with_sender_key(passages: Sequence[Passage], key: int) -> list[Passage]:
    return [*passages, (_SENDER_KEY, b"%d" % key)]


def _pitch(weights: NDArray[np.float64]) -> tuple[int, int]:
    """The stretch of words that stands out most as spam. Its least length is that of a few sentences."""
    level = min(weights.mean() + _ABOVE_PADDING, _NEUTRAL)
    sums = np.concatenate(([0], (weights - level).cumsum()))
    least = min(_LEAST_PITCH_WORDS, len(weights))
    end = int((sums[least:] - np.minimum.accumulate(sums)[:-least]).argmax()) + least
    return int(sums[: end - least + 1].argmin()), end


def _stretch(text: bytes, start: int, end: int) -> bytes:
    """The text around these words, as it was written."""
    runs = text.split()
    words_so_far = np.cumsum([1 if run.isalpha() else len(words_in(run)) for run in runs])
    return b" ".join(runs[words_so_far.searchsorted(start, "right") : words_so_far.searchsorted(end) + 1])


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


def _fingerprint(passages: Sequence[Passage], said: bytes, aside: bytes) -> tuple[Fingerprint, list[bytes]]:
    own = words_in(said)
    words = own + words_in(aside)
    places, author = dict(passages), _ADDRESS.search(author_in(passages))
    hosts = {host for host, _ in _HOST.findall(places.get(b"url", b"").lower())}
    domain = _registered(author[1]) if author else b""
    name = places.get(b"from", b"").rpartition(b"<")[0].lower()
    name = b"" if b"@" in name else name.translate(None, _SIGNS)
    keys = np.fromiter(map(zlib.crc32, words), np.uint32, len(words))
    fingerprint = Fingerprint(
        phrases=phrases_of(keys, PHRASE_WORDS).astype("<u4").tobytes(),
        words=len(words),
        words_aside=len(words) - len(own),
        is_reply=is_reply(passages),
        hosts=_hashes(map(_registered, hosts)),
        files=_hashes(places.get(FILE_HASHES, b"").split()),
        layout=zlib.crc32(b" ".join(sorted(set(filter(bytes.isalpha, places.get(b"html", b"").split()))))),
        author=zlib.crc32(author[0]) if author else 0,
        domain=zlib.crc32(domain) if domain and not is_free_mail(domain.decode()) else 0,
        sender=sender_in(passages).address,
        is_bulk=any(name in places for name in _BULK_FIELDS),
        name=zlib.crc32(name),
        has_own_name=bool(domain) and _is_named(domain, name, said),
        has_named_host=bool(author and name and author[1].replace(b"-", b"").startswith(name + b".")),
        vocabulary=_hashes(own) if len(own) < LEAST_WORDS else frozenset(),
    )
    return fingerprint, words


def _is_named(domain: bytes, display_name: bytes, said: bytes) -> bool:
    """A firm's domain is its name. A throw-away domain is not the name that its mail goes under."""
    host = host_of(domain.decode())
    label = host.name.encode().translate(None, _SIGNS)
    if not label or host.is_free_mail:
        return False
    if label in display_name or is_well_known(host):
        return True
    return len(label) >= _LEAST_NAME_BYTES and label in _HOST_OR_ADDRESS.sub(b"", said).translate(
        None, _SIGNS
    )


def _hashes(texts: Iterable[bytes]) -> frozenset[int]:
    return frozenset(map(zlib.crc32, texts))


def _registered(host: bytes) -> bytes:
    return registered_domain(host.decode()).encode() or host


def _weights(words: Keys, site: Layer, starter: StarterWords) -> NDArray[np.float64]:
    """Each word's own, and that of the pair which it starts."""
    keys = np.concatenate((words, pair_keys(words)))
    weights = starter.lookup(keys)[:, PULL].astype(float)
    if site.spam and site.ham:
        counts = site.lookup(keys)
        spam, ham = counts[:, SPAM] / site.spam, counts[:, HAM] / site.ham
        # With few lessons of either kind, a word must be in many to say anything.
        weights += (spam - ham) / (spam + ham + 1 / min(site.spam, site.ham))
    weights[: len(words) - 1] += weights[len(words) :]
    return weights[: len(words)]

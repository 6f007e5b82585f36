"""Whether a message is a copy of one that was reported.

Padded copies share only a part of their text, and so do strangers with one footer or template. They differ
in which part: copies share what made the reported message spam, and strangers share the rest of it.
"""

import re
from enum import IntEnum

import numpy as np
from numpy.typing import NDArray

from mailguard.campaigns.fingerprint import LEAST_WORDS, PHRASE_WORDS, WEIGHT_UNIT, Fingerprint, as_sketch

Mask = NDArray[np.bool_]

# A name, a sum or a date is shorter than this.
_PASSAGE = re.compile(rb"\x00{7,}")
_LEAST_PART_PHRASES, _LEAST_BLAND_WORDS = 20, 30
_MOST_OF_PITCH_MISSING = 0.4
_A_DETAIL, _A_LITTLE = 0.1, 0.25
"""Shares of the reported text."""
_PLAIN_SPAM = 0.15
_MARGIN = 0.1
_MILD, _ALARMING = 0.05, 0.4
"""Pulls of a notice. Receipts and resets are mild, and a real warning alarms less than a phisher's."""
_COVER = np.ones(PHRASE_WORDS, bool)


class Likeness(IntEnum):
    NONE = 0
    PART = 1
    """They share the text that matters, and one of them has more."""
    TWIN = 2
    """They differ only in details."""


def likeness(reported: Fingerprint, message: Fingerprint) -> Likeness:
    if reported.is_short or message.is_short:
        return Likeness.TWIN if _are_short_twins(reported, message) else Likeness.NONE
    if _is_imitated(reported, message):
        return Likeness.NONE
    # Whoever quotes a spam sends none, unless the spam was itself made to look like a quotation.
    may_be_twin = reported.words_aside and not message.is_reply and _say_the_same(reported, message)
    if may_be_twin and _likeness_of_text(reported, message) == Likeness.TWIN:
        return Likeness.TWIN
    own = message.part(0, message.own_words)
    return Likeness.NONE if own.is_short else _likeness_of_text(reported, own)


def _likeness_of_text(reported: Fingerprint, message: Fingerprint) -> Likeness:
    shared, missing = _compared(reported, message)
    if (count := int(shared.sum())) < LEAST_WORDS or 2 * count < reported.words - missing.sum():
        return Likeness.NONE
    weights, pitch = _weights(reported), slice(*reported.pitch)
    if not _has_pitch(weights[pitch], missing[pitch]):
        return Likeness.NONE
    if pitch.stop <= reported.own_words:
        missing[reported.own_words :] = False
    weight, share_missing = weights[shared].mean(), missing.mean()
    if weight < _PLAIN_SPAM and _lacks_payload(reported, message) and share_missing < _A_LITTLE:
        return Likeness.NONE
    if not share_missing and not _compared(message, reported)[1].any():
        return Likeness.TWIN
    if _distinct(reported, shared) < _LEAST_PART_PHRASES:
        return Likeness.NONE
    if not share_missing:
        is_copy = True
    elif (lacked := weights[missing].mean()) >= _PLAIN_SPAM:
        # What the message lacks was no padding.
        is_copy = weight >= _PLAIN_SPAM and share_missing < _A_LITTLE
    else:
        stands_out = weight > lacked + _MARGIN and count >= _LEAST_BLAND_WORDS and not message.is_reply
        is_copy = weight >= _PLAIN_SPAM or stands_out or share_missing < _A_DETAIL
    return Likeness.PART if is_copy else Likeness.NONE


def _say_the_same(first: Fingerprint, second: Fingerprint) -> bool:
    """Of texts that are too short for phrases. Longer ones have no vocabulary, and pass."""
    return 2 * len(first.vocabulary & second.vocabulary) >= len(first.vocabulary | second.vocabulary)


def _has_pitch(weights: NDArray[np.float64], missing: Mask) -> bool:
    """Each word counts by how much it speaks for spam, since a pitch may run on into the padding."""
    worth = np.maximum(weights, 0) + _MARGIN
    return bool(worth[missing].sum() <= _MOST_OF_PITCH_MISSING * worth.sum())


def _distinct(reported: Fingerprint, shared: Mask) -> int:
    phrases = as_sketch(reported.phrases)
    return len(set(phrases[shared[: len(phrases)]].tolist()))


def shares_plain_spam(reported: Fingerprint, message: Fingerprint) -> bool:
    """Of a copy: whether the words that they share speak for spam by themselves."""
    return not reported.is_short and _weights(reported)[_compared(reported, message)[0]].mean() >= _PLAIN_SPAM


def is_padded_copy(reported: Fingerprint, message: Fingerprint) -> bool:
    """Of a part: whether the report is all of the message, which is no plain spam, and more besides."""
    return not _compared(message, reported)[1].any() and not shares_plain_spam(reported, message)


def _weights(reported: Fingerprint) -> NDArray[np.float64]:
    return np.frombuffer(reported.weights, np.int8) / WEIGHT_UNIT


def _compared(first: Fingerprint, second: Fingerprint) -> tuple[Mask, Mask]:
    """Of the first's words, those in phrases that the second has too, and those in passages that it lacks."""
    phrases, others = as_sketch(first.phrases), np.sort(as_sketch(second.phrases))
    shared = np.convolve(others.take(others.searchsorted(phrases), mode="clip") == phrases, _COVER)
    missing = np.zeros(len(shared), bool)
    for passage in _PASSAGE.finditer(shared.tobytes()):
        missing[passage.start() : passage.end()] = True
    return shared, missing


def _are_short_twins(reported: Fingerprint, message: Fingerprint) -> bool:
    return (
        reported.is_short
        and message.is_short
        and bool(reported.files or reported.hosts)
        and (reported.files, reported.hosts, reported.layout)
        == (message.files, message.hosts, message.layout)
        and _say_the_same(reported, message)
    )


def _lacks_payload(reported: Fingerprint, message: Fingerprint) -> bool:
    """Whether the report has a link or a file, and the message has nothing in its place."""
    return reported.hosts > message.hosts or reported.files > message.files


def _is_imitated(reported: Fingerprint, message: Fingerprint) -> bool:
    """Whether the message is the real thing, and the report a copy of it with a phisher's link put in."""
    if not reported.hosts - message.hosts:
        return False
    is_named = bool(message.domain) and (
        message.domain == reported.domain or message.domain in reported.hosts
    )
    if is_named and message.sender and not reported.sender:
        return True
    links_home = message.domain in message.hosts and (
        message.domain not in reported.hosts or message.hosts < reported.hosts
    )
    # A spammer who moves from domain to domain links home too, but poses as nobody.
    return links_home and (is_named or may_be_original(reported, message))


def may_be_original(reported: Fingerprint, message: Fingerprint) -> bool:
    """Of a copy from another domain: whether it may be a firm's own mail, and not the campaign moved on."""
    if message.sender and message.has_own_name and not reported.has_own_name:
        return True
    if reported.is_notice:
        return is_harmless_notice(reported, message)
    return not _borrows_name(reported, message) and (
        reported.is_short or _weights(reported).mean() < _PLAIN_SPAM
    )


def is_harmless_notice(reported: Fingerprint, message: Fingerprint) -> bool:
    """Of a copy: whether its words and its name are those of a real receipt or password reset."""
    most = _ALARMING if message.sender and message.has_own_name else _MILD
    return reported.is_notice and reported.pull < most and not _borrows_name(reported, message)


def _borrows_name(reported: Fingerprint, message: Fingerprint) -> bool:
    has_moved = bool(message.name) and message.name == reported.name and message.domain != reported.domain
    return has_moved and not message.has_own_name

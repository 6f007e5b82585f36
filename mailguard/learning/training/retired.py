"""Takes out of old lessons the tokens that are no evidence any more. Call this inside `store.changing()`.

No message gives such tokens now, but a lesson that held them would be fitted as if they still spoke for it.
Lessons hold only hashes, so the tokens are found by their spellings and by the words that they can have had.
"""

import numpy as np

from mailguard.config import Config
from mailguard.learning.training.fitting import remove_words
from mailguard.message.features.headers import IS_EVIDENCE, RESULT_PREFIX
from mailguard.message.features.tokens import Keys, Scan, moved_keys, place_keys
from mailguard.store.store import Store

_CHECKS = b"spf dkim dmarc arc aligned forwarder route sender client-list domain-list own-domain name from"
_OUTCOMES = b"pass fail softfail neutral none policy permerror listed clear forged padded"
_SIGNATURES = b"dkim-signature arc-seal arc-message-signature x-google-dkim-signature"
_SIGNATURE_WORDS = (
    b"v=1 a=rsa-sha256 c=relaxed/simple q=dns/txt cv=none d= s= i= h=from:to:cc:subject:date:message-id:"
    b"mime-version:content-type:content-transfer-encoding:in-reply-to:references:list-unsubscribe"
)


class RetiredTokens:
    def __init__(self, config: Config, store: Store) -> None:
        self._store = store
        lists = " ".join(map(str, (*config.checks.client_lists, *config.checks.domain_lists))).encode()
        passages = [(RESULT_PREFIX + check, _OUTCOMES + b" " + lists) for check in _CHECKS.split()]
        passages += [(name, _SIGNATURE_WORDS) for name in _SIGNATURES.split()]
        self._places = [place for place, _ in passages]
        spelled = [
            keys[np.array(list(map(_is_retired, texts)), bool)] for keys, texts in store.spellings.blocks()
        ]
        self._keys = np.unique(np.concatenate([Scan([passages], every_place=True).bags().keys, *spelled]))

    def remove_from(self, layer: str) -> bool:
        """Returns whether any lesson had a retired token."""
        return remove_words(self._store, layer, lambda keys: ~self._among(keys))

    def _among(self, keys: Keys) -> np.ndarray[tuple[int], np.dtype[np.bool]]:
        """Which of a lesson's keys are retired. Results and signatures mostly name the From domain."""
        found = _is_in(keys, self._keys)
        for place, is_held in zip(self._places, _is_in(place_keys(self._places), keys), strict=True):
            if is_held:
                found |= _is_in(moved_keys(keys, place, b"from"), keys)
        return found


def _is_retired(token: str) -> bool:
    place, colon, _ = token.partition(":")
    # A token of the body has a colon only within a run of punctuation, or in the second of a pair.
    return bool(colon) and place[:1].isalnum() and " " not in place and not IS_EVIDENCE[place.encode()]


def _is_in(keys: Keys, in_order: Keys) -> np.ndarray[tuple[int], np.dtype[np.bool]]:
    if not len(in_order):
        return np.zeros(len(keys), bool)
    return np.asarray(in_order.take(in_order.searchsorted(keys), mode="clip") == keys)

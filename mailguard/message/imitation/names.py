"""Whose name a sender's display name claims."""

import re
from typing import NamedTuple

from mailguard.core.addresses import canonical_domain
from mailguard.message.imitation.hosts import Host, host_of
from mailguard.message.imitation.spelling import NameIndex, Original, latin_words
from mailguard.message.imitation.words import (
    ACCOUNT_ROLES,
    HELPDESK,
    ROLES,
    cores_of,
    is_added_word,
    pieces_of,
)

MAX_NAME = 200
# In "Ann via Dropbox" and "Dropbox on behalf of Ann", Dropbox is the one that claims to send.
_NOT_THE_SENDER = re.compile(r"(?i)^.*\bvia\b|\bon behalf of\b.*")
_ADDRESS = re.compile(r"(?<![\w.+-])([\w.+-]++)@([\w.-]++)")
_HOST = re.compile(r"(?<![\w-])[\w-]++(?:\.[\w-]++)++")
_TWO_ALPHABETS = r"[A-Za-z][\u0370-\u058f]|[\u0370-\u058f][A-Za-z]"
_MIN_FOR_DISGUISE = 5


class Claim(NamedTuple):
    original: Original
    has_role: bool
    """As in "PayPal Support"."""
    has_other_words: bool
    is_disguised: bool


def claim_in(display_name: str, names: NameIndex) -> Claim | None:
    shown = _NOT_THE_SENDER.sub(" ", display_name)
    words = latin_words(_ADDRESS.sub(_unless_personal, shown) if "@" in shown else shown)
    if sum(len(word) == 1 for word in words) > 3:  # P a y P a l
        words = ["".join(words)]
    is_mixed = not display_name.isascii() and bool(re.search(_TWO_ALPHABETS, display_name))
    claims = [
        Claim(
            original,
            not core.added.isdisjoint(ACCOUNT_ROLES if original.is_ordinary else ROLES),
            core.has_other_words,
            is_mixed or core.text != original.name,
        )
        for core in cores_of(words)
        for original in names.alike(core.text)
        if core.text == original.name or len(core.text) >= _MIN_FOR_DISGUISE or not core.text.isalpha()
        if not (core.has_other_words and original.is_ordinary)
    ]
    return min(claims, key=lambda claim: (claim.has_other_words, claim.original.is_ordinary), default=None)


def _unless_personal(address: re.Match[str]) -> str:
    """service@paypal.com speaks for PayPal, and ann@paypal.com only for Ann."""
    return address[0] if all(map(is_added_word, pieces_of(latin_words(address[1])))) else " "


def hosts_in(display_name: str) -> list[Host]:
    shown = _NOT_THE_SENDER.sub(" ", display_name)
    return [host_of(canonical_domain(host)) for host in _HOST.findall(shown)]


def has_role(display_name: str) -> bool:
    return not ROLES.isdisjoint(pieces_of(latin_words(display_name)))


def is_helpdesk(display_name: str) -> bool:
    """Such as "IT Service Desk" or "Mail Administrator", with no word of whose."""
    words = latin_words(display_name)
    return all(map(is_added_word, words)) and (not HELPDESK.isdisjoint(words) or "desk" in words)


def personal_name(display_name: str) -> str:
    """One spelling for "Lee, Ann" and "Dr Ann B. Lee (Acme)". Empty unless it may be a full name."""
    name = re.split(r"[(\[|<@]| - ", display_name[:MAX_NAME])[0]
    words = [
        word for word in latin_words(name) if len(word) > 1 and word not in ("mr", "mrs", "ms", "dr", "prof")
    ]
    return " ".join(sorted(words)) if 2 <= len(words) <= 4 and not any(map(is_added_word, words)) else ""

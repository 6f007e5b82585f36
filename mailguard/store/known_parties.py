"""The domains that users write to, and the names of their correspondents.

They are the words of each correspondent's lesson in the record of sent mail, so they reach the snapshot, are
backed up, expire and are erased with it. Only hashes are kept. A domain's neighbours are therefore found
by the sum of its letters, which one slip changes by one of a few known amounts, and are then spelt out.
"""

import hashlib
from collections.abc import Callable, Iterable, Iterator
from itertools import combinations, islice

import numpy as np

from mailguard.core.addresses import domain_of, readable
from mailguard.core.free_mail import is_free_mail
from mailguard.message.features.tokens import Keys
from mailguard.message.imitation.hosts import host_of
from mailguard.message.imitation.names import personal_name
from mailguard.message.imitation.spelling import MIN_FOR_A_SLIP, Original, latin_words, readings_of
from mailguard.scoring.layer import Layer
from mailguard.scoring.table import HAM, Counts

_ENDINGS = """com net org co.uk org.uk de fr nl be ch at it es pt pl cz se no dk fi ie eu io co us ca
    com.au co.nz co.jp jp cn com.cn in co.in com.br com.mx co.za com.tr ru edu ac.uk biz info"""
_MAX_SPELLINGS = 128


def _key(text: str) -> int:
    return int.from_bytes(hashlib.sha256(text.encode(errors="replace")).digest()[:8], "little")


_LETTERS = "abcdefghijklmnopqrstuvwxyz"
# Small enough for a sum not to overflow. Letters that read alike have equal values. All this is stored.
_VALUES = {letter: _key(f"letter {letter}") >> 8 for letter in _LETTERS + "246789"} | {"": 0}
_VALUES |= {letter: _VALUES[like] for letter, like in zip("l1035", "iioes", strict=True)}
_VALUES |= {"m": _VALUES["r"] + _VALUES["n"], "w": 2 * _VALUES["v"]}
_PUT_BACK = ["", *_LETTERS]
_PUT_BACK_VALUES = np.array([_VALUES[letter] for letter in _PUT_BACK], np.uint64)
_EVERY_PARTY = "party"


def party_keys(person: str, address: str, display_name: str, tenant: str = "") -> Keys:
    """What is recorded when the person writes to this address."""
    host, texts, sums = host_of(domain_of(address)), [_EVERY_PARTY], []
    if host.ending and not is_free_mail(host.domain):
        name = "".join(latin_words(readable(host.name)))
        texts += f"site {host.site}", f"label {host.name}", f"spelling {name}"
        sums.append(_sum(name))
    mailbox = address.rpartition("@")[0].partition("+")[0]
    if full_name := personal_name(display_name) or personal_name(mailbox):
        texts += [f"name {full_name} {owner}" for owner in ("", f"for {person}", f"at {host.site}")]
    return np.unique(np.array([*map(_key, texts), *sums], np.uint64) + _offset(tenant))


def _offset(tenant: str) -> np.uint64:
    """Added to a tenant's keys, it keeps them from all others, and sums of letters still add up."""
    return np.uint64(_key(f"tenant {tenant}") if tenant else 0)


def _sum(name: str) -> int:
    return sum([_VALUES.get(letter) or ord(letter) for letter in name[:63]])


class KnownParties:
    """Those of a tenant's users, and of the users who have no tenant."""

    def __init__(self, sent: Callable[[], Layer], tenant: str = "") -> None:
        """`sent` is asked each time, so that an idle tenant keeps no old file open."""
        self._sent, self._offset = sent, _offset(tenant)

    def count(self) -> int:
        """Of pairs of a user and an address."""
        return int(self._counts(np.array([_key(_EVERY_PARTY)], np.uint64))[0])

    def has_site(self, site: str) -> bool:
        return bool(self._known("site ", [site]))

    def has_name(self, full_name: str, person: str = "", site: str = "") -> bool:
        """For anybody, or as one whom this person writes to, or at this site."""
        owner = f"for {person}" if person else f"at {site}" if site else ""
        return bool(self._known("name ", [f"{full_name} {owner}"]))

    def near(self, name: str, ending: str) -> Iterator[Original]:
        if not MIN_FOR_A_SLIP <= len(name) <= 63:
            return
        total, taken_out = _sum(name), ["", *{letter for letter in name if letter in _VALUES}]
        rests = np.array([total - _VALUES[letter] for letter in taken_out], np.uint64)
        spellings: set[str] = set()
        for at in self._counts(np.add.outer(rests, _PUT_BACK_VALUES).ravel()).nonzero()[0].tolist():
            spellings.update(_respelt(name, taken_out[at // len(_PUT_BACK)], _PUT_BACK[at % len(_PUT_BACK)]))
        for spelling in self._known("spelling ", sorted(spellings)):
            domain = self._domain_named(spelling, ending)
            yield Original(spelling, domain, domain)

    def _domain_named(self, name: str, likely_ending: str) -> str:
        """Its hyphens and its ending are guessed. An unusual ending is left out."""
        cuts = (cut for count in range(4) for cut in combinations(range(1, len(name)), count))
        labels = (
            "-".join(name[start:end] for start, end in zip((0, *cut), (*cut, None), strict=True))
            for cut in islice(cuts, 4 * _MAX_SPELLINGS)
        )
        [label, *_] = self._known("label ", [name]) or self._known("label ", list(labels)) or [name]
        return [
            *self._known("site ", [f"{label}.{end}" for end in (likely_ending, *_ENDINGS.split())]),
            label,
        ][0]

    def _known(self, kind: str, texts: list[str]) -> list[str]:
        if not texts:
            return []
        counts = self._counts(np.array([_key(kind + text) for text in texts], np.uint64))
        return [texts[at] for at in counts.nonzero()[0].tolist()]

    def _counts(self, keys: Keys) -> Counts:
        if not self._offset:
            return self._sent().lookup(keys)[:, HAM]
        counts = self._sent().lookup(np.concatenate((keys, keys + self._offset)))[:, HAM]
        return counts[: len(keys)] + counts[len(keys) :]


def _respelt(name: str, taken_out: str, put_back: str) -> Iterable[str]:
    """Each way to exchange these two letters. With neither, the name's other readings and its swaps."""
    places = range(len(name) + 1)
    if taken_out:
        return [name[:at] + put_back + name[at + 1 :] for at in places if name[at : at + 1] == taken_out]
    if put_back:
        return [name[:at] + put_back + name[at:] for at in places]
    swaps = [name[:at] + name[at + 1] + name[at] + name[at + 2 :] for at in places[:-2]]
    return [*swaps, *islice(readings_of(name), _MAX_SPELLINGS)]

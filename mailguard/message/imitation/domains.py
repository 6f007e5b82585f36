"""How much a host's name resembles a known domain, in points. `weighing.py` adds what the message says."""

from collections.abc import Iterator
from enum import Enum, auto
from typing import NamedTuple

from mailguard.core.addresses import readable
from mailguard.message.imitation.hosts import CHEAP_ENDINGS, SERVICES, Host, host_of
from mailguard.message.imitation.spelling import Original, Originals, Slip, latin_words, slip_between
from mailguard.message.imitation.words import (
    FIRMS,
    ROLES,
    SIGNING_IN,
    Core,
    cores_of,
    is_added_word,
    pieces_of,
)

WEAK, STRONG = 2, 3
"""The points that make a weak sign, and a strong one."""

_LIKE_COM = ("co", "cm", "om", "corn", "con", "comm")
_SHORT, _BRIEF, _LONG = 4, 5, 9
"""Lengths of names. The shorter one is, the more neighbours it has by chance."""
_MAX_SUBDOMAINS = 6


class Whose(Enum):
    SITE = auto()
    BRAND = auto()
    """It has more domains than any list knows."""
    CORRESPONDENT = auto()
    """There are so many that a short name has neighbours by chance."""


class Way(Enum):
    SPELLING = auto()
    ROLE = auto()
    """A word such as `billing` is added."""
    WORDS = auto()
    ENDING = auto()
    SUBDOMAIN = auto()


class Likeness(NamedTuple):
    points: int
    original: Original
    way: Way
    may_be_theirs: bool
    """It is how the owner would name a regional or mailing domain, or an account with a service."""


def likeness_of(host: Host, originals: Originals, whose: Whose) -> Likeness | None:
    """The closest, if any. The caller has made sure that the host is not itself a known one."""
    if host.domain in SERVICES or host.is_governments or host.ending.isdigit():
        return None
    found = list(_in_name(host, originals, whose))
    # paypal.com.sg is no misspelling of paypay.ne.jp.
    found = [likeness for likeness in found if likeness.original.name == host.name] or found
    found += _in_subdomains(host, originals, whose)
    return max(found, key=lambda likeness: likeness.points, default=None)


def _matches(label: str, ending: str, originals: Originals) -> Iterator[tuple[Core, Original, Slip]]:
    shown = readable(label)
    for core in cores_of(latin_words(shown)):
        if len(core.text) < 3 or is_added_word(core.text):
            continue
        for original in originals.near(core.text, ending):
            slip = slip_between(core.text, original.name)
            if slip is Slip.NONE and not shown.isascii() and not _is_spelt_so(shown, original):
                # An accent is how müller.de differs from muller.de, and both are honest.
                slip = Slip.CLOSE if ending != "com" and max(shown) < "\u0180" else Slip.DISGUISED
            if slip and not (slip is Slip.LOOSE and core.added):
                yield core, original, slip


def _is_spelt_so(label: str, original: Original) -> bool:
    return readable(host_of(original.domain).name) in label


def _in_name(host: Host, originals: Originals, whose: Whose) -> Iterator[Likeness]:
    for core, original, slip in _matches(host.name, host.ending, originals):
        real = host_of(original.domain)
        if slip is Slip.NONE and not core.added and host.ending == real.ending and host.name != real.name:
            slip = Slip.JUMBLED  # In its hyphens.
        if slip is not Slip.NONE:
            points = _for_slip(slip, core, original, whose)
            is_elsewhere = host.ending != real.ending and host.ending not in CHEAP_ENDINGS
            if is_elsewhere and (whose is Whose.CORRESPONDENT or slip in (Slip.CLOSE, Slip.LOOSE)):
                points -= 1
            yield Likeness(points, original, Way.SPELLING, False)
        elif core.added:
            points = _for_words(core, original, whose) + (host.ending in CHEAP_ENDINGS)
            may_be_theirs = core.added.isdisjoint(ROLES | FIRMS) or whose is Whose.BRAND
            yield Likeness(
                points, original, Way.WORDS if core.added.isdisjoint(ROLES) else Way.ROLE, may_be_theirs
            )
        else:
            points = _for_ending(host.ending, real.ending, original, whose)
            yield Likeness(points, original, Way.ENDING, _is_a_countrys(host.ending) or whose is Whose.BRAND)


def _in_subdomains(host: Host, originals: Originals, whose: Whose) -> Iterator[Likeness]:
    labels = host.subdomains[-_MAX_SUBDOMAINS:]
    if labels and whose is Whose.CORRESPONDENT and not _is_bait(host):
        # The last one is a customer's name at a service far too often.
        labels = labels if "-" in labels[-1] or host.name[:4] == "com-" else labels[:-1]
    for label in labels:
        for core, original, slip in _matches(label, "com", originals):
            if slip is not Slip.NONE:
                yield Likeness(_for_slip(slip, core, original, whose) - 1, original, Way.SPELLING, False)
            elif _dotted([original.domain]) in _dotted([*host.subdomains, host.name]):
                yield Likeness(STRONG, original, Way.SUBDOMAIN, False)
            else:
                points = 1 + 2 * _is_bait(host) - _is_common(original)
                if not core.added.isdisjoint(ROLES):
                    points = max(
                        points, _for_words(core, original, whose) - SIGNING_IN.isdisjoint(core.added)
                    )
                yield Likeness(points - (whose is Whose.CORRESPONDENT), original, Way.SUBDOMAIN, True)


def _dotted(labels: list[str]) -> str:
    return f".{'.'.join(labels).replace('-', '.')}."


def _is_bait(host: Host) -> bool:
    """Whether it is unlike a service's domain, under which each customer has their name."""
    words = pieces_of(host.name.split("-"))
    return (
        host.ending in CHEAP_ENDINGS or not SIGNING_IN.isdisjoint(words) or len(ROLES.intersection(words)) > 1
    )


def _for_slip(slip: Slip, core: Core, original: Original, whose: Whose) -> int:
    size, has_role = len(original.name), not core.added.isdisjoint(ROLES)
    if slip is Slip.DISGUISED:
        # Mall and mail, or corn and com, are different words.
        is_chance = size <= _BRIEF and core.text.isalpha() and core.text != original.name
        return (
            (0 if size <= _SHORT else 1) + has_role
            if is_chance
            else STRONG + (size > _SHORT) - (size < _SHORT and not has_role) * 2
        )
    points = {Slip.JUMBLED: 3, Slip.CLOSE: 2, Slip.LOOSE: 1}[slip] + (size >= _LONG)
    points -= (size <= _BRIEF) + original.is_ordinary + 2 * core.has_other_words
    if whose is Whose.CORRESPONDENT and size < _LONG:
        points -= 1 + (size <= _BRIEF + 1)
    return points + (0 if not core.added else 1 if has_role and size > _BRIEF else -1)


def _for_words(core: Core, original: Original, whose: Whose) -> int:
    if not core.added.isdisjoint(SIGNING_IN):
        points = STRONG + (len(core.added & ROLES) > 1)
    elif not core.added.isdisjoint(ROLES):
        points = STRONG - (whose is not Whose.SITE)
    elif not core.added.isdisjoint(FIRMS):
        points = {Whose.SITE: STRONG, Whose.CORRESPONDENT: WEAK, Whose.BRAND: 1}[whose]
    else:
        points = WEAK if whose is Whose.SITE else 1
    is_chance = whose is Whose.CORRESPONDENT and len(original.name) < _LONG - 1
    return points - core.has_other_words - _is_common(original) - is_chance


def _for_ending(ending: str, real: str, original: Original, whose: Whose) -> int:
    if (
        (ending in _LIKE_COM and real.startswith("co"))
        or ending in CHEAP_ENDINGS
        or ending in ROLES - {"it", "id", "hr"}
    ):
        points = STRONG
    elif original.name == "example":
        return 0  # RFC 2606 keeps it under several endings.
    elif _is_a_countrys(ending):
        points = {Whose.SITE: WEAK, Whose.CORRESPONDENT: 1, Whose.BRAND: 0}[whose]
    else:
        points = {Whose.SITE: STRONG, Whose.CORRESPONDENT: WEAK, Whose.BRAND: 1}[whose]
    is_chance = whose is Whose.CORRESPONDENT and len(original.name) < _LONG - 2
    return points - 2 * _is_common(original) - is_chance


def _is_a_countrys(ending: str) -> bool:
    return len(ending.rpartition(".")[2]) == 2


def _is_common(original: Original) -> bool:
    """Whether unrelated people are likely to have the same name."""
    return original.is_ordinary or len(original.name) <= _SHORT

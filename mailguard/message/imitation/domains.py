"""How much a host's name resembles a known domain, in points. `weighing.py` adds what the message says."""

import re
from collections.abc import Iterator
from enum import Enum, auto
from typing import NamedTuple

from mailguard.core.addresses import readable
from mailguard.message.imitation.hosts import CHEAP_ENDINGS, CLOUDS, SERVICES, Host, host_of
from mailguard.message.imitation.spelling import (
    LONG,
    UNMISTAKABLE,
    Original,
    Originals,
    Slip,
    latin_words,
    slip_between,
)
from mailguard.message.imitation.words import (
    ACCOUNT_ROLES,
    FIRMS,
    MAILING,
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
_SOLD_WORLDWIDE = ("io", "ai", "me", "cc", "ws", "tv", "to")
_SHORT, _BRIEF = 4, 5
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
    MAILING = auto()
    """A brand's name and a word such as `email`, as its own mailing domain would be."""
    NAMESAKE = auto()
    """A word of its own is added, as in harbourline-dental."""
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


def _matches(
    label: str, ending: str, originals: Originals, needs_role: bool = True
) -> Iterator[tuple[Core, Original, Slip]]:
    shown = readable(label)
    for core in cores_of(latin_words(shown), needs_role):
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
    for core, original, slip in _matches(host.name, host.ending, originals, whose is not Whose.SITE):
        real = host_of(original.domain)
        if slip is Slip.NONE and not core.added and host.ending == real.ending and host.name != real.name:
            slip = Slip.JUMBLED if len(original.name) > _BRIEF else Slip.LOOSE  # In its hyphens.
        if slip is not Slip.NONE:
            is_elsewhere = host.ending != real.ending and host.ending not in CHEAP_ENDINGS
            may_be_chance = whose is Whose.CORRESPONDENT or slip in (Slip.CLOSE, Slip.LOOSE)
            points = _for_slip(slip, core, original, whose) - (is_elsewhere and may_be_chance)
            yield Likeness(points, original, Way.SPELLING, False)
        elif core.has_other_words and core.added.isdisjoint(ROLES):
            yield Likeness(len(original.name) >= LONG - 1, original, Way.NAMESAKE, False)
        elif core.added:
            yield _with_words(host, core, original, whose)
        else:
            is_regional = _is_regional(host.ending, real.ending)
            points = _for_ending(host.ending, real.ending, original, whose)
            yield Likeness(points, original, Way.ENDING, is_regional or whose is Whose.BRAND)


def _with_words(host: Host, core: Core, original: Original, whose: Whose) -> Likeness:
    is_cheap, way = host.ending in CHEAP_ENDINGS, Way.WORDS if core.added.isdisjoint(ROLES) else Way.ROLE
    if whose is Whose.BRAND and core.added <= MAILING | FIRMS and not is_cheap:
        way = Way.MAILING
    may_be_theirs = whose is Whose.BRAND or core.added.isdisjoint(ROLES | FIRMS)
    return Likeness(_for_words(core, original, whose) + is_cheap, original, way, may_be_theirs)


def _in_subdomains(host: Host, originals: Originals, whose: Whose) -> Iterator[Likeness]:
    labels = host.subdomains[-_MAX_SUBDOMAINS:]
    # Look-ups among correspondents are dear, and a plain last label is nearly always a service's customer.
    is_plain = labels and "-" not in labels[-1] and not host.name.startswith("com-")
    if whose is Whose.CORRESPONDENT and is_plain and not _is_bait(host):
        labels = labels[:-1]
    for label in labels:
        for core, original, slip in _matches(label, "com", originals):
            is_signing_in = not core.added.isdisjoint(SIGNING_IN)
            if slip is not Slip.NONE:
                yield Likeness(_for_slip(slip, core, original, whose) - 1, original, Way.SPELLING, False)
            elif host.domain in CLOUDS and (whose is not Whose.BRAND or not is_signing_in):
                continue
            elif _spells_out(host, original):
                yield Likeness(STRONG, original, Way.SUBDOMAIN, False)
            else:
                points = 1 + 2 * _is_bait(host) - _is_common(original)
                if not core.added.isdisjoint(ROLES):
                    points = max(points, _for_words(core, original, whose) - (not is_signing_in))
                yield Likeness(points - (whose is Whose.CORRESPONDENT), original, Way.SUBDOMAIN, True)


def _spells_out(host: Host, original: Original) -> bool:
    """As paypal.com.example.net and paypal-co-uk.example.net do."""
    dotted = ".".join(["", *host.subdomains, host.name, ""]).replace("-", ".")
    real = host_of(original.domain)
    name = re.escape(real.name.replace("-", "."))
    return bool(re.search(rf"\.{name}\.(?:{re.escape(real.ending)}|com|co\.[a-z]{{2}})\.", dotted))


def _is_bait(host: Host) -> bool:
    """Whether it is unlike a service's domain, under which each customer has their name."""
    words = set(pieces_of(host.name.split("-")))
    return host.ending in CHEAP_ENDINGS or bool(words & SIGNING_IN) or len(words & ACCOUNT_ROLES) > 1


def _for_slip(slip: Slip, core: Core, original: Original, whose: Whose) -> int:
    size, has_role = len(original.name), not core.added.isdisjoint(ROLES)
    if slip is Slip.DISGUISED:
        if size <= _BRIEF and core.text.isalpha() and core.text != original.name:
            return (size > _SHORT) + has_role  # Mall and mail are different words.
        return STRONG + 1 if size > _SHORT else STRONG if size == _SHORT or has_role else WEAK
    points = {Slip.JUMBLED: STRONG, Slip.CLOSE: WEAK, Slip.LOOSE: 1}[slip]
    points += size >= LONG and slip is not Slip.LOOSE
    points -= (size <= _BRIEF) + original.is_ordinary + 2 * core.has_other_words
    if whose is Whose.CORRESPONDENT:
        is_crowded = size < (UNMISTAKABLE if slip is Slip.CLOSE else LONG)
        points -= is_crowded + (size <= _BRIEF + 1) + 2 * bool(core.added)
    if core.added:
        points += 1 if has_role and size > _BRIEF else -1
    return points


def _for_words(core: Core, original: Original, whose: Whose) -> int:
    if core.added & SIGNING_IN:
        points = STRONG + (len(core.added & ROLES) > 1)
    elif core.added & ACCOUNT_ROLES:
        points = STRONG - (whose is Whose.CORRESPONDENT or original.is_ordinary)
    elif core.added & ROLES:
        points = STRONG if whose is Whose.SITE else WEAK - original.is_ordinary
    elif core.added & FIRMS:
        points = {Whose.SITE: STRONG, Whose.CORRESPONDENT: WEAK, Whose.BRAND: 1}[whose]
    else:
        points = WEAK if whose is Whose.SITE else 1
    may_be_chance = whose is Whose.CORRESPONDENT and len(original.name) < LONG - 1
    return points - core.has_other_words - _is_common(original) - may_be_chance


def _for_ending(ending: str, real: str, original: Original, whose: Whose) -> int:
    is_bait = ending in CHEAP_ENDINGS or (len(ending) > 2 and ending in ROLES)
    if is_bait or (ending in _LIKE_COM and real.startswith("co")):
        points = STRONG
    elif original.name == "example":
        return 0  # RFC 2606 keeps it under several endings.
    else:
        points = {Whose.SITE: STRONG, Whose.CORRESPONDENT: WEAK, Whose.BRAND: 1}[whose]
        points -= _is_regional(ending, real)
    may_be_chance = whose is not Whose.BRAND and len(original.name) < LONG - 2
    return points - (2 if _is_common(original) else may_be_chance)


def _is_regional(ending: str, real: str) -> bool:
    """Whether it is another country's."""
    country = ending.rpartition(".")[2]
    return len(country) == 2 and country not in (*_SOLD_WORLDWIDE, *_LIKE_COM, real.rpartition(".")[2])


def _is_common(original: Original) -> bool:
    """Whether unrelated people are likely to have the same name."""
    return original.is_ordinary or len(original.name) <= _SHORT

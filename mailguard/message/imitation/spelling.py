"""How near one spelling is to another, and an index of the names that may be imitated."""

import re
import unicodedata
from collections.abc import Iterable, Iterator
from enum import Enum, auto
from itertools import product
from typing import NamedTuple, Protocol

MIN_FOR_A_SLIP = 5
"""In a shorter name, any change of a letter gives somebody else's name."""
LONG, UNMISTAKABLE = 9, 12
"""The lengths from which a name has few neighbours by chance, and hardly any."""
_ALIKE = (("i", "l", "1"), ("o", "0"), ("e", "3"), ("s", "5"), ("rn", "m"), ("vv", "w"))
_FOLDED = str.maketrans({other: first for first, *others in _ALIKE for other in others})
_READINGS = {
    piece: [piece, *(other for other in group if other != piece and other.isalpha())]
    for group in _ALIKE
    for piece in group
}
_NEAR_LETTERS = ("mn", "uv", "gq", "ij", "iy", "sz", "ce", "ao", "eo", "ae", "hn", "bd", "lt")
_ACCENT = re.compile("[\u0300-\u036f]")
_WORD = re.compile(r"[^\W_]+")


class Slip(Enum):
    NONE = auto()
    DISGUISED = auto()
    """It reads the same: paypa1."""
    JUMBLED = auto()
    """Two letters are swapped, or one is doubled or no longer double. That seldom makes another word."""
    CLOSE = auto()
    """A letter is dropped, added or changed for a similar one."""
    LOOSE = auto()
    """Any other change of one letter, which often makes another word."""


class Original(NamedTuple):
    """A name that may be imitated."""

    name: str
    """Its letters and digits alone."""
    domain: str
    title: str
    """What a reader knows it as."""
    is_ordinary: bool = False


class Originals(Protocol):
    def near(self, name: str, ending: str) -> Iterable[Original]:
        """At least those within one slip of the name. Of two that are spelt alike, that with this ending."""


class NameIndex:
    """One slip leaves a name's start or its end as it was, so those are the keys."""

    def __init__(self, originals: Iterable[Original]) -> None:
        self._by_shape: dict[str, list[Original]] = {}
        self._by_edge: dict[str, list[Original]] = {}
        for original in originals:
            self._by_shape.setdefault(shape := shape_of(original.name), []).append(original)
            for edge in _edges(shape) if len(original.name) >= MIN_FOR_A_SLIP else ():
                self._by_edge.setdefault(edge, []).append(original)

    def alike(self, name: str) -> list[Original]:
        return self._by_shape.get(shape_of(name), [])

    def near(self, name: str, ending: str) -> list[Original]:
        edges = _edges(shape_of(name)) if len(name) >= MIN_FOR_A_SLIP - 1 else ()
        found = [original for edge in edges for original in self._by_edge.get(edge, ())]
        return self.alike(name) + [original for original in found if abs(len(original.name) - len(name)) < 2]


def _edges(shape: str) -> tuple[str, str]:
    return shape[:3] + "-", "-" + shape[-2:]


def shape_of(name: str) -> str:
    """The same for names that read alike."""
    return name.translate(_FOLDED)


def readings_of(name: str) -> Iterator[str]:
    """The name, and those that it may be a disguise of."""
    return map("".join, product(*(_READINGS.get(piece, [piece]) for piece in re.findall("rn|vv|.", name))))


def latin_words(text: str) -> list[str]:
    """In lower case, without accents, and with other scripts' look-alikes as the letters they stand for."""
    if not text.isascii():
        plain = _ACCENT.sub("", unicodedata.normalize("NFKD", text.replace("™", " ")))
        # The table of look-alikes is slow to load, and Chinese, or a Russian's full name, has no need of it.
        if any(map(_may_pass_for_latin, plain)) and (" " not in plain or re.search("[A-Za-z]", plain)):
            from mailguard.message.headers.lookalike import as_latin

            plain = as_latin(text)
        text = unicodedata.normalize("NFC", plain)
    return _WORD.findall(text.lower())


def _may_pass_for_latin(char: str) -> bool:
    is_punctuation = "\u2010" <= char <= "\u2027"
    is_hangul = "\u1100" <= char <= "\u11ff"
    return ("\u00ff" < char < "\u2e00" and not is_punctuation and not is_hangul) or char in "\u00ad\ufeff"


def slip_between(name: str, original: str) -> Slip | None:
    """None if they are further apart than one slip."""
    if name == original:
        return Slip.NONE
    if shape_of(name) == shape_of(original):
        return Slip.DISGUISED
    if len(original) < MIN_FOR_A_SLIP:
        return None
    at = next((at for at, letter in enumerate(name) if letter != original[at : at + 1]), len(name))
    ours, theirs = name[at:], original[at:]
    if ours[:2] == theirs[1::-1] and ours[2:] == theirs[2:]:
        return Slip.JUMBLED
    if ours[1:] == theirs or ours == theirs[1:]:
        if at and max(ours, theirs, key=len)[0] == name[at - 1]:
            return Slip.JUMBLED
        # A letter more or less at either end of a short name makes a plural, or another word.
        return Slip.CLOSE if (at and ours and theirs) or len(original) >= LONG else Slip.LOOSE
    if ours[1:] == theirs[1:]:
        return Slip.CLOSE if "".join(sorted(ours[0] + theirs[0])) in _NEAR_LETTERS else Slip.LOOSE
    return None

"""Whether a display name shows a protected name to its reader, however it is disguised.

Both are brought to a skeleton: bare lower-case letters, with a space between words, a comma for a comma,
and a slash for a bracket, dash or the like, which sets a remark apart from the name. In a skeleton, I, l
and 1 are all i, 0 is o, m is rn and w is vv.
"""

import re
import unicodedata
from collections.abc import Iterable
from functools import cache, lru_cache

MAX_VISIBLE_LENGTH = 500

_ALIKE = str.maketrans({"l": "i", "1": "i", "0": "o", "m": "rn", "w": "vv"})


def _folded(text: str) -> str:
    return text.lower().translate(_ALIKE)


def _words(text: str) -> frozenset[str]:
    return frozenset(_folded(text).split())


_HONORIFICS = _words(
    "mr mrs ms miss mx dr prof sir dame rev herr frau mme jr sr phd md mba cpa esq obe mbe cbe"
)
# Words that may stand beside a name without making it someone else's.
_TITLES = _HONORIFICS | _words("""
    doctor professor lord lady hon ph iii iv ceo cfo coo cto cio ciso vp svp evp hr
    chief executive exec officer financial finance operating president vice chair chairman chairwoman
    director managing manager general head founder co owner partner principal boss office desk of the and
    urgent important private personal confidential official mobile iphone ipad
""")
_REMARK_WORDS = _words("via from at by for on sent")
_DIVIDERS = '()[]{}<>|/\\:;@"'
_BLANK_LETTERS = "\u115f\u1160\u3164\uffa0\u2800"

_RIGHT_TO_LEFT_OVERRIDE = re.compile("\u202e([^\u202c\u2069]*)")
# Marks that spell, where others only decorate: the vowel signs of South Asia, and Japanese voicing.
_SPELLING_MARKS = "\u0900-\u109f\u1780-\u17b3\u17b6-\u17d3\u3099\u309a"
_SPELLING_MARK = re.compile(f"[{_SPELLING_MARKS}]")
_MARKS_ON_LATIN = re.compile(rf"(?<=[A-Za-z])(?:(?!\w)[{_SPELLING_MARKS}])++")
_DRAWN_LETTER = re.compile(
    r"(?:LETTER SMALL CAPITAL|(?:SQUARED|CIRCLED|PARENTHESIZED) LATIN \w+ LETTER|INDICATOR SYMBOL LETTER)"
    r" ([A-Z])$"
)
_LONE_DASH_OR_BAR = re.compile(r"(?<= )[-|]|[-|](?= )|--")
_ADDRESS = re.compile(r" (?=[^ @]++@[^ ])")
_HOST_AFTER_AT = re.compile(r"(?<=\w)@([\w-]++(?:\.[\w-]++)++)")
_PADDING = re.compile(r"[\W_]{12,}")
_INITIAL = "(?:[a-z]|rn|vv)"
_INITIAL_OR_NUMBER = re.compile(f"{_INITIAL}|[oi]*[2-9][oi2-9]*")
_SPELLED_OUT = str.maketrans(
    dict(zip("äöüøåÄÖÜØÅ", ["ae", "oe", "ue", "oe", "aa", "Ae", "Oe", "Ue", "Oe", "Aa"], strict=True))
)
_ANY_GAP = "[ ,/]?"
_GAP = re.compile("[ ,/]+")


class ProtectedNames:
    """Made once from the configured names. With none, the table of look-alike letters is never loaded."""

    def __init__(self, names: Iterable[str]) -> None:
        self._patterns = {name: pattern for name in names if (pattern := _name_pattern(name))}

    def shown_in(self, display_name: str) -> list[str]:
        """The protected names, as configured, that a decoded display name shows."""
        if not self._patterns:
            return []
        skeletons = _skeletons(display_name)
        return [
            name
            for name, pattern in self._patterns.items()
            if any(_stands_alone(found) for skeleton in skeletons for found in pattern.finditer(skeleton))
        ]


def domain_shown_in(display_name: str, author_domain: str, domains: Iterable[str]) -> str:
    """The first of the domains at or below which a display name shows an address. All are in Unicode.

    An author whose domain merely looks like one of them may show addresses of their own.
    """
    own = _visible(author_domain)
    hosts = _HOST_AFTER_AT.findall(_visible(display_name)[:MAX_VISIBLE_LENGTH])
    shown = [_labels(form) for host in hosts if host.lower() != own for form in (host, host.casefold())]
    for domain in domains if shown else ():
        labels = _labels(_visible(domain))
        if any(host[-len(labels) :] == labels for host in shown):
            return domain
    return ""


def as_latin(text: str) -> str:
    """With the Latin letters that a reader takes its characters for."""
    visible = _visible(_RIGHT_TO_LEFT_OVERRIDE.sub(lambda run: run[1][::-1], text))
    return "".join([char if char.isascii() else _shape(char) for char in visible])


def _labels(host: str) -> list[str]:
    return [_skeleton(label) for label in host.split(".")]


def _name_pattern(name: str) -> re.Pattern[str] | None:
    forms: set[str] = set()
    for skeleton in _skeletons(name) | _skeletons(name.translate(_SPELLED_OUT)):
        whole = skeleton.strip(" ,/")
        without_remark = whole.partition("/")[0]
        last, _, first = without_remark.partition(",")
        for spelling in {whole, without_remark, f"{first} {last}".strip()} - {""}:
            words = _GAP.split(spelling)
            plain = [word for word in words if word not in _HONORIFICS]
            forms.update(_forms(words), _forms(plain) if len(plain) >= 2 else ())
    return re.compile(f"(?<![^ ,/])(?:{'|'.join(sorted(forms))})(?![^ ,/])") if forms else None


def _forms(words: list[str]) -> list[str]:
    """Patterns for a name in order, and as "Last, First" for each place at which its surname could start."""
    first, *rest = (_ANY_GAP.join(map(re.escape, word)) for word in words)
    parts = [first]
    for word, pattern in zip(words[1:-1], rest, strict=False):
        # A middle initial may be left out.
        parts.append(f"(?:{_ANY_GAP}{pattern})?" if re.fullmatch(_INITIAL, word) else _ANY_GAP + pattern)
    if len(words) == 2:  # And one may be put in where the name has none.
        parts[0] += f"(?: {_INITIAL}(?![^ ,/]))?"
    parts += [_ANY_GAP + pattern for pattern in rest[-1:]]
    turned = [f"{''.join(parts[at:])}[,/]{''.join(parts[:at])}" for at in range(1, len(parts))]
    return ["".join(parts), *turned]


def _stands_alone(found: re.Match[str]) -> bool:
    """Whether what is beside the name is a title or a remark, and not the rest of a longer name."""
    before, after = found.string[: found.start()], found.string[found.end() :]
    before = before.rpartition("/")[2]
    if len(before.split()) > 1:  # One word before a comma is a surname, as in "Smith, Ann Lee".
        before = before.rpartition(",")[2]
    after = re.split("[,/]", after)[0]
    return _only_titles(before.replace(",", " ").split()[::-1]) and _only_titles(after.split())


def _only_titles(words: list[str]) -> bool:
    """`words` lead away from the name. Initials count as titles, for "Ph.D." and "C.E.O."."""
    for word in words:
        if word in _REMARK_WORDS:
            break
        if word not in _TITLES and not _INITIAL_OR_NUMBER.fullmatch(word):
            return False
    return True


def _skeletons(text: str) -> set[str]:
    """A skeleton for each way to read the text: by letters' shapes or names, as stored or as shown."""
    orders = {text, _RIGHT_TO_LEFT_OVERRIDE.sub(lambda run: run[1][::-1], text)}
    skeletons = set()
    for order in orders:
        visible = order if order.isascii() and order.isprintable() else _visible(order)
        visible = _PADDING.sub("/", " ".join(visible.split()))[:MAX_VISIBLE_LENGTH]
        visible = _ADDRESS.sub("/", _LONE_DASH_OR_BAR.sub("/", visible))
        skeletons.add(_skeleton(visible))
        if "|" in visible:  # Either a stroke or a divider.
            skeletons.add(_skeleton(visible.replace("|", "/")))
        if not visible.isascii():  # Greek Η is shaped like H, and its own lower case like n.
            skeletons.add(_skeleton(visible.casefold()))
    return skeletons


def _visible(text: str) -> str:
    return _MARKS_ON_LATIN.sub("", "".join(map(_bare, text)))


@lru_cache(4096)
def _bare(char: str) -> str:
    """The character without style or accents, and nothing if it cannot be seen."""
    category = unicodedata.category(char)
    if char.isspace() or char in _BLANK_LETTERS:
        return " "
    if category[0] == "C" or (category[0] == "M" and not _SPELLING_MARK.match(char)):
        return ""
    if drawn := _DRAWN_LETTER.search(unicodedata.name(char, "")):
        return drawn[1].lower()
    if category == "Pd":
        return "-" if char in "-\u2010\u2011\uff0d" else "/"
    parts = unicodedata.normalize("NFKD", char)
    if category == "So" and len(parts) > 1:  # Such as ™, which is not part of the word before it.
        return "/"
    # A few letters look like one thing and decompose to another: ϲ is shaped like c, but is a sigma.
    looks_latin = len(parts) == 1 and not parts.isascii() and _shape(char).encode().isalpha()
    if parts == char or looks_latin:
        return char
    return "".join(map(_bare, parts))[:4]


@cache
def _ascii_lookalikes() -> dict[str, str]:
    """Only the look-alikes of ASCII are kept, because the whole table takes many megabytes."""
    from confusable_homoglyphs.utils import load

    found = {}
    for char, glyphs in load("confusables.json").items():
        if shapes := [shape for glyph in glyphs if (shape := _undecorated(glyph["c"])).isascii()]:
            found[char.strip("\u200e")] = shapes[0]
    return found


def _undecorated(glyph: str) -> str:
    """The table likens Ł to an L with a stroke, and т to a small capital T."""
    if len(glyph) == 1 and (drawn := _DRAWN_LETTER.search(unicodedata.name(glyph, ""))):
        return drawn[1].lower()
    return "".join(char for char in glyph if not unicodedata.combining(char)) or glyph


@lru_cache(4096)
def _shape(char: str) -> str:
    """The Latin letters that it can be taken for (Unicode TR39), or else itself, or the gap that it makes."""
    if char == "|":
        return "l"
    if char in _DIVIDERS:
        return "/"
    if not char.isascii():
        latin = _ascii_lookalikes().get(char, char)
        if latin.isascii() and latin.isalnum():
            return latin
        if unicodedata.category(char)[0] in "LMN" and not (latin.isascii() and latin):
            return char
        return "/" if unicodedata.category(char) in ("So", "Ps", "Pe") or char in "•·«»“”" else " "
    return char if char.isalnum() or char == "," else " "


def _skeleton(visible: str) -> str:
    return _GAP.sub(_widest_gap, _folded("".join(map(_shape, visible))))


def _widest_gap(gap: re.Match[str]) -> str:
    return "/" if "/" in gap[0] else "," if "," in gap[0] else " "

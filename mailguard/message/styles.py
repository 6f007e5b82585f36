"""The little of CSS that it takes to tell whether text can be seen."""

import re

from mailguard.message.memo import Memo

# An element's look. An inner element can undo each of these but the first.
GONE, INVISIBLE, TINY, WHITE_INK, COLOURED_PAPER = 1, 2, 4, 8, 16
UNSEEN = [bool(look & (GONE | INVISIBLE | TINY)) or look == WHITE_INK for look in range(32)]

_WHITE = rb"white\b|transparent|#?(?:f[0-9a-f]){3}\b|#fff\b|rgba?\((?:\s*25[0-5]\s*,?){3}"
_GIVEN = rb"""\s*+[:=]\s*+["']?+"""
# Each of these starts with a literal, which makes it quick to look for in a whole page.
_SHRINKS = re.compile(rb":(?:(?<=play:)\s*+none|(?:(?<=city:)|(?<=size:)|(?<=x-height:))\s*+(?:[0.]|[12]\D))")
_HIDDEN = re.compile(rb"hidden")
_WHITENS = re.compile(rb"color(?<![g-]color)%b(?:%b)" % (_GIVEN, _WHITE))
_COLOURS = re.compile(rb"b(?:gcolor|ackground(?:-color|-image)?)%b(?!%b)" % (_GIVEN, _WHITE))

_IS_WHITE = re.compile(_WHITE)
_NEXT_TO_NOTHING = re.compile(rb"(?:0+(?:\.0*)?|\.0+)[a-z%]*\s*(?:!|$)|[012](?:\.\d+)?p[xt]")
_DECLARATION = re.compile(
    rb"""[\s"';=](display|visibility|opacity|font-size|color|bgcolor|background[-a-z]{0,12}|max-height)"""
    rb"""%b([^;"'>]*)""" % _GIVEN
)
# Few pages need these, so they wait in the cache of the re module until one does.
_CLASSES = rb"""\s(?:class|id)\s*+=\s*+(?:"([^"]{0,500})|'([^']{0,500})|([^\s>]{0,500}))"""
_HIDING_RULE = rb"[.#]([\w-]{1,80}+)\s*+\{[^{}]{0,200}?(?:display\s*+:\s*+none|visibility\s*+:\s*+hidden)"
_QUOTED = rb""""[^"]*"|'[^']*'"""
_HIDDEN_ATTRIBUTE = rb"\shidden[\s=/>]"


class Sheet:
    """What a page has said so far about its styles."""

    def __init__(self) -> None:
        self._hiding_classes: set[bytes] = set()
        self._is_coloured = False
        self._white_until = 0

    def suspects(self, attributes: bytes) -> list[int]:
        """Offsets of what may hide text, in the next stretch of the page's tags, which is in lower case."""
        # Once there has been any colour behind it, white text may well be meant to be read.
        coloured = None if self._is_coloured else _COLOURS.search(attributes)
        self._white_until = coloured.start() if coloured else 0 if self._is_coloured else len(attributes)
        self._is_coloured = self._is_coloured or bool(coloured)
        found = [match.start() for match in _WHITENS.finditer(attributes, 0, self._white_until)]
        found += [match.start() for match in _HIDDEN.finditer(attributes)]
        found += [match.start() for match in _SHRINKS.finditer(attributes)]
        if found and (rules_end := attributes.rfind(b"}", 0, 65536)) > 0:
            # What follows @media holds on some screens only.
            self._hiding_classes.update(
                re.findall(_HIDING_RULE, attributes[:rules_end].partition(b"@media")[0])
            )
        if self._hiding_classes:
            named = re.finditer(_CLASSES, attributes)
            found += [match.start() for match in named if self._hides(b"".join(match.groups(b"")).split())]
        return sorted(found)

    def page_look(self, offset: int) -> int:
        return 0 if offset < self._white_until else COLOURED_PAPER

    def look(self, outer: int, name: str, attributes: bytes) -> int:
        sets, keeps, classes = _STYLES[attributes[:2000]]
        if name == "a":
            outer &= ~WHITE_INK  # Links have a colour of their own.
        elif name == "font" and b"size" in attributes.lower():
            outer &= ~TINY
        return outer & keeps | sets | GONE * self._hides(classes)

    def _hides(self, classes: list[bytes]) -> bool:
        return not self._hiding_classes.isdisjoint(classes)


def _style_of(attributes: bytes) -> tuple[int, int, list[bytes]]:
    """The looks that a tag sets, a mask of those that it keeps, and its classes."""
    tag = attributes.lower()
    sets = GONE if b"hidden" in tag and re.search(_HIDDEN_ATTRIBUTE, re.sub(_QUOTED, b"", tag)) else 0
    clears = 0
    # Of two declarations, the later one counts.
    for key, value in dict(_DECLARATION.findall(tag)).items():
        if key == b"display":
            look, is_set = GONE, value.startswith(b"none")
        elif key in (b"opacity", b"max-height"):
            look, is_set = (
                GONE,
                (key == b"opacity" or b"overflow" in tag) and bool(_NEXT_TO_NOTHING.match(value)),
            )
        elif key == b"visibility":
            look, is_set = INVISIBLE, value.startswith(b"hidden")
        elif key == b"font-size":
            look, is_set = TINY, bool(_NEXT_TO_NOTHING.match(value))
        elif key == b"color":
            look, is_set = WHITE_INK, bool(_IS_WHITE.match(value))
        else:
            look, is_set = COLOURED_PAPER, not _IS_WHITE.match(value)
        clears |= look & ~GONE
        sets |= look * is_set
    return sets, ~clears, [name for found in re.findall(_CLASSES, tag) for name in b"".join(found).split()]


_STYLES = Memo(_style_of)

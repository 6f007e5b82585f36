"""A quick look over a page's tags for those that may hide text. Most pages have none, and need no more.

A hint hides nothing by itself: `cascade.py` decides. So a false one costs time, and a missed one leaves
text visible.
"""

import re
from bisect import bisect_right
from functools import cached_property
from itertools import accumulate, chain, islice

from mailguard.core.memo import Memo
from mailguard.message.html import css
from mailguard.message.html.colours import TRANSPARENT, WHITE, Colour, colour_of, shade, shades_near
from mailguard.message.html.markup import BLOCKS

WHOLE_PAGE = -1
_MAX_HINTS = 2000
"""Past this many steps it is quicker to read the whole page properly."""
_STEPS_PER_TAG = 5
_FEW_COLOURS = 6
_EMPTY_ELEMENTS = (b"hr", b"img", b"embed", b"input")
_NEAR_WHITE = shades_near(WHITE)


class _TooMany(Exception):
    pass


def _colour(spelling: bytes) -> Colour:
    value = spelling.decode("latin-1")
    return colour_of("#" + value if re.fullmatch("[0-9a-f]{6}", value) else value)


_SHADES = Memo(lambda spelling: shade(_colour(spelling)))
_SHADES_NEAR = Memo(lambda spelling: shades_near(_colour(spelling)))
_SEE_THROUGH = shades_near(TRANSPARENT)


def suspect_tags(texts: list[bytes], names: list[bytes], rests: list[bytes], attributes: bytes) -> set[int]:
    """The indexes of the tags that may hide text. `attributes` is all the `rests` together, in lower case."""
    found = chain(css.HIDING_HINT.finditer(attributes), css.HIDDEN_ATTRIBUTE.finditer(attributes))
    hints = list(map(re.Match.start, islice(found, _MAX_HINTS)))
    if len(hints) >= _MAX_HINTS:
        return {WHOLE_PAGE}
    risky = _risky_colours(attributes, is_thorough=bool(hints))
    if len(risky) >= _MAX_HINTS:
        return {WHOLE_PAGE}
    if not hints and not risky:
        return set()
    page = _Tags(names, rests, attributes)
    try:
        suspects = {at for offset in hints for at in page.styled_from(offset)}
        suspects |= page.on_their_own_colour(risky) if risky else set()
    except _TooMany:
        return {WHOLE_PAGE}
    return {at for at in suspects if at == WHOLE_PAGE or _may_hold_text(at, texts, names)}


def _may_hold_text(at: int, texts: list[bytes], names: list[bytes]) -> bool:
    """Rules and spacers are often drawn in their background's colour."""
    if names[at].lower() in _EMPTY_ELEMENTS:
        return False
    for after in range(at + 1, min(at + 4, len(names))):
        if texts[after].replace(b"&nbsp;", b"").strip():
            return True
        if names[after] == b"/" + names[at]:
            return False
        if names[after] == names[at] or names[after].decode("latin-1").lower() in BLOCKS:
            return True
    return True


def _risky_colours(attributes: bytes, is_thorough: bool) -> list[tuple[int, Colour]]:
    """The offset and shade of each text colour that is like some background in the page."""
    end, behind = len(attributes), _NEAR_WHITE
    if not is_thorough and _has_many_old_colours(attributes):
        # Nearly all such pages use one colour both ways, and it takes too long to find out where.
        # They are only searched for white text, as far as their first coloured background.
        coloured = css.COLOURED_BACKGROUND.search(attributes)
        end = coloured.start() if coloured else end
    if not (colours := set(css.TEXT_COLOUR.findall(attributes, 0, end))):
        return []
    behind = behind.union(*map(_SHADES_NEAR.__getitem__, set(css.BACKGROUND.findall(attributes, 0, end))))
    if behind.isdisjoint(map(_SHADES.__getitem__, colours)):
        return []
    found = ((match.start(), _SHADES[match[1]]) for match in css.TEXT_COLOUR.finditer(attributes, 0, end))
    return list(islice((match for match in found if match[1] in behind), _MAX_HINTS))


def _has_many_old_colours(attributes: bytes) -> bool:
    """Colours given as color= and bgcolor=, which style sheets have replaced."""
    return attributes.count(b"color=") > _FEW_COLOURS


class _Tags:
    def __init__(self, names: list[bytes], rests: list[bytes], attributes: bytes) -> None:
        self._names, self._attributes = names, attributes
        self._ends = list(accumulate(map(len, rests)))
        self._steps_left = min(200 + _STEPS_PER_TAG * len(names), 10 * _MAX_HINTS)
        self._last_within = {WHOLE_PAGE: len(names)}
        self._selected: dict[bytes, list[int]] = {}

    def _step(self, count: int = 1) -> None:
        self._steps_left -= count
        if self._steps_left < 0:
            raise _TooMany

    @cached_property
    def _lower_names(self) -> list[bytes]:
        return b" ".join(self._names).lower().split(b" ")

    def styled_from(self, offset: int) -> list[int]:
        """The tag that has this offset or, if that is a style sheet, those that the rule may be for."""
        at = bisect_right(self._ends, offset)
        if self._names[at].lower() != b"style":
            return [at]
        start = self._ends[at - 1] if at else 0
        brace = self._attributes.rfind(b"{", max(start, offset - 2000), offset)
        head = self._attributes[max(start, brace - 300) : max(brace, 0)]
        selectors = head.rpartition(b"}")[2].rpartition(b"{")[2].split(b",")
        found = [at for selector in selectors for at in self._selected_by(selector[-60:])]
        self._step(len(selectors) + len(found))
        return found

    def _selected_by(self, selector: bytes) -> list[int]:
        if selector not in self._selected:
            self._step(len(self._attributes) // 2000)
            end = re.search(css.SELECTOR_END, selector)
            if not end or end[2] in (b"html", b"body"):
                found = [WHOLE_PAGE]
            elif end[1]:
                found = self._with_word(end[1])
            else:
                self._step(len(self._names) // 50)
                found = [at for at, name in enumerate(self._lower_names) if name == end[2]]
            self._selected[selector] = found
        return self._selected[selector]

    def _with_word(self, word: bytes) -> list[int]:
        attributes, found, offset = self._attributes, [], 0
        while (offset := attributes.find(word, offset + 1)) > 0:
            self._step()
            after = offset + len(word)
            if attributes[offset - 1] in b"\"'= \t\n" and attributes[after : after + 1] in b"\"'> \t\r\n":
                found.append(bisect_right(self._ends, offset))
        return found

    def on_their_own_colour(self, risky: list[tuple[int, Colour]]) -> set[int]:
        """The tags that give text one of these colours, where the background seems to be like it."""
        backgrounds: dict[int, frozenset[Colour]] = {}
        for found in css.BACKGROUND.finditer(self._attributes):
            if (near := _SHADES_NEAR[found[1]]) != _SEE_THROUGH:
                self._step()
                for at in self.styled_from(found.start()):
                    backgrounds[at] = near
        backgrounds.setdefault(WHOLE_PAGE, _NEAR_WHITE)
        places = sorted(backgrounds)
        suspects = set()
        for offset, own in risky:
            for at in self.styled_from(offset):
                inner = bisect_right(places, at)
                outer = inner - 1
                while not self._encloses(places[outer], at):
                    outer -= 1
                if own in backgrounds[places[outer]]:
                    suspects.add(at)
                while inner < len(places) and self._encloses(at, places[inner]):
                    if own in backgrounds[places[inner]]:
                        suspects.add(places[inner])
                    inner += 1
        return suspects

    def _encloses(self, outer: int, inner: int) -> bool:
        self._step()
        if outer not in self._last_within:
            self._last_within[outer] = self._end_tag(outer)
        return inner <= self._last_within[outer]

    def _end_tag(self, start: int) -> int:
        """Roughly where an element ends: at the first end tag of its name that closes no inner one."""
        names, name = self._names, self._names[start]
        at, depth = start, 1
        try:
            while depth:
                previous, at = at, names.index(b"/" + name, at + 1)
                depth += names[previous + 1 : at].count(name) - 1
        except ValueError:
            at = len(names)
        self._step((at - start) // 50)
        return at

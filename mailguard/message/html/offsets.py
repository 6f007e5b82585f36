"""How far offsets move text off the left or the top of the screen. In doubt, the smallest move is assumed."""

import math
import re
from functools import lru_cache
from typing import NamedTuple

Possible = dict[str, set[str]]
"""The values that each property may have, on one screen or another. "" is for no value."""

BORDERS = ("border", "border-width", "border-left", "border-left-width", "border-top", "border-top-width")
PROPERTIES = (
    "left", "top", "right", "bottom", "margin-left", "margin-top", "padding-left", "padding-top",
    "text-indent", "text-align", "direction", "float", "white-space", *BORDERS,
)  # fmt: skip

# In pixels. Text that starts nearer than _FAR may be in view wherever its box stands in the page.
_FAR, _SCREEN_WIDTH, _LINE_HEIGHT, _EM = 900, 800, 20, 16
_UNITS = {"": 1, "px": 1, "pt": 4 / 3, "in": 96, "cm": 38, "mm": 3.8, "em": _EM, "rem": _EM, "%": 8, "vw": 8}
_LENGTH = re.compile(r"([-+]?(?:\d{1,20}(?:\.\d+)?|\.\d+))([a-z%]*)")
_UNSET = frozenset({""})
_ALIGNMENTS = {"left": 0, "start": 0, "justify": 0, "center": 0.5}


class Place(NamedTuple):
    """Where an element's content is, in pixels from the page's top left corner."""

    left: float = 0
    right: float = _SCREEN_WIDTH
    top: float = 0
    indent: float = 0
    """Applies to each block's first line alone."""
    alignment: float = 0
    """From 0 for the left edge to 1 for the right."""
    letter_width: float = _EM / 2
    origin: tuple[float, float] = (0, 0)
    """The left and top from which `position: absolute` counts."""

    @property
    def may_be_away(self) -> bool:
        return self.left + min(self.indent, 0) <= -_FAR or self.top <= -_FAR


ANYWHERE = Place(math.inf, math.inf, math.inf, origin=(math.inf, math.inf))


@lru_cache(512)
def _pixels(value: str, em: float = _EM) -> float:
    if value in ("", "auto", "initial", "unset"):
        return 0
    if not (length := _LENGTH.fullmatch(value)) or length[2] not in _UNITS:
        return math.inf
    number = float(length[1])
    if number < 0 and length[2] in ("", "em"):
        # Most pages' modes ignore a length without a unit, and an em shrinks with the font.
        return number * em if length[2] else 0
    return number * _UNITS[length[2]]


def place_of(name: str, possible: Possible, outer: Place, is_box: bool, is_tiny: bool) -> Place:
    def values(key: str) -> set[str] | frozenset[str]:
        return possible.get(key, _UNSET)

    def most(key: str) -> float:
        return max(_pixels(value, 0 if is_tiny else _EM) for value in possible[key]) if key in possible else 0

    def is_set(key: str) -> bool:
        return key in possible and possible[key].isdisjoint(("", "auto"))

    def shift(start: str, end: str) -> float:
        if is_set(start) or end not in possible:
            return most(start)
        return max(most(start), *(abs(_pixels(value)) for value in possible[end]))

    left, right, top, indent, alignment, letter_width, origin = outer
    if "text-align" in possible or "direction" in possible or name == "center":
        given = values("text-align") | ({"right"} if "rtl" in values("direction") else set())
        inherited = 0.5 if name == "center" else alignment
        alignment = max(_ALIGNMENTS.get(value, 1) if value else inherited for value in given)
    if values("float") - {"", "none", "left"} or any("flex" in value for value in values("display")):
        alignment = 1

    positions = values("position")
    is_loose = positions <= {"absolute", "fixed"}
    if not positions <= {"", "static"}:
        across, down = shift("left", "right"), shift("top", "bottom")
        if not positions <= {"absolute", "fixed", "relative"}:
            across, down = max(across, 0), max(down, 0)
        if not positions.isdisjoint(("absolute", "fixed")):
            start = origin if positions == {"absolute"} else (max(origin[0], 0), max(origin[1], 0))
            left = start[0] if is_loose and is_set("left") else max(left, start[0])
            top = start[1] if is_loose and is_set("top") else max(top, start[1])
            if is_loose and is_set("left") and not is_set("right") and not is_set("width"):
                alignment = 0  # The box is only as wide as its text.
            right = max(right, _SCREEN_WIDTH) - across
            indent = indent if left < 0 or "text-indent" in possible else 0
        left, right, top = left + across, right + across, top + down

    margins = most("margin-left"), most("margin-top")
    if not is_box and not is_loose:
        margins = max(margins[0], 0), max(margins[1], 0)
    if "auto" in values("margin-left") and left < 0:
        left = right
    borders = " ".join([value for key in BORDERS for value in possible.get(key, ())]).split()
    border = max(filter(math.isfinite, map(_pixels, borders)), default=0)
    left += margins[0] + max(most("padding-left"), 0) + border
    top += margins[1] + max(most("padding-top"), 0) + border
    if is_set("width") and (is_box or is_loose):
        right = max(right, left) if any("%" in value for value in values("width")) else left + most("width")
    if not positions <= {"", "static"}:
        origin = (left, top) if "" not in positions else (max(left, origin[0]), max(top, origin[1]))

    if "text-indent" in possible:
        own = most("text-indent") if is_set("text-indent") else max(most("text-indent"), indent)
        indent = own if is_box or is_loose or name in ("td", "th", "body") else max(own, indent)
    if name == "table":
        indent = max(indent, 0)
    if name == "pre" or values("white-space") - {"", "normal"}:
        right = max(right, _SCREEN_WIDTH)
        # Each line end in such text starts a line that has no indent.
        indent = indent if values("white-space") == {"nowrap"} else max(indent, 0)
    if math.isfinite(size := most("font-size")) and not any("%" in value for value in values("font-size")):
        letter_width = max(letter_width, size / 2)
    return Place(left, max(right, left), top, indent, alignment, letter_width, origin)


class Lines:
    """Follows text that starts off the screen, since a long line or a later one can come into view."""

    def __init__(self) -> None:
        self._is_first = True
        self._width = self._height = 0.0

    def start_line(self, is_first: bool) -> None:
        """`is_first` is whether a block starts with it."""
        self._height += _LINE_HEIGHT * (not is_first)
        self._is_first, self._width = is_first, 0

    def come_into_view(self) -> None:
        self._width = self._height = 0

    def unseen(self, text: bytes, place: Place) -> int:
        """How many of the first bytes of this text stay off the screen."""
        before = self._width
        self._width += len(b" ".join(text.split())) * place.letter_width
        height = self._height + self._width // _SCREEN_WIDTH * _LINE_HEIGHT
        if place.top <= -_FAR and place.top + height + _LINE_HEIGHT < 0:
            return len(text)
        start = place.left + (place.indent if self._is_first else 0)
        if start > -_FAR:
            return 0
        if place.right <= 0 and place.left <= -_FAR:
            return len(text)
        if place.alignment:
            middle = start + (place.right - start) * place.alignment
            return len(text) if middle <= -_FAR and middle + self._width / 2 < 0 else 0
        if start + self._width < 0:
            return len(text)
        return max(text.rfind(b" ", 0, max(int((-start - before) / place.letter_width), 0)), 0)

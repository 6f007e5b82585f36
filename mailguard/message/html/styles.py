"""The little of CSS that it takes to tell whether text can be seen. In doubt, text counts as visible."""

import re
from collections.abc import Iterable
from functools import lru_cache
from html import unescape
from typing import Any, NamedTuple

from mailguard.core.memo import Memo
from mailguard.message.html import css
from mailguard.message.html.colours import TRANSPARENT, WHITE, Colour, are_alike, colour_of
from mailguard.message.html.offsets import ANYWHERE, PROPERTIES, Place, Possible, place_of

Declarations = dict[str, tuple[str, bool]]
"""Each property's value in lower case, and whether it is important."""

UNKNOWN = "?"
MAX_TAG_BYTES = 4000
_BLANKS = " \t\r\n\f"
_UNSET = frozenset({""})
_SIZES = ("height", "max-height", "width", "max-width")
_OFFSETS = ("left", "top", "right", "text-indent", "margin-left", "margin-top")
_READ = frozenset({
    "display", "visibility", "opacity", "font-size", "color", "background-color", "background-image",
    "overflow", "position", *_SIZES, *PROPERTIES,
})  # fmt: skip
_SHORTHANDS = {"margin": "margin-", "padding": "padding-", "inset": ""}
_LOGICAL = {
    prefix + logical: physical + side
    for prefix, physical in (*_SHORTHANDS.items(), ("border", "border-"))
    for axis, side in (("-inline", "left"), ("-block", "top"))
    for logical in (axis, axis + "-start")
}
# Properties that we do not work out, by what they may do: draw text whatever its colour, keep a box open,
# or change anything at all.
_EFFECTS = {
    **dict.fromkeys(("text-shadow", "text-stroke", "text-stroke-width", "text-fill-color"), "painted"),
    **dict.fromkeys(("background-clip", "box-shadow", "filter", "mix-blend-mode", "fill"), "painted"),
    **dict.fromkeys(("min-height", "min-width", "padding", "padding-top", "padding-bottom"), "propped"),
    **dict.fromkeys(("all", "animation", "animation-name", "zoom", "transform", "scale"), "changing"),
    "translate": "changing",
}
_TABLE_PARTS = frozenset({"table", "tbody", "thead", "tfoot", "tr", "td", "th"})
_BOXES = frozenset({"div", "p", "section", "center", "blockquote", "ul", "ol", "li", "h1", "h2", "h3"})
_CONTROLS = frozenset({"button", "select", "textarea"})
_ANY_COLOUR: frozenset[Colour] = frozenset({None})


class Look(NamedTuple):
    """How an element shows its text. An inner element can undo all but the first."""

    is_removed: bool = False
    is_invisible: bool = False
    is_tiny: bool = False
    has_no_size: bool = False
    place: Place = Place()
    is_block: bool = False
    """It starts and ends a line, by its style."""
    colours: frozenset[Colour] = _ANY_COLOUR
    backgrounds: frozenset[Colour] = frozenset({WHITE})
    is_painted: bool = False

    def hides_text(self) -> bool:
        if self.is_removed or self.is_invisible or self.is_tiny:
            return True
        return not self.is_painted and all(
            colour == TRANSPARENT or all(are_alike(colour, behind) for behind in self.backgrounds)
            for colour in self.colours
        )


def look_of(name: str, possible: Possible, outer: Look) -> Look:
    if name == "table":
        outer = outer._replace(is_tiny=False, has_no_size=False)
    elif name in _CONTROLS:
        outer = outer._replace(is_tiny=False, has_no_size=False, colours=_ANY_COLOUR, backgrounds=_ANY_COLOUR)
    elif name in ("a", "mark"):
        outer = outer._replace(colours=_ANY_COLOUR)
    if outer.is_removed or (not possible and name not in ("center", "pre", "table") and not outer.is_block):
        return outer
    if "changing" in possible:
        return Look(place=ANYWHERE, is_painted=True)

    def always(key: str, pattern: str) -> bool:
        return key in possible and all(re.fullmatch(pattern, value) for value in possible[key])

    def inherits(key: str, pattern: str = "|inherit|unset") -> bool:
        return key not in possible or always(key, pattern)

    is_box = always("display", "(?:inline-)?block" + "|" * (name in _BOXES)) or (
        name in _BOXES and "display" not in possible
    )
    is_clipped = is_box and always("overflow", "hidden") and "propped" not in possible
    offsets = [key for key in _OFFSETS if key in possible and not always(key, css.ZERO)]
    # What is moved may lie over anything.
    is_moved = (
        "overlapping" in possible
        or not inherits("position", "|static|relative")
        or any("-" not in key or value.startswith("-") for key in offsets for value in possible[key])
    )
    has_no_size = always("font-size", css.ZERO) or (
        outer.has_no_size and inherits("font-size", css.SIZE_FROM_PARENTS)
    )
    stays_tiny = outer.is_tiny and inherits("font-size", css.NO_LARGER_THAN_PARENTS)
    is_tiny = has_no_size or always("font-size", css.TINY_SIZE) or stays_tiny
    is_shut = is_clipped and any(always(key, css.ZERO) for key in _SIZES)
    stays_invisible = outer.is_invisible and inherits("visibility")
    return Look(
        is_removed=always("display", "none") or always("opacity", css.FAINT) or is_shut,
        is_invisible=always("visibility", "hidden|collapse") or stays_invisible,
        is_tiny=is_tiny,
        has_no_size=has_no_size,
        place=place_of(name, possible, outer.place, is_box, is_tiny),
        is_block=not inherits("display", "|none|inline.*"),
        colours=_colours(possible.get("color", _UNSET), outer.colours),
        backgrounds=_backgrounds(possible, _ANY_COLOUR if is_moved else outer.backgrounds),
        is_painted=outer.is_painted or "painted" in possible,
    )


def _colours(values: Iterable[str], inherited: frozenset[Colour]) -> frozenset[Colour]:
    found: set[Colour] = set()
    for value in values:
        found |= inherited if value in ("", "inherit", "unset", "currentcolor") else {colour_of(value)}
    return _few(found)


def _backgrounds(possible: Possible, behind: frozenset[Colour]) -> frozenset[Colour]:
    if possible.get("background-image", _UNSET) - {"", "none"}:
        return _ANY_COLOUR
    found = _colours(possible.get("background-color", _UNSET), frozenset({TRANSPARENT}))
    return _few(found - {TRANSPARENT} | behind) if TRANSPARENT in found else found


def _few(colours: set[Colour] | frozenset[Colour]) -> frozenset[Colour]:
    return frozenset(colours) if len(colours) <= 4 else _ANY_COLOUR


def declarations_in(source: str | list[Any]) -> Declarations:
    """The declarations that bear on what is seen, from a style attribute or from a rule's tokens."""
    found: Declarations = {}
    for key, value, is_important in _split(source):
        for longhand, part in _longhands(key[:100], value if len(value) < 200 else UNKNOWN):
            if is_important or not found.get(longhand, ("", False))[1]:
                found[longhand] = part, is_important
    return found


def _split(source: str | list[Any]) -> Iterable[tuple[str, str, bool]]:
    if isinstance(source, str) and re.fullmatch(css.PLAIN_DECLARATIONS, source):
        for declaration in source.lower().split(";"):
            key, _, value = declaration.partition(":")
            value, mark, priority = value.partition("!")
            if not mark or priority.strip(_BLANKS) == "important":
                yield key.strip(_BLANKS), value.strip(_BLANKS), bool(mark)
        return
    import tinycss2

    try:
        for node in tinycss2.parse_blocks_contents(source, skip_comments=True, skip_whitespace=True):
            if node.type == "declaration":
                value = tinycss2.serialize(token for token in node.value if token.type != "comment")
                yield node.lower_name, value.strip(_BLANKS).lower(), node.important
    except (RecursionError, ValueError):
        yield "all", UNKNOWN, True


@lru_cache(2048)
def _longhands(key: str, value: str) -> list[tuple[str, str]]:
    if not value:
        return []
    if key in _LOGICAL:
        key, value = _LOGICAL[key], value.split()[0] if value.split() else UNKNOWN
    effect = _EFFECTS.get(key.removeprefix("-webkit-"))
    effects = [(effect, value)] if effect and not re.fullmatch(f"none|{css.ZERO}", value) else []
    if key in _READ:
        return [(key, value), *effects]
    if key in _SHORTHANDS:
        return _sides(_SHORTHANDS[key], value) + effects
    if key == "font":
        size = re.fullmatch(css.SIZE_IN_FONT, value)
        return [("font-size", size[1] if size else UNKNOWN)]
    if key == "background":
        colour = re.sub(css.BACKGROUND_LAYOUT, "", value).strip() or "transparent"
        return [("background-color", colour), ("background-image", "none" if colour_of(colour) else UNKNOWN)]
    if key in ("overflow-x", "overflow-y") and value != "hidden":
        return [("overflow", value)]
    return effects


def _sides(prefix: str, value: str) -> list[tuple[str, str]]:
    """A shorthand gives the top, right, bottom and left. A side that is left out is like its opposite."""
    sides = [UNKNOWN] if "(" in value else value.split() or [UNKNOWN]
    left = sides[3] if len(sides) > 3 else sides[:2][-1]
    overlapping = [("overlapping", value)] if "-" in value else []
    return [(prefix + "top", sides[0]), (prefix + "left", left), *overlapping]


class Attributes(NamedTuple):
    named: dict[str, str]
    classes: list[str]
    style: Declarations


def _attributes(source: bytes) -> Attributes:
    if len(source) > MAX_TAG_BYTES:
        return Attributes({}, [], {"changing": (UNKNOWN, True)})
    named = {
        name.decode("latin-1").lower(): unescape((double or single or bare).decode(errors="replace"))
        for name, double, single, bare in reversed(re.findall(css.ATTRIBUTE, source))
    }
    style = _inline_style(named["style"]) if "style" in named else {}
    return Attributes(named, re.findall(f"[^{_BLANKS}]+", named.get("class", "")), style)


# Newsletters repeat a few long styles, in tags that differ otherwise.
_inline_style = lru_cache(256)(declarations_in)
ATTRIBUTES = Memo(_attributes, 1024)


def presentation(name: str, named: dict[str, str]) -> Possible:
    """What HTML's own attributes say, which any style overrides."""
    possible: Possible = {}
    if "hidden" in named:
        possible["display"] = {"none"}
    if colour := named.get("color" if name == "font" else "text" if name == "body" else ""):
        possible["color"] = {attribute_colour(colour)}
    if name == "font" and "size" in named:
        possible["font-size"] = {"small"}
    if colour := named.get("bgcolor"):
        is_obeyed = name in _TABLE_PARTS or name == "body"
        possible["background-color"] = {attribute_colour(colour)} | (set() if is_obeyed else _UNSET)
    if alignment := named.get("align"):
        possible["text-align"] = {alignment.lower()}
    if named.get("dir", "").lower() in ("rtl", "auto"):
        possible["direction"] = {"rtl"}
    if named.get("background"):
        possible["background-image"] = {UNKNOWN}
    return possible


def attribute_colour(value: str) -> str:
    """An attribute may leave out the #. Browsers make some colour of anything else but a name."""
    value = value.strip().lower()
    if re.fullmatch("[0-9a-f]{6}", value):
        return "#" + value
    return value if re.fullmatch("#(?:[0-9a-f]{3}){1,2}|(?!transparent)[a-z]+", value) else UNKNOWN

"""Colours as CSS and HTML spell them, and whether a reader can tell two apart."""

import re
from functools import lru_cache
from itertools import product

Colour = tuple[int, int, int] | None
"""Red, green and blue. None is any colour: a picture, a tint, the client's own, or one we cannot read."""

WHITE = (255, 255, 255)
TRANSPARENT = (-999, -999, -999)
_ALIKE_WITHIN = 15
_SHADE_WIDTH = 32
_HEX = re.compile("#(?:[0-9a-f]{3}){1,2}")
_COMMONEST = {"white": WHITE, "black": (0, 0, 0), "transparent": TRANSPARENT, "": None}
_MAX_LENGTH = 60


def colour_of(value: str) -> Colour:
    """`value` is in lower case."""
    return _parsed(value) if len(value) <= _MAX_LENGTH else None


@lru_cache(1024)
def _parsed(value: str) -> Colour:
    if value in _COMMONEST:
        return _COMMONEST[value]
    if _HEX.fullmatch(value):
        red, green, blue = bytes.fromhex(value[1:] if len(value) == 7 else "".join(2 * d for d in value[1:]))
        return red, green, blue
    from tinycss2.color4 import parse_color

    try:
        colour = parse_color(value)
        if colour is None or isinstance(colour, str) or 0.05 < colour.alpha < 0.95:
            return None
        red, green, blue = (round(255 * min(max(part, 0), 1)) for part in colour.to("srgb").coordinates)
    except (ArithmeticError, AttributeError, NotImplementedError, TypeError, ValueError):
        return None
    return (red, green, blue) if colour.alpha > 0.5 else TRANSPARENT


def are_alike(colour: Colour, other: Colour) -> bool:
    return bool(
        colour and other and max(abs(a - b) for a, b in zip(colour, other, strict=True)) <= _ALIKE_WITHIN
    )


def shade(colour: Colour) -> Colour:
    """One of a few hundred, so that sets of colours can be compared in one step."""
    return colour and (colour[0] // _SHADE_WIDTH, colour[1] // _SHADE_WIDTH, colour[2] // _SHADE_WIDTH)


def shades_near(colour: Colour) -> frozenset[Colour]:
    """The shade of every colour that is like this one."""
    if colour is None:
        return frozenset()
    reds, greens, blues = ((part - _ALIKE_WITHIN, part + _ALIKE_WITHIN) for part in colour)
    return frozenset(map(shade, product(reds, greens, blues)))

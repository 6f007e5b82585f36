"""The grammar of the CSS and the attributes that can hide text. All of it is for text in lower case.

Patterns that few pages need are not compiled here, and wait in the cache of the re module.
"""

import re

from mailguard.message.grammar import ATTRIBUTE_VALUE, captured, either, optional

# Values. A colour counts as white from #f0f0f0, or rgb(250, 250, 250), upwards.
_NEAR_WHITE_HEX = rb"#?(?:f[0-9a-f]){3}\b"
_NEAR_WHITE_RGB = rb"rgba?\((?:\s*+25[0-5]\s*+,?){3}"
WHITE = either(rb"white\b", b"transparent", _NEAR_WHITE_HEX, rb"#fff\b", _NEAR_WHITE_RGB)
_ZERO_ALPHA = rb"rgba\(.*,\s*0(?:\.0*)?\s*\)"
TRANSPARENT = either(b"transparent", _ZERO_ALPHA)

_UNIT = rb"[a-z%]*"
# A blank, "!important", or the slash before a font's line height.
_VALUE_END = rb"(?:[\s!/]|$)"
ZERO = either(rb"0+(?:\.0*)?", rb"\.0+") + _UNIT + _VALUE_END
_UNDER_THREE_PIXELS = either(rb"[012](?:\.\d+)?", rb"\.\d+") + b"p[xt]"
_UNDER_A_TENTH = rb"0?\.0\d"
NEAR_ZERO = either(ZERO, _UNDER_THREE_PIXELS, _UNDER_A_TENTH)
OFF_SCREEN = either(rb"-\d{4}", b"-999")

# Syntax.
_EQUALS = rb"\s*+=\s*+"
_ATTRIBUTE_NAME = rb"""[^\s=/>"']++"""
ATTRIBUTE = captured(_ATTRIBUTE_NAME) + optional(_EQUALS + ATTRIBUTE_VALUE)
_SHORT_VALUE = either(rb'"([^"]{0,500})', rb"'([^']{0,500})", rb"([^\s>]{0,500})")
CLASS_OR_ID = rb"\s(?:class|id)" + _EQUALS + _SHORT_VALUE

_PROPERTY = rb"(?<![-\w])([-a-z]++)"
DECLARATION = _PROPERTY + rb"\s*+:\s*+([^;]*)"
# An element's name, a .class or #id, or both: "td", ".note", "td.note".
SIMPLE_SELECTOR = rb"([a-z0-9]*+)" + optional(rb"[.#]([\w-]+)")
# A rule's selectors follow a block's start, an @-rule or a comment, or else the end of the <style> tag.
_STYLE_TAG_ENDS = rb"css.?>", rb"(?<![\w\s])>", b"^>"
BEFORE_SELECTORS = either(rb"[{;/]", b"<!--", *_STYLE_TAG_ENDS)

# Hints: places in a whole page's tags that are worth reading properly. Each pattern starts with a literal,
# which makes it quick to look for. One that starts at a colon looks back at the end of the property's name.
_HIDING_VALUE_START = rb"(?=\s*+[-n0.12tr])"
_DISPLAY_NONE = rb"(?<=play:|\s...:|...\s:)\s*+none"
_TRANSPARENT_TEXT = rb"""(?<=[ \-;"']color:)\s*+(?:tr|rgba)"""
# Opacity, font-size, font, height and width. A width of a pixel or two is a rule or a border.
_TINY = rb"(?<=city:|size:|font:|ight:|idth:)\s*+" + either(b"[0.]", b"(?<!h:)[12]p")
_FAR_NEGATIVE = rb"\s*+-\d{3}"
HIDING_HINT = re.compile(
    b":" + _HIDING_VALUE_START + either(_DISPLAY_NONE, _TRANSPARENT_TEXT, _TINY, _FAR_NEGATIVE)
)
HIDDEN_HINT = re.compile(b"hidden")

# Between a name and its value, in a declaration or in an attribute.
_SET_TO = rb"""\s*+[:=]\s*+["']?+"""
# Not bgcolor, background-color or border-color.
_TEXT_COLOUR = rb"color(?<![g-]color)"
_BACKGROUND = rb"b(?:gcolor|ackground(?:-color|-image)?)"
WHITE_TEXT_HINT = re.compile(_TEXT_COLOUR + _SET_TO + WHITE)
COLOURED_BACKGROUND_HINT = re.compile(_BACKGROUND + _SET_TO + b"(?!%b)" % WHITE)

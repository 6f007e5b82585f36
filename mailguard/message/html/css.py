"""The grammar of the CSS and the attributes that can hide text.

Patterns that few pages need are not compiled here, and wait in the cache of the re module.
"""

import re

from mailguard.message.grammar import ATTRIBUTE_VALUE, captured, either, optional

# Whole values, as text in lower case.
_NOUGHT = r"(?:0+(?:\.0+)?|\.0+)"
ZERO = _NOUGHT + "(?:p[xtc]|r?em|ex|in|[cm]m|%)?"
_UNDER_THREE_PIXELS = r"(?:[012](?:\.\d+)?|\.\d+)p[xt]"
_UNDER_A_TENTH = r"0?\.0\d+"
TINY_SIZE = f"{ZERO}|{_UNDER_THREE_PIXELS}|{_UNDER_A_TENTH}r?em|\\d%"
SIZE_FROM_PARENTS = r"|inherit|unset|smaller|larger|[\d.]+(?:em|ex|%)"
NO_LARGER_THAN_PARENTS = r"|inherit|unset|smaller|(?:0?\.\d+|1)em|(?:\d\d|100)%"
FAINT = f"{_NOUGHT}%?|{_UNDER_A_TENTH}|\\d%"
# In the `font` shorthand, the size comes after the style and weight, and before the line height and family.
_FONT_STYLE = r"(?:(?:normal|italic|bold|[1-9]00)\s+){0,3}"
SIZE_IN_FONT = _FONT_STYLE + r"([^\s/]+)(?:\s*/\s*[\d.]+[a-z%]*)?\s+['\"a-z][-\w\s,'\"]*"
BACKGROUND_LAYOUT = r"\b(?:none|no-repeat|repeat(?:-[xy])?|scroll|fixed|top|left|center)\b"

# Syntax.
_EQUALS = rb"\s*+=\s*+"
_ATTRIBUTE_NAME = rb"""[^\s=/>]++"""
ATTRIBUTE = captured(_ATTRIBUTE_NAME) + optional(_EQUALS + ATTRIBUTE_VALUE + b"[\"']?")
# Escapes, comments and blocks, or a bracket or string that does not end before the next semicolon.
_CLOSED = r"""\([^;()'"]*+\)|'[^;'\n]*+'|"[^;"\n]*+\""""
PLAIN_DECLARATIONS = rf"""(?:[^\\/(){{}}\[\]'"]++|/(?!\*)|{_CLOSED})*+"""
# A sheet from elsewhere may say anything, unless it is from the service that only gives fonts.
FONT_SERVICE = r"""\s*(?:url\(\s*)?["']?https?://fonts\.googleapis\.com/"""

# Hints: places in a whole page's tags, in lower case, that are worth reading properly. Each pattern starts
# with a literal, which makes it quick to look for, and may look back at the end of the property's name.
_HIDING_VALUE_START = rb"(?=\s*+[-n0.12trhc/\\])"
_DISPLAY_NONE = rb"(?<=play:|\s...:|...\s:)\s*+none"
_INVISIBLE = rb"(?<=lity:|ity\s:)\s*+(?:hidden|collapse)"
_WITHOUT_ALPHA = rb"(?:rgb|hsl)a?\([^)]{5,30}[,/]\s*+0?(?:\.0\d*)?%?\s*+\)"
_TRANSPARENT_TEXT = rb"""(?<=[\s{;"']color:)\s*+""" + either(b"tr", _WITHOUT_ALPHA)
_TINY = rb"(?<=city:|size:|font:)(?<!d-size:)\s*+" + either(b"[0.]", rb"[12](?:p|\.\d+p|%)")
_CLIPPED = rb"(?<=flow:)\s*+hidden"
_FAR_NEGATIVE = rb"\s*+-\d{3}"
_DISGUISED = rb"\s*+(?:/\*|n?o?n?\\)"
_HIDING_VALUE = either(
    _DISPLAY_NONE, _INVISIBLE, _TRANSPARENT_TEXT, _TINY, _CLIPPED, _FAR_NEGATIVE, _DISGUISED
)
HIDING_HINT = re.compile(b":" + _HIDING_VALUE_START + _HIDING_VALUE)
HIDDEN_ATTRIBUTE = re.compile(rb"""hidden(?<=\shidden)(?![-\w"'])""")

# Between a name and its value, in a declaration or in an attribute.
_SET_TO = rb"""\s*+[:=]\s*+["']?+"""
_COLOUR = rb"([#\w]{1,20}+(?:\([^)]{0,40}\))?)"
# Not bgcolor, background-color or border-color.
TEXT_COLOUR = re.compile(rb"color(?<![gr-]color)" + _SET_TO + _COLOUR)
_BACKGROUND = rb"g(?:color(?<=bgcolor)|round(?<=background)(?:-color|-image)?)" + _SET_TO
BACKGROUND = re.compile(_BACKGROUND + _COLOUR)
COLOURED_BACKGROUND = re.compile(_BACKGROUND + rb"(?!white|#?ffffff|#fff\b)")

# Loosely, what a selector ends in: a class or id, or else an element's name.
_PSEUDO_CLASSES = rb"(?::[-\w]++(?:\([^)]*+\))?)*+"
SELECTOR_END = rb"(?:[.#]([-\w]++)|(?<![-\w:])(\w++))" + _PSEUDO_CLASSES + rb"\s*+$"

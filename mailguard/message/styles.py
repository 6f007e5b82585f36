"""The little of CSS that it takes to tell whether text can be seen."""

import re

from mailguard.message.memo import Memo

# An element's look. An inner element can undo each of these but the first.
GONE, INVISIBLE, TINY, WHITE_INK, COLOURED_PAPER = 1, 2, 4, 8, 16
UNSEEN = [bool(look & (GONE | INVISIBLE | TINY)) or look == WHITE_INK for look in range(32)]

_CLASSES = re.compile(r"""\s(?:class|id)\s*=\s*(?:"([^"]*)|'([^']*)|([^\s>]*))""")
_DECLARATION = re.compile(
    r"""[\s"';=](display|visibility|opacity|font-size|color|bgcolor|background[-a-z]{0,12}|max-height)"""
    r"""\s{0,80}[:=]\s*["']?([^;"'>]*)"""
)
_QUOTED = re.compile(r""""[^"]*"|'[^']*'""")
_HIDDEN_ATTRIBUTE = re.compile(r"\shidden[\s=/>]")
_HIDING_RULE = re.compile(
    r"[.#]([\w-]{1,80})\s*\{[^{}]{0,200}?(?:display\s*:\s*none|visibility\s*:\s*hidden)"
)
_WHITE = re.compile(r"white\b|transparent|#?(?:f[0-9a-f]){3}\b|#fff\b|rgba?\((?:\s*25[0-5]\s*,?){3}")
_NEXT_TO_NOTHING = re.compile(r"(?:0+(?:\.0*)?|\.0+)[a-z%]*\s*(?:!|$)|[012](?:\.\d+)?p[xt]")


def may_matter(tag: str) -> bool:
    """A quick test, on a tag in lower case, of whether it could hide text or put a colour behind it."""
    if "color" in tag and ("bgcolor" in tag or "#f" in tag or "white" in tag or "fff" in tag):
        return True
    return "style" in tag or "class" in tag or "hidden" in tag or " id" in tag or "background" in tag


def hiding_classes(sheet: bytes) -> set[str]:
    # What follows @media holds on some screens only.
    text = sheet[:65536].decode("latin-1").lower().partition("@media")[0]
    return set(_HIDING_RULE.findall(text)) if "none" in text or "hidden" in text else set()


def sheet_look(sheet: bytes) -> int:
    return COLOURED_PAPER if b"background" in sheet.lower() else 0


def _style_of(markup: bytes) -> tuple[int, int, list[str]]:
    """The looks that a tag sets, a mask of those that it keeps, and its classes."""
    tag = markup[:2000].decode("latin-1").lower()
    sets = GONE if "hidden" in tag and _HIDDEN_ATTRIBUTE.search(_QUOTED.sub("", tag)) else 0
    # Links have a colour of their own.
    clears = WHITE_INK if tag.startswith("<a ") else TINY if tag.startswith("<font") and "size" in tag else 0
    # Of two declarations, the later one counts.
    for key, value in dict(_DECLARATION.findall(tag)).items():
        if key == "display":
            look, is_set = GONE, value.startswith("none")
        elif key == "opacity" or key == "max-height":
            look, is_set = (
                GONE,
                (key == "opacity" or "overflow" in tag) and bool(_NEXT_TO_NOTHING.match(value)),
            )
        elif key == "visibility":
            look, is_set = INVISIBLE, value.startswith("hidden")
        elif key == "font-size":
            look, is_set = TINY, bool(_NEXT_TO_NOTHING.match(value))
        elif key == "color":
            look, is_set = WHITE_INK, bool(_WHITE.match(value))
        else:
            look, is_set = COLOURED_PAPER, not _WHITE.match(value)
        clears |= look & ~GONE
        sets |= look * is_set
    named = _CLASSES.findall(tag) if "class" in tag or "id" in tag else ()
    return sets, ~clears, [name for found in named for name in "".join(found).split()]


OF_TAG = Memo(_style_of)

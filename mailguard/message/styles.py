"""The little of CSS that it takes to tell whether text can be seen. In doubt, it can."""

import re
from typing import NamedTuple

from mailguard.message.memo import Memo

# An element's look. An inner element can undo each of these but the first.
GONE, INVISIBLE, TINY, CLEAR_INK, WHITE_INK, COLOURED_PAPER = 1, 2, 4, 8, 16, 32
UNSEEN = [bool(look & (GONE | INVISIBLE | TINY | CLEAR_INK)) or look == WHITE_INK for look in range(64)]

_MAX_SHEET_BYTES, _MAX_RULES = 65536, 3000
_WHITE = rb"white\b|transparent|#?(?:f[0-9a-f]){3}\b|#fff\b|rgba?\((?:\s*+25[0-5]\s*+,?){3}"
_GIVEN = rb"""\s*+[:=]\s*+["']?+"""
# Each of these starts with a literal, which makes it quick to look for in a whole page.
_SHRINKS = re.compile(
    rb":(?=\s*+[-n0.12tr])(?:(?<=play:|\s...:|...\s:)\s*+none|(?<=[ \-;\"']color:)\s*+(?:tr|rgba)"
    rb"|(?<=city:|size:|font:|ight:|idth:)\s*+(?:[0.]|(?<!h:)[12]p)|\s*+-\d{3})"
)
_HIDDEN = re.compile(rb"hidden")
_WHITENS = re.compile(rb"color(?<![g-]color)%b(?:%b)" % (_GIVEN, _WHITE))
_COLOURS = re.compile(rb"b(?:gcolor|ackground(?:-color|-image)?)%b(?!%b)" % (_GIVEN, _WHITE))

# Not every page needs these, so they wait in the cache of the re module until one does.
_ATTRIBUTE = rb"""([^\s=/>"']++)(?:\s*+=\s*+(?:"([^"]*)|'([^']*)|([^\s>]*)))?"""
_DECLARATION = rb"(?<![-\w])([-a-z]++)\s*+:\s*+([^;]*)"
_CLASSES = rb"""\s(?:class|id)\s*+=\s*+(?:"([^"]{0,500})|'([^']{0,500})|([^\s>]{0,500}))"""
_SELECTOR = rb"([a-z0-9]*+)(?:[.#]([\w-]+))?"
_ZERO = rb"(?:0+(?:\.0*)?|\.0+)[a-z%]*(?:[\s!/]|$)"
_NEXT_TO_NOTHING = _ZERO + rb"|(?:[012](?:\.\d+)?|\.\d+)p[xt]|0?\.0\d"
_CLEAR = rb"transparent|rgba\(.*,\s*0(?:\.0*)?\s*\)"
_FAR_AWAY = rb"-\d{4}|-999"


class _Style(NamedTuple):
    sets: int = 0
    clears: int = 0
    """The looks that it says anything about."""
    classes: tuple[bytes, ...] = ()


class Sheet:
    """What a page has said so far about its styles."""

    def __init__(self) -> None:
        self.rules_read = 0
        self._rules: dict[bytes, _Style] = {}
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
        if found and (rules_end := attributes.rfind(b"}", 0, _MAX_SHEET_BYTES)) > 0:
            self._add_rules(attributes[:rules_end])
        if self._hiding_classes:
            for match in re.finditer(_CLASSES, attributes):
                if not self._hiding_classes.isdisjoint(b"".join(match.groups(b"")).split()):
                    found.append(match.start())
        return sorted(found)

    def _add_rules(self, sheet: bytes) -> None:
        """Any rule may show text, but only one for a plain class, on every screen, may hide it."""
        depth = 0
        for rule in sheet.split(b"}"):
            self.rules_read += 1 + rule.count(b",")
            if self.rules_read > _MAX_RULES:
                return
            head, brace, declarations = rule.rpartition(b"{")
            depth = depth + head.count(b"{") if brace else max(depth - 1, 0)
            sets, clears, _ = _DECLARED[declarations[:2000]] if brace else _Style()
            selectors = re.split(rb"[{;/]|<!--|css.?>|(?<![\w\s])>|^>", head[-500:])[-1] if clears else b""
            for words in filter(None, map(bytes.split, selectors.split(b","))):
                if not (last := re.fullmatch(_SELECTOR, words[-1])):
                    continue
                key = last[2] or b"<" + last[1]
                hides = sets & ~WHITE_INK if last[2] and len(words) == 1 and not depth else 0
                old = self._rules.get(key, _Style())
                self._rules[key] = _Style(old.sets & (sets | ~clears) | hides, old.clears | clears & ~sets)
                if UNSEEN[hides]:
                    self._hiding_classes.add(key)

    def page_look(self, offset: int) -> int:
        return 0 if offset < self._white_until else COLOURED_PAPER

    def look(self, outer: int, name: str, attributes: bytes) -> int:
        sets, clears, classes = _STYLES[attributes[:2000]]
        look = outer & ~GONE
        if name == "a":
            look &= ~(WHITE_INK | CLEAR_INK)  # Links have a colour of their own.
        elif name in ("table", "button"):
            look &= ~TINY
        shown = 0
        for key in (b"<" + name.encode(), *classes) if self._rules else ():
            if rule := self._rules.get(key):
                look = look & ~rule.clears | rule.sets
                # What one class takes away for large screens, it often brings back for small ones.
                shown |= rule.clears & GONE * (key[:1] != b"<")
        return (look & ~clears | sets) & ~shown | outer & GONE


def _declared(declarations: bytes) -> _Style:
    sets = clears = 0
    # Of two declarations, the later one counts.
    values = dict(re.findall(_DECLARATION, declarations))
    for key, value in values.items():
        for look, is_set in _effects(key, value, values):
            # Only `display` can bring back what is gone.
            clears |= look if is_set or look != GONE or key == b"display" else 0
            sets |= look * bool(is_set)
    return _Style(sets, clears)


def _effects(key: bytes, value: bytes, others: dict[bytes, bytes]) -> list[tuple[int, object]]:
    """The looks that a declaration bears on, and whether it sets each."""
    if key == b"display":
        return [(GONE, value.startswith(b"none"))]
    if key == b"opacity":
        return [(GONE, re.match(_NEXT_TO_NOTHING, value))]
    if key in (b"height", b"max-height", b"width", b"max-width"):
        return [(GONE, others.get(b"overflow", b"").startswith(b"hidden") and re.match(_ZERO, value))]
    if key in (b"left", b"top", b"text-indent", b"margin-left"):
        return [(GONE, (b"position" in others or b"-" in key) and re.match(_FAR_AWAY, value))]
    if key == b"visibility":
        return [(INVISIBLE, value.startswith(b"hidden"))]
    if key in (b"font-size", b"font"):
        return [(TINY, re.match(_NEXT_TO_NOTHING, value))]
    if key == b"color":
        # Text that is filled with a gradient is transparent too.
        is_clear = re.match(_CLEAR, value[:60]) and not any(b"clip" in other for other in others)
        return [(WHITE_INK, re.match(_WHITE, value)), (CLEAR_INK, is_clear)]
    if key in (b"background", b"background-color", b"background-image"):
        return [(COLOURED_PAPER, not re.match(_WHITE, value))]
    return []


_AS_DECLARATIONS = {b"color": b"color:", b"bgcolor": b"background:", b"background": b"background-image:"}


def _style_of(attributes: bytes) -> _Style:
    named = {name: b"".join(value) for name, *value in reversed(re.findall(_ATTRIBUTE, attributes.lower()))}
    declarations = [start + named[name] for name, start in _AS_DECLARATIONS.items() if name in named]
    if b"size" in named:
        declarations.append(b"font-size:small")
    if b"hidden" in named:
        declarations.append(b"display:none")
    sets, clears, _ = _DECLARED[b";".join((*declarations, named.get(b"style", b"")))]
    return _Style(sets, clears, (*named.get(b"class", b"").split(), *named.get(b"id", b"").split()))


_DECLARED, _STYLES = Memo(_declared), Memo(_style_of)

"""The little of CSS that it takes to tell whether text can be seen. In doubt, it can."""

import re
from typing import NamedTuple

from mailguard.message import css
from mailguard.message.memo import Memo

# The flags of an element's appearance. An inner element can undo each of these but the first.
REMOVED, INVISIBLE, TINY, TRANSPARENT_TEXT, WHITE_TEXT, COLOURED_BACKGROUND = 1, 2, 4, 8, 16, 32
IS_HIDDEN = [
    bool(appearance & (REMOVED | INVISIBLE | TINY | TRANSPARENT_TEXT)) or appearance == WHITE_TEXT
    for appearance in range(64)
]

_MAX_SHEET_BYTES, _MAX_RULES = 65536, 3000


class _Style(NamedTuple):
    sets: int = 0
    clears: int = 0
    """The flags that it says anything about."""
    classes: tuple[bytes, ...] = ()


class StyleSheet:
    """What a page has said so far about its styles."""

    def __init__(self) -> None:
        self.rules_read = 0
        self._rules: dict[bytes, _Style] = {}
        self._hiding_classes: set[bytes] = set()
        self._is_coloured = False
        self._white_until = 0

    def hiding_hints(self, attributes: bytes) -> list[int]:
        """Offsets of what may hide text, in the next stretch of the page's tags, which is in lower case."""
        # Once there has been any colour behind it, white text may well be meant to be read.
        coloured = None if self._is_coloured else css.COLOURED_BACKGROUND_HINT.search(attributes)
        self._white_until = coloured.start() if coloured else 0 if self._is_coloured else len(attributes)
        self._is_coloured = self._is_coloured or bool(coloured)
        found = [match.start() for match in css.WHITE_TEXT_HINT.finditer(attributes, 0, self._white_until)]
        found += [match.start() for match in css.HIDDEN_HINT.finditer(attributes)]
        found += [match.start() for match in css.HIDING_HINT.finditer(attributes)]
        if found and (rules_end := attributes.rfind(b"}", 0, _MAX_SHEET_BYTES)) > 0:
            self._add_rules(attributes[:rules_end])
        if self._hiding_classes:
            for match in re.finditer(css.CLASS_OR_ID, attributes):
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
            selectors = re.split(css.BEFORE_SELECTORS, head[-500:])[-1] if clears else b""
            for words in filter(None, map(bytes.split, selectors.split(b","))):
                if not (last := re.fullmatch(css.SIMPLE_SELECTOR, words[-1])):
                    continue
                key = last[2] or b"<" + last[1]
                hides = sets & ~WHITE_TEXT if last[2] and len(words) == 1 and not depth else 0
                old = self._rules.get(key, _Style())
                self._rules[key] = _Style(old.sets & (sets | ~clears) | hides, old.clears | clears & ~sets)
                if IS_HIDDEN[hides]:
                    self._hiding_classes.add(key)

    def page_appearance(self, offset: int) -> int:
        return 0 if offset < self._white_until else COLOURED_BACKGROUND

    def appearance(self, outer: int, name: str, attributes: bytes) -> int:
        sets, clears, classes = _STYLES[attributes[:2000]]
        appearance = outer & ~REMOVED
        if name == "a":
            appearance &= ~(WHITE_TEXT | TRANSPARENT_TEXT)  # Links have a colour of their own.
        elif name in ("table", "button"):
            appearance &= ~TINY
        shown = 0
        for key in (b"<" + name.encode(), *classes) if self._rules else ():
            if rule := self._rules.get(key):
                appearance = appearance & ~rule.clears | rule.sets
                # What one class takes away for large screens, it often brings back for small ones.
                shown |= rule.clears & REMOVED * (key[:1] != b"<")
        return (appearance & ~clears | sets) & ~shown | outer & REMOVED


def _declared(declarations: bytes) -> _Style:
    sets = clears = 0
    # Of two declarations, the later one counts.
    values = dict(re.findall(css.DECLARATION, declarations))
    for key, value in values.items():
        for flag, is_set in _effects(key, value, values):
            # Only `display` can bring back what is removed.
            clears |= flag if is_set or flag != REMOVED or key == b"display" else 0
            sets |= flag * bool(is_set)
    return _Style(sets, clears)


def _effects(key: bytes, value: bytes, others: dict[bytes, bytes]) -> list[tuple[int, object]]:
    """The flags that a declaration bears on, and whether it sets each."""
    if key == b"display":
        return [(REMOVED, value.startswith(b"none"))]
    if key == b"opacity":
        return [(REMOVED, re.match(css.NEAR_ZERO, value))]
    if key in (b"height", b"max-height", b"width", b"max-width"):
        return [(REMOVED, others.get(b"overflow", b"").startswith(b"hidden") and re.match(css.ZERO, value))]
    if key in (b"left", b"top", b"text-indent", b"margin-left"):
        return [(REMOVED, (b"position" in others or b"-" in key) and re.match(css.OFF_SCREEN, value))]
    if key == b"visibility":
        return [(INVISIBLE, value.startswith(b"hidden"))]
    if key in (b"font-size", b"font"):
        return [(TINY, re.match(css.NEAR_ZERO, value))]
    if key == b"color":
        # Text that is filled with a gradient is transparent too.
        is_transparent = re.match(css.TRANSPARENT, value[:60]) and not any(b"clip" in name for name in others)
        return [(WHITE_TEXT, re.match(css.WHITE, value)), (TRANSPARENT_TEXT, is_transparent)]
    if key in (b"background", b"background-color", b"background-image"):
        return [(COLOURED_BACKGROUND, not re.match(css.WHITE, value))]
    return []


_AS_DECLARATIONS = {b"color": b"color:", b"bgcolor": b"background:", b"background": b"background-image:"}


def _style_of(attributes: bytes) -> _Style:
    found = re.findall(css.ATTRIBUTE, attributes.lower())
    named = {name: b"".join(value) for name, *value in reversed(found)}
    declarations = [start + named[name] for name, start in _AS_DECLARATIONS.items() if name in named]
    if b"size" in named:
        declarations.append(b"font-size:small")
    if b"hidden" in named:
        declarations.append(b"display:none")
    sets, clears, _ = _DECLARED[b";".join((*declarations, named.get(b"style", b"")))]
    return _Style(sets, clears, (*named.get(b"class", b"").split(), *named.get(b"id", b"").split()))


_DECLARED, _STYLES = Memo(_declared), Memo(_style_of)

"""Works out how the suspect elements of a page look, and takes out the text that they hide."""

import contextlib
import re
from functools import lru_cache
from typing import TYPE_CHECKING

from mailguard.message.html import css
from mailguard.message.html.elements import NAMES, Effort, Element, OpenElements, TooMuch
from mailguard.message.html.hints import WHOLE_PAGE
from mailguard.message.html.markup import BLOCKS, NO_GAP
from mailguard.message.html.offsets import Lines, Possible
from mailguard.message.html.styles import (
    ATTRIBUTES,
    MAX_TAG_BYTES,
    UNKNOWN,
    Declarations,
    Look,
    look_of,
    presentation,
)

if TYPE_CHECKING:
    from mailguard.message.html.sheets import StyleSheets

_ELEMENT_EFFORT, _LOOK_EFFORT, _DECLARATION_EFFORT = 20, 100, 2
_hides_text = lru_cache(256)(Look.hides_text)
_INLINE = (999,)
# A dark theme of the page's own, or Outlook's drawings, which stand in comments.
_OTHER_CANVASES = (b"color-scheme", b"v:fill", b"fillcolor", b"v:image")
_STYLE_IN_COMMENT = rb"(?is)<style[^>]{0,200}>(.*?)(?:</style|\Z)"
_SHEET = rb"(?is)([^>]*+)>(.*?)(?:</style|<body|\Z)"


def take_hidden_text(
    texts: list[bytes], names: list[bytes], rests: list[bytes], suspects: set[int], effort: int
) -> tuple[list[bytes], int]:
    """Moves the hidden text out of `texts`, each of which comes before the tag with its index.

    Returns it, and the effort that is left. Text past the point where that runs out stays where it is.
    """
    hidden: list[bytes] = []
    budget = Effort(effort)
    with contextlib.suppress(TooMuch, RecursionError):
        _Cascade(names, rests, budget).walk(texts, suspects, hidden)
    return hidden, budget.left


class _Cascade:
    def __init__(self, names: list[bytes], rests: list[bytes], effort: Effort) -> None:
        self._tag_names, self._rests, self._effort = names, rests, effort
        self._names = list(map(NAMES.__getitem__, names))
        attributes = b"".join(rests).lower()
        is_plain = not any(sign in attributes for sign in _OTHER_CANVASES)
        self._canvas = Look() if is_plain else Look(backgrounds=frozenset({None}))
        if b"z-index" in attributes:  # Anything may lie behind the text.
            self._canvas = self._canvas._replace(is_painted=True)
        self._is_quirky = b"doctype" not in attributes[:1000]
        self._looks: dict[tuple[object, ...], Look] = {}
        self._sheets = self._read_sheets()
        self._open = OpenElements(self._merged("html"), self._merged("body"), effort)

    def _sources(self, name: str) -> list[bytes]:
        found, at = [], -1
        for _ in range(self._names.count(name)):
            found.append(self._rests[at := self._names.index(name, at + 1)])
        return found

    def _merged(self, name: str) -> bytes:
        return b" ".join(source.removesuffix(b">") for source in self._sources(name))

    def _read_sheets(self) -> "StyleSheets | None":
        for link in self._sources("link"):
            named = ATTRIBUTES[link].named
            is_sheet = "stylesheet" in named.get("rel", "").lower() or len(link) > MAX_TAG_BYTES
            if is_sheet and not re.match(css.FONT_SERVICE, named.get("href", "")):
                raise TooMuch
        sheets = []
        for style in self._sources("style"):
            if found := re.match(_SHEET, style):
                named = ATTRIBUTES[found[1]].named
                is_css = named.get("type", "").lower() in ("", "text/css")
                sheets.append((found[2], named.get("media", "") if is_css else UNKNOWN))
        for comment in self._sources("!--"):
            if comment.startswith(b"[if"):
                sheets += [(sheet, UNKNOWN) for sheet in re.findall(_STYLE_IN_COMMENT, comment)]
        if not sheets:
            return None
        from mailguard.message.html.sheets import StyleSheets

        of_elements = (rest for name, rest in zip(self._names, self._rests, strict=True) if name != "style")
        return StyleSheets(sheets, b"".join(of_elements).lower(), self._effort)

    def walk(self, texts: list[bytes], suspects: set[int], hidden: list[bytes]) -> None:
        elements, last, lines = self._open, max(suspects), Lines()
        if WHOLE_PAGE in suspects or any(self._names[at] in ("html", "body") for at in suspects):
            elements.stack[-1].is_suspect = True
        for at, text in enumerate(texts):
            current = elements.stack[-1]
            if not current.is_suspect:
                if at > last:
                    return
                lines.come_into_view()
            elif text and (unseen := _unseen(text, self._styled(elements.container()), lines)):
                hidden.append(text[:unseen])
                # Blanks part words, whatever their colour.
                texts[at] = text[unseen:] or b" " * (text.isspace() and not _is_removed(current))
            if at == len(self._names):
                return
            if (name := self._names[at])[0] == "/":
                elements.end(name[1:])
            elif opened := elements.start(name, self._rests[at]):
                current = opened
                current.is_suspect |= at in suspects
            if current.is_suspect and _is_removed(self._styled(current)):
                self._tag_names[at] = NO_GAP
            elif current.is_suspect and _breaks_the_line(name, current):
                lines.start_line(is_first=name[0] != "/" and name not in ("br", "hr"))

    def _styled(self, element: Element) -> Element:
        """The same element, with its look worked out."""
        waiting, outer = [], element
        while not outer.look:
            waiting.append(outer)
            if not outer.parent:
                break
            outer = outer.parent
        look = outer.look or self._canvas
        for unstyled in reversed(waiting):
            self._effort.spend(_ELEMENT_EFFORT)
            if unstyled.name == "table" and self._is_quirky and (body := self._open.stack[1].look):
                # Without a doctype, a table takes its colour from the body.
                look = look._replace(colours=look.colours | body.colours)
            look = self._look_of(unstyled, look)
            unstyled.look, unstyled.hides = look, _hides_text(look)
        return element

    def _look_of(self, element: Element, outer: Look) -> Look:
        """Most elements are styled just like an earlier one."""
        rules = list(self._sheets.matching(element)) if self._sheets else []
        key = (
            element.name,
            element.source,
            element.is_stray,
            outer,
            *((rank, sure) for rank, _, sure in rules),
        )
        if key not in self._looks:
            self._looks[key] = look_of(element.name, self._possible(element, rules), outer)
        return self._looks[key]

    def _possible(
        self, element: Element, rules: list[tuple[tuple[int, ...], Declarations, bool]]
    ) -> Possible:
        self._effort.spend(_LOOK_EFFORT + len(element.source))
        named, _, style = element.attributes
        possible = presentation(element.name, named)
        applying = [(_INLINE, style, True), *rules]
        ranked = [
            (is_important, rank, key, value, is_sure)
            for rank, declarations, is_sure in applying
            for key, (value, is_important) in declarations.items()
        ]
        self._effort.spend(_DECLARATION_EFFORT * len(ranked))
        for _, _, key, value, is_sure in sorted(ranked):
            if is_sure:
                possible[key] = {value}
            else:
                possible.setdefault(key, {""}).add(value)
        if element.is_stray:
            return {key: values | {""} for key, values in possible.items()}
        return possible


def _unseen(text: bytes, element: Element, lines: Lines) -> int:
    """How many of the text's first bytes no reader sees."""
    if element.look and element.look.place.may_be_away and not _is_removed(element):
        off_screen = lines.unseen(text, element.look.place)
        return len(text) if element.hides else off_screen
    if not element.hides and not text.isspace():
        lines.come_into_view()
    return len(text) * element.hides


def _breaks_the_line(tag_name: str, element: Element) -> bool:
    return tag_name.lstrip("/") in BLOCKS or bool(element.look and element.look.is_block)


def _is_removed(element: Element) -> bool:
    return bool(element.look and element.look.is_removed)

"""Which elements are open at each tag of a page, by the main rules of a browser's tree builder."""

from collections import Counter

from mailguard.core.memo import Memo
from mailguard.message.html.markup import BLOCKS
from mailguard.message.html.styles import ATTRIBUTES, Attributes, Look

_MAX_DEPTH = 400
NAMES = Memo(lambda name: name[:100].decode("latin-1").lower())
HOLD_NO_TEXT = frozenset({
    "area", "base", "basefont", "bgsound", "br", "col", "colgroup", "embed", "frame", "frameset", "head",
    "hr", "image", "img", "input", "keygen", "link", "meta", "param", "script", "source", "style", "title",
    "track", "wbr", "!--", "!", "?", "/",
})  # fmt: skip
_CELLS = frozenset({"td", "th", "caption"})
_ROW_GROUPS = frozenset({"tbody", "thead", "tfoot"})
_TABLE_FRAME = _ROW_GROUPS | {"table", "tr"}
_TABLE_PARTS = _CELLS | _TABLE_FRAME
_HEADINGS = frozenset({"h1", "h2", "h3", "h4", "h5", "h6"})
# Left open in a block, these go on after it.
_FORMATTING = frozenset({"a", "b", "big", "em", "font", "i", "s", "small", "strike", "strong", "tt", "u"})
_TABLE, _SCOPE = frozenset({"table"}), _CELLS | {"table"}
# A start tag ends these elements if they were left open, but looks no further out than those.
_ENDS = {
    **dict.fromkeys(_CELLS, (_CELLS, _TABLE)),
    "tr": (_CELLS | {"tr"}, _TABLE),
    **dict.fromkeys(_ROW_GROUPS, (_TABLE_PARTS - _TABLE, _TABLE)),
    **dict.fromkeys(("dd", "dt"), (frozenset({"dd", "dt"}), _SCOPE | {"dl"})),
    **dict.fromkeys(_HEADINGS, (_HEADINGS, _SCOPE)),
    "li": (frozenset({"li"}), _SCOPE | {"ul", "ol"}),
    "table": (_TABLE, _CELLS),
    **{name: (frozenset({name}), _SCOPE) for name in ("a", "button", "nobr", "option", "select")},
}
# Within these, tags may be text, or mean something else.
_OWN_RULES = frozenset({
    "iframe", "math", "noembed", "noframes", "noscript", "plaintext", "select", "svg", "template", "textarea",
    "xmp",
})  # fmt: skip
_PARAGRAPH = frozenset({"p"})
_END_A_PARAGRAPH = BLOCKS - _CELLS - {"br", "button", "select", "textarea", "tr"}


class TooMuch(Exception):
    """The page's styles cannot be followed any further."""


class Effort:
    def __init__(self, left: int) -> None:
        self.left = left

    def spend(self, amount: int) -> None:
        self.left -= amount
        if self.left < 0:
            raise TooMuch


class Element:
    __slots__ = (
        "_attributes",
        "hides",
        "is_stray",
        "is_suspect",
        "last_child",
        "look",
        "name",
        "parent",
        "previous",
        "source",
    )

    def __init__(self, name: str, source: bytes, parent: "Element | None") -> None:
        self.name, self.source, self.parent = name, source, parent
        self.previous: Element | None = parent.last_child if parent else None
        self.last_child: Element | None = None
        self.look: Look | None = None
        self._attributes: Attributes | None = None
        self.hides = False
        self.is_stray = False
        """Browsers may ignore its tag."""
        self.is_suspect: bool = parent.is_suspect if parent else False
        if parent:
            parent.last_child = self

    @property
    def attributes(self) -> Attributes:
        self._attributes = self._attributes or ATTRIBUTES[self.source]
        return self._attributes


class OpenElements:
    def __init__(self, html: bytes, body: bytes, effort: Effort) -> None:
        """`html` and `body` are the attributes of those two, which every page has."""
        root = Element("html", html, None)
        self.stack = [root, Element("body", body, root)]
        self._counts: Counter[str] = Counter()
        self._under_own_rules = 0
        self._effort = effort

    def container(self) -> Element:
        """Where text goes. What stands in a table but in no cell is shown before the table."""
        element = self.stack[-1]
        while element.name in _TABLE_FRAME and element.parent and not element.is_stray:
            element = element.parent
        return element

    def start(self, name: str, source: bytes) -> Element | None:
        if name in ("html", "body", "head") or name[0] in "!?":
            return None
        if self._counts["p"] and name in _END_A_PARAGRAPH:
            self._close(_PARAGRAPH, _SCOPE)
        if name in _ENDS:
            while self._close(*_ENDS[name]):
                pass
        is_table_part = name in _TABLE_PARTS and name != "table"
        if is_table_part and self._counts["table"]:
            self._make_room_in_table(name)
        parent = self.stack[-1] if is_table_part else self.container()
        if name in HOLD_NO_TEXT or (self._counts["svg"] and source.endswith(b"/>")):
            return Element(name, source, parent)
        element = self._push(name, source, parent)
        element.is_stray |= not self._counts["table"] if is_table_part else name == "form"
        return element

    def end(self, name: str) -> None:
        if self.stack[-1].name == name and self._counts[name]:
            self._pop()
        elif name in _HEADINGS:
            self._close(_HEADINGS, _SCOPE)
        elif self._counts[name]:
            self._close(frozenset({name}), _TABLE if name in _TABLE_PARTS else _SCOPE)

    def _make_room_in_table(self, name: str) -> None:
        while self.stack[-1].name not in _TABLE_FRAME:
            self._pop()
        if self.stack[-1].name == "table" and name in ("tr", "td", "th"):
            self._push("tbody", b"", self.stack[-1])
        if self.stack[-1].name in _ROW_GROUPS and name in ("td", "th"):
            self._push("tr", b"", self.stack[-1])

    def _close(self, names: frozenset[str], limits: frozenset[str]) -> bool:
        """Ends the innermost element with one of the names, and says whether there was one."""
        stack = self.stack
        at = len(stack) - 1
        while at > 1 and stack[at].name not in names and stack[at].name not in limits:
            at -= 1
        self._effort.spend(len(stack) - at)
        if at == 1 or (name := stack[at].name) not in names:
            return False
        inner = stack[at + 1 :]
        while len(stack) > at:
            self._pop()
        if name not in _TABLE_PARTS and name not in _OWN_RULES:
            for element in inner:
                # The end of an inline element does not end a block within it.
                if (element.name in _FORMATTING and len(element.source) > 1) or (
                    element.name in BLOCKS and name not in BLOCKS
                ):
                    self._effort.spend(20)
                    self._push(element.name, element.source, stack[-1]).is_suspect = element.is_suspect
        return True

    def _push(self, name: str, source: bytes, parent: Element) -> Element:
        if len(self.stack) > _MAX_DEPTH:
            raise TooMuch
        self.stack.append(element := Element(name, source, parent))
        self._counts[name] += 1
        self._under_own_rules += name in _OWN_RULES
        element.is_stray = self._under_own_rules > 0
        return element

    def _pop(self) -> None:
        name = self.stack.pop().name
        self._counts[name] -= 1
        self._under_own_rules -= name in _OWN_RULES

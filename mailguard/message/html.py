"""What a reader sees of an HTML part, apart from what it hides.

Tree builders take quadratic time and memory on deep or misnested markup, so this is one pass over the tags.
"""

import re
from bisect import bisect_right
from html import unescape
from itertools import accumulate
from typing import NamedTuple

from mailguard.message import markup, styles
from mailguard.message.memo import Memo

EFFORT = 2_000_000
"""For all pages of a message, in bytes of tags. Once it is spent, text is still read but styles are not."""
_TAG_EFFORT, _RULE_EFFORT, _ENTITY_EFFORT = 20, 20, 10
_MAX_LINKS = 100
_LITTLE_TEXT_BYTES, _CAPTION_BYTES = 1000, 300
_SAMPLED_TAGS, _SAMPLED_BYTES = 60, 600
_TAGS_AT_ONCE = 8192
_MAX_STYLED_DEPTH = 200

_BLOCKS = frozenset({
    "address", "article", "aside", "blockquote", "body", "br", "button", "caption", "center", "dd", "details",
    "div", "dl", "dt", "fieldset", "figcaption", "figure", "footer", "form", "h1", "h2", "h3", "h4", "h5",
    "h6", "header", "hr", "li", "main", "nav", "ol", "option", "p", "pre", "section", "select",
    "summary", "table", "td", "textarea", "th", "tr", "ul",
})  # fmt: skip
_HOLD_NO_TEXT = frozenset({
    "area", "base", "br", "col", "embed", "hr", "img", "input", "link", "meta", "param", "script", "source",
    "style", "title", "track", "wbr", "!--", "!", "?", "/",
})  # fmt: skip
_BLOCK_TAGS = frozenset(start + name.encode() for name in _BLOCKS for start in (b"", b"/"))
# The start tags that end an element which was left open.
_ENDED_BY = {
    "p": _BLOCKS - {"br", "button", "select", "textarea"},
    **dict.fromkeys(("td", "th"), frozenset({"td", "th", "tr"})),
    **dict.fromkeys(("dd", "dt"), frozenset({"dd", "dt"})),
    **{name: frozenset({name}) for name in ("a", "li", "option", "tr")},
}
_NO_GAP = b"wbr"


class Page(NamedTuple):
    visible: bytes
    hidden: bytes
    links: list[bytes]
    """In lower case, and without their scheme."""
    tags: bytes
    """The first tags, as a sample of the sender's style."""
    effort_left: int


def read_html(utf8: bytes, effort: int = EFFORT) -> Page:
    visible: list[bytes] = []
    links: list[bytes] = []
    sample = attributes = b""
    finder = _HiddenTextFinder()
    # A few thousand tags at a time bounds the memory, and lets other threads run.
    while utf8:
        pieces = markup.TAG.split(utf8, _TAGS_AT_ONCE)
        texts, names, rests = pieces[::3], pieces[1::3], pieces[2::3]
        utf8 = texts.pop() if len(names) == _TAGS_AT_ONCE else b""
        flow = texts + names
        if effort > 0:
            attributes = b"".join(rests)[:effort].lower()
            effort -= len(attributes) + _TAG_EFFORT * len(names)
            links += markup.LINK.findall(attributes)
            sample = sample or b" ".join(names[:_SAMPLED_TAGS]) + b" " + attributes[:_SAMPLED_BYTES]
            finder.take_hidden_text(texts, names, rests, attributes)
            flow[1::2] = map(_GAPS.__getitem__, names)
        else:
            flow[1::2] = [b" " if name in _BLOCK_TAGS else b"" for name in map(bytes.lower, names)]
        flow[::2] = texts
        visible.append(b"".join(flow))
    text = b"".join(visible)
    effort -= _RULE_EFFORT * finder.sheet.rules_read
    if len(text) < _LITTLE_TEXT_BYTES:
        text += _captions(attributes[:20_000])
    text, entities = without_entities(text, max(effort // _ENTITY_EFFORT, 50))
    hidden = without_entities(b" ".join(finder.text)[:4096], 50)[0] if finder.text else b""
    return Page(text, hidden, links[:_MAX_LINKS], sample[:2000], effort - _ENTITY_EFFORT * entities)


def _captions(attributes: bytes) -> bytes:
    if b"alt" not in attributes and b"value" not in attributes and b"[if" not in attributes:
        return b""
    captions = (b"".join(found).partition(b"<![endif")[0] for found in re.findall(markup.CAPTION, attributes))
    return b" " + b" ".join(markup.TAG.sub(b" ", b" ".join(captions)).split())[:_CAPTION_BYTES]


class _HiddenTextFinder:
    """Follows the nesting of elements, but only from a tag that hides text until that element ends."""

    def __init__(self) -> None:
        self.text: list[bytes] = []
        self.sheet = styles.StyleSheet()
        self._open_names: list[str] = []
        self._appearances: list[int] = []

    def take_hidden_text(
        self, texts: list[bytes], names: list[bytes], rests: list[bytes], attributes: bytes
    ) -> None:
        """Move the hidden text out of `texts`, each of which comes before the tag with its index."""
        resume = self._follow(texts, names, rests, 0) if self._appearances else 0
        if not (hints := self.sheet.hiding_hints(attributes)):
            return
        ends = list(accumulate(map(len, rests)))
        for offset in hints:
            at = bisect_right(ends, offset)
            if at < resume or (name := _NAMES[names[at]]) in _HOLD_NO_TEXT or name[0] == "/":
                continue
            appearance = self.sheet.appearance(self.sheet.page_appearance(offset), name, rests[at])
            resume = at + 1
            if styles.IS_HIDDEN[appearance]:
                if appearance & styles.REMOVED:
                    names[at] = _NO_GAP
                self._open_names, self._appearances = [name], [appearance]
                resume = self._follow(texts, names, rests, at + 1)

    def _follow(self, texts: list[bytes], names: list[bytes], rests: list[bytes], start: int) -> int:
        """Returns the index of the tag that ends the hiding element."""
        open_names, appearances = self._open_names, self._appearances
        for at in range(start, len(texts)):
            if styles.IS_HIDDEN[appearances[-1]]:
                self.text.append(texts[at])
                texts[at] = b""
            if at == len(names):
                break
            name, is_removed = _NAMES[names[at]], appearances[-1] & styles.REMOVED
            opens = name[0] != "/"
            if opens:
                while open_names and name in _ENDED_BY.get(open_names[-1], ()):
                    open_names.pop()
            elif name[1:] in open_names:
                while open_names.pop() != name[1:]:
                    pass
            elif name[1:] in _BLOCKS or (name != "/" and open_names[0] not in _BLOCKS):
                # An end tag that nothing here opened is an outer element's, and closes them all.
                open_names.clear()
                is_removed = False
            del appearances[len(open_names) :]
            if is_removed and (open_names or not opens):
                names[at] = _NO_GAP
            if not open_names or len(open_names) > _MAX_STYLED_DEPTH:
                appearances.clear()
                return at
            if opens and name not in _HOLD_NO_TEXT:
                open_names.append(name)
                appearances.append(self.sheet.appearance(appearances[-1], name, rests[at]))
        return len(names)


def without_entities(text: bytes, most: int = 500) -> tuple[bytes, int]:
    """Also returns how many entities had to be replaced one by one."""
    text = text.replace(b"&nbsp;", b" ")
    if len(text) > most:
        # Padding repeats a few entities, and all of one kind can go in a single step.
        for entity in dict.fromkeys(markup.ENTITY.findall(text, 0, 4096)[:20]):
            if entity.endswith(b";") and _CHARACTERS[entity] != b"&":
                text = text.replace(entity, _CHARACTERS[entity])
    return markup.ENTITY.subn(lambda entity: _CHARACTERS[entity[0]], text, most)


_NAMES = Memo(lambda name: name[:100].decode("latin-1").lower())
_GAPS = Memo(lambda name: b" " if name.lower() in _BLOCK_TAGS else b"")
_CHARACTERS = Memo(lambda entity: unescape(entity.decode()).encode())

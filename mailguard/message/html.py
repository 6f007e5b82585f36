"""What a reader sees of an HTML part, apart from what it hides.

Tree builders take quadratic time and memory on deep or misnested markup, so this is one pass over the tags.
"""

import re
from html import unescape
from itertools import compress, count, islice
from operator import itemgetter
from typing import NamedTuple

from mailguard.message import styles
from mailguard.message.memo import Memo

MAX_TAGS = 700_000
SAMPLED_TAGS = 60
_TAGS_AT_ONCE = 8192
_MAX_STYLED_DEPTH = 200

_MARKUP = re.compile(
    rb"""(<(?:/[^>]*+>?
        | (?:[sS](?i:tyle[\s>].*?(?:</style|\Z) | cript[\s>].*?(?:</script|\Z))
           | [tT](?i:itle>.*?(?:</title|\Z))) [^>]*+>?
        | !--(?:-?>|.*?(?:--!?>|\Z))
        | [a-zA-Z][^>=]*+(?:>|(?:=\s*+(?:"[^"]*+"|'[^']*+'|)[^>=]*+){0,200}[^>]*+>?)
        | [!?][^>]*+>?
    ))""",
    re.DOTALL | re.VERBOSE,
)
_TAG_NAME = re.compile(r"<(/?)([a-z][^\s/>]*)|")
_LINK = re.compile(r"""=(?:(?<=href=)|(?<=src=)|(?<=action=)|(?<=href =))\s*["']?\s*([^\s"'>]{1,300})""")
_ENTITY = re.compile(rb"&#?\w{1,32};?")

_BLOCKS = frozenset({
    "address", "article", "aside", "blockquote", "body", "br", "button", "caption", "center", "dd", "details",
    "div", "dl", "dt", "fieldset", "figcaption", "figure", "footer", "form", "h1", "h2", "h3", "h4", "h5",
    "h6", "header", "hr", "img", "li", "main", "nav", "ol", "option", "p", "pre", "section", "select",
    "summary", "table", "td", "textarea", "th", "tr", "ul",
})  # fmt: skip
_HOLD_NO_TEXT = frozenset({
    "area", "base", "br", "col", "embed", "hr", "img", "input", "link", "meta", "param", "script", "source",
    "style", "title", "track", "wbr", "",
})  # fmt: skip
_CLOSED_BY_NEXT = frozenset({"p", "li", "td", "th", "tr", "dd", "dt", "option"})

# For each tag: the gap that it leaves in the text, its link, whether it bears on what is hidden, whether it
# opens an element, and its name. A plain tuple, because mail has millions of them.
_Tag = tuple[bytes, bytes, bool, bool, str]
_GAP, _LINK_OF, _IS_STYLED, _OPENS = map(itemgetter, range(4))


class Page(NamedTuple):
    visible: bytes
    hidden: bytes
    links: list[bytes]
    tags: list[bytes]
    """The first opening tags, as a sample of the sender's style."""
    tags_read: int


def read_html(utf8: bytes, max_tags: int = MAX_TAGS) -> Page:
    visible: list[bytes] = []
    links: list[bytes] = []
    sample: list[bytes] = []
    hider = _Hider()
    tags_read = 0
    # A few thousand tags at a time bounds the memory, and lets other threads run.
    while utf8 and tags_read < max_tags:
        pieces = _MARKUP.split(utf8, _TAGS_AT_ONCE)
        markups = pieces[1::2]
        utf8 = pieces.pop() if len(markups) == _TAGS_AT_ONCE else b""
        tags_read += len(markups)
        tags = list(map(_TAGS.__getitem__, markups))
        pieces[1::2] = map(_GAP, tags)
        hider.take_hidden_text(pieces, markups, tags)
        visible.append(b"".join(pieces))
        links += filter(None, map(_LINK_OF, tags))
        sample = sample or list(islice(dict.fromkeys(compress(markups, map(_OPENS, tags))), SAMPLED_TAGS))
    return Page(_unescape(b"".join(visible)), _unescape(b" ".join(hider.text)), links, sample, tags_read)


class _Hider:
    """Follows the nesting of elements, but only from a tag that hides text until that element ends."""

    def __init__(self) -> None:
        self.text: list[bytes] = []
        self._page_look = 0
        self._hiding_classes: set[str] = set()
        self._open_names: list[str] = []
        self._looks: list[int] = []

    def take_hidden_text(self, pieces: list[bytes], markups: list[bytes], tags: list[_Tag]) -> None:
        """Move the hidden text out of `pieces`, where text and tags alternate."""
        resume = self._follow(pieces, markups, tags, 0) if self._looks else 0
        for at in compress(count(), map(_IS_STYLED, tags)):
            if at < resume:
                continue
            if tags[at][4] == "style":
                self._hiding_classes |= styles.hiding_classes(markups[at])
                self._page_look |= styles.sheet_look(markups[at])
                continue
            look = self._look(self._page_look, markups[at])
            # Once there is any colour behind it, white text may well be meant to be read.
            self._page_look |= look & styles.COLOURED_PAPER
            if styles.UNSEEN[look]:
                self._open_names, self._looks = [tags[at][4]], [look]
                resume = self._follow(pieces, markups, tags, at + 1)

    def _look(self, outer: int, markup: bytes) -> int:
        sets, keeps, classes = styles.OF_TAG[markup]
        return outer & keeps | sets | (0 if self._hiding_classes.isdisjoint(classes) else styles.GONE)

    def _follow(self, pieces: list[bytes], markups: list[bytes], tags: list[_Tag], start: int) -> int:
        """Returns the number of the tag that ends the hiding element."""
        names, looks = self._open_names, self._looks
        for at in range(start, len(tags) + 1):
            if styles.UNSEEN[looks[-1]] and 2 * at < len(pieces):
                self.text.append(pieces[2 * at])
                pieces[2 * at] = b""
            if at == len(tags) or (name := tags[at][4]) in _HOLD_NO_TEXT:
                continue
            opens = tags[at][3]
            if not opens or (name in _CLOSED_BY_NEXT and names[-1] == name):
                # An end tag that nothing here opened is an outer element's, and closes them all.
                while names and names.pop() != name:
                    pass
                del looks[len(names) :]
            if not names or len(names) > _MAX_STYLED_DEPTH:
                looks.clear()
                return at
            if opens:
                names.append(name)
                looks.append(self._look(looks[-1], markups[at]))
        return len(tags)


def _read_tag(markup: bytes) -> _Tag:
    text = markup[:2000].decode("latin-1").lower()
    start = _TAG_NAME.match(text)
    closes, name = start.groups("") if start else ("", "")
    gap = b" " if name in _BLOCKS else b""
    if closes or not name or name in ("style", "script", "title"):
        return gap, b"", name == "style" and not closes, False, name
    found = _LINK.search(text) if "href" in text or "src" in text or "action" in text else None
    link = _unescape(markup[found.start(1) : found.end(1)]) if found else b""
    return gap, link, name not in _HOLD_NO_TEXT and styles.may_matter(text), True, name


def _unescape(text: bytes) -> bytes:
    text = text.replace(b"&nbsp;", b" ")
    return _ENTITY.sub(lambda entity: _CHARACTERS[entity[0]], text)


_TAGS = Memo(_read_tag, 16384)
_CHARACTERS = Memo(lambda entity: unescape(entity.decode()).encode())

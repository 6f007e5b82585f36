"""What a reader sees of an HTML part, apart from what it hides.

Tree builders take quadratic time and memory on deep or misnested markup, so this is one pass over the tags.
"""

import re
from bisect import bisect_right
from html import unescape
from itertools import accumulate
from typing import NamedTuple

from mailguard.message import styles
from mailguard.message.memo import Memo

MAX_TAGS = 700_000
_SAMPLED_TAGS, _SAMPLED_BYTES = 60, 600
_TAGS_AT_ONCE = 8192
_MAX_STYLED_DEPTH = 200

# A tag's name, and all the rest of it. The rest of a comment, style, script or title includes its content.
_MARKUP = re.compile(
    rb"""<(/?[a-zA-Z][^\s/>]*+|!--|[!?/])
    ( (?<=[-!?/eEtT])
      (?: (?<=<!--)(?:-?>|.*?(?:--!?>|\Z))
        | (?i: (?<=<style).*?(?:</style|\Z) | (?<=<script).*?(?:</script|\Z) | (?<=<title).*?(?:</title|\Z)
             | (?<=<[!?/]) ) [^>]*+>? )
    | [^>=]*+(?:>|(?:=\s*+(?:"[^"]*+"|'[^']*+'|)[^>=]*+){0,200}[^>]*+>?) )""",
    re.DOTALL | re.VERBOSE,
)
_LINKS = re.compile(rb"""=(?:(?<=href=)|(?<=src=))\s*+["']?\s*+(?:[a-z]{1,8}://)?([^\s"'>]{1,300})""")
_ENTITY = re.compile(rb"&#?\w{1,32};?")

_BLOCKS = frozenset({
    "address", "article", "aside", "blockquote", "body", "br", "button", "caption", "center", "dd", "details",
    "div", "dl", "dt", "fieldset", "figcaption", "figure", "footer", "form", "h1", "h2", "h3", "h4", "h5",
    "h6", "header", "hr", "img", "li", "main", "nav", "ol", "option", "p", "pre", "section", "select",
    "summary", "table", "td", "textarea", "th", "tr", "ul",
})  # fmt: skip
_HOLD_NO_TEXT = frozenset({
    "area", "base", "br", "col", "embed", "hr", "img", "input", "link", "meta", "param", "script", "source",
    "style", "title", "track", "wbr", "!--", "!", "?", "/",
})  # fmt: skip
_CLOSED_BY_NEXT = frozenset({"p", "li", "td", "th", "tr", "dd", "dt", "option"})


class Page(NamedTuple):
    visible: bytes
    hidden: bytes
    links: list[bytes]
    """In lower case, and without their scheme."""
    tags: bytes
    """The first tags, as a sample of the sender's style."""
    tags_read: int


def read_html(utf8: bytes, max_tags: int = MAX_TAGS) -> Page:
    visible: list[bytes] = []
    links: list[bytes] = []
    sample = b""
    hider = _Hider()
    tags_read = 0
    # A few thousand tags at a time bounds the memory, and lets other threads run.
    while utf8 and tags_read < max_tags:
        pieces = _MARKUP.split(utf8, _TAGS_AT_ONCE)
        texts, names, rests = pieces[::3], pieces[1::3], pieces[2::3]
        utf8 = texts.pop() if len(names) == _TAGS_AT_ONCE else b""
        tags_read += len(names)
        attributes = b"".join(rests).lower()
        links += _LINKS.findall(attributes)
        sample = sample or b" ".join(names[:_SAMPLED_TAGS]) + b" " + attributes[:_SAMPLED_BYTES]
        hider.take_hidden_text(texts, names, rests, attributes)
        flow = texts + names
        flow[::2], flow[1::2] = texts, map(_GAPS.__getitem__, names)
        visible.append(b"".join(flow))
    return Page(_unescape(b"".join(visible)), _unescape(b" ".join(hider.text)), links, sample, tags_read)


class _Hider:
    """Follows the nesting of elements, but only from a tag that hides text until that element ends."""

    def __init__(self) -> None:
        self.text: list[bytes] = []
        self._sheet = styles.Sheet()
        self._open_names: list[str] = []
        self._looks: list[int] = []

    def take_hidden_text(
        self, texts: list[bytes], names: list[bytes], rests: list[bytes], attributes: bytes
    ) -> None:
        """Move the hidden text out of `texts`, each of which comes before the tag with its index."""
        resume = self._follow(texts, names, rests, 0) if self._looks else 0
        if not (suspects := self._sheet.suspects(attributes)):
            return
        ends = list(accumulate(map(len, rests)))
        for offset in suspects:
            at = bisect_right(ends, offset)
            if at < resume or (name := _NAMES[names[at]]) in _HOLD_NO_TEXT or name[0] == "/":
                continue
            look = self._sheet.look(self._sheet.page_look(offset), name, rests[at])
            resume = at + 1
            if styles.UNSEEN[look]:
                self._open_names, self._looks = [name], [look]
                resume = self._follow(texts, names, rests, at + 1)

    def _follow(self, texts: list[bytes], names: list[bytes], rests: list[bytes], start: int) -> int:
        """Returns the index of the tag that ends the hiding element."""
        open_names, looks = self._open_names, self._looks
        for at in range(start, len(texts)):
            if styles.UNSEEN[looks[-1]]:
                self.text.append(texts[at])
                texts[at] = b""
            if at == len(names) or (name := _NAMES[names[at]]) in _HOLD_NO_TEXT:
                continue
            opens = name[0] != "/"
            if not opens or (name in _CLOSED_BY_NEXT and open_names[-1] == name):
                # An end tag that nothing here opened is an outer element's, and closes them all.
                while open_names and open_names.pop() != name.removeprefix("/"):
                    pass
                del looks[len(open_names) :]
            if not open_names or len(open_names) > _MAX_STYLED_DEPTH:
                looks.clear()
                return at
            if opens:
                open_names.append(name)
                looks.append(self._sheet.look(looks[-1], name, rests[at]))
        return len(names)


def _unescape(text: bytes) -> bytes:
    return _ENTITY.sub(lambda entity: _CHARACTERS[entity[0]], text.replace(b"&nbsp;", b" "))


_NAMES = Memo(lambda name: name[:100].decode("latin-1").lower())
_GAPS = Memo(lambda name: b" " if _NAMES[name].removeprefix("/") in _BLOCKS else b"")
_CHARACTERS = Memo(lambda entity: unescape(entity.decode()).encode())

"""What a reader sees of an HTML part, apart from what it hides.

Tree builders take quadratic time and memory on deep or misnested markup, so this is one pass over the tags.
"""

import functools
import re
from html import unescape
from itertools import islice
from typing import NamedTuple

MAX_TAGS = 700_000
_MAX_STYLED_DEPTH = 500
_MAX_DISTINCT_TAGS = 20_000
_SAMPLED_TAGS = 60

_TEXT_THEN_MARKUP = re.compile(
    rb"""([^<]*)(
      <(?:!--(?:-?>|.*?(?:--!?>|\Z))
        | (?i:(style|script|title))[\s>].*?(?:</(?i:\3)[^>]*>?|\Z)
        | /?[a-zA-Z][^>=]*(?:=\s*(?:"[^"]*"|'[^']*')?[^>=]*){0,200}[^>]*>?
        | [!?/][^>]*>?
        | )
      | \Z)""",
    re.DOTALL | re.VERBOSE,
)
_TAG_NAME = re.compile(rb"<(/?)([a-z][^\s/>]*)")
_LINK = re.compile(rb"""(?:href|src|action)\s*=\s*["']?\s*([^\s"'>]{1,300})""")
_CLASSES = re.compile(rb"""\b(?:class|id)\s*=\s*(?:"([^"]*)|'([^']*)|([^\s>]*))""")
_DECLARATION = re.compile(
    rb"""[\s"';=](display|visibility|opacity|font-size|color|bgcolor|background[-a-z]*|max-height)"""
    rb"""\s*[:=]\s*["']?([^;"'>]*)"""
)
_HIDDEN_ATTRIBUTE = re.compile(rb"""[^"']*(?:(?:"[^"]*"|'[^']*')[^"']*){0,20}?\shidden[\s=/>]""")
_HIDING_RULE = re.compile(
    rb"[.#]([\w-]{1,80})\s*\{[^{}]{0,200}?(?:display\s*:\s*none|visibility\s*:\s*hidden)"
)
_WHITE = re.compile(rb"white\b|transparent|#?(?:f[0-9a-f]){3}\b|#fff\b|rgba?\((?:\s*25[0-5]\s*,?){3}")
_NEXT_TO_NOTHING = re.compile(rb"0*(?:\.0*)?[a-z%]*\s*(?:!|$)|[012](?:\.\d+)?p[xt]")
_ENTITY = re.compile(rb"&#?\w{1,32};?")

_BLOCKS = frozenset(
    b"address article aside blockquote body br button caption center dd details div dl dt fieldset figcaption "
    b"figure footer form h1 h2 h3 h4 h5 h6 header hr img li main nav ol option p pre section select summary "
    b"table td textarea th tr ul".split()
)
_VOID = frozenset(b"area base br col embed hr img input link meta param source track wbr".split())
_CLOSED_BY_NEXT = frozenset(b"p li td th tr dd dt option".split())

# How an element's text is drawn. An inner element can undo each of these but the first.
_GONE, _INVISIBLE, _TINY, _WHITE_INK, _COLOURED_PAPER = 1, 2, 4, 8, 16
_UNSEEN = [bool(look & (_GONE | _INVISIBLE | _TINY)) or look == _WHITE_INK for look in range(32)]


class Page(NamedTuple):
    visible: bytes
    hidden: bytes
    links: list[bytes]
    tags: list[bytes]
    """The first opening tags, as a sample of the sender's style."""


class _Tag(NamedTuple):
    name: bytes = b""
    closes: bool = False
    breaks: bool = False
    sets: int = 0
    keeps: int = -1
    link: bytes = b""
    classes: tuple[bytes, ...] = ()


def read_html(utf8: bytes) -> Page:
    visible: list[bytes] = []
    hidden: list[bytes] = []
    links: list[bytes] = []
    sample: list[bytes] = []
    hiding_classes: set[bytes] = set()
    open_names: list[bytes] = []
    looks = [0]
    known: dict[bytes, _Tag] = {}
    out = visible
    for match in islice(_TEXT_THEN_MARKUP.finditer(utf8), MAX_TAGS):
        text, markup, unshown = match.groups()
        if text:
            out.append(text)
        if unshown:
            sheet = markup[:65536].lower().partition(b"@media")[0]
            hiding_classes.update(_HIDING_RULE.findall(sheet))
            if b"background" in sheet:
                looks = [look | _COLOURED_PAPER for look in looks]
            continue
        if (tag := known.get(markup)) is None:
            if len(known) < _MAX_DISTINCT_TAGS:
                tag = known[markup] = _read_tag(markup[:2000])
            else:
                tag = _Tag()
            if tag.link:
                links.append(tag.link)
            if tag.name and not tag.closes and len(sample) < _SAMPLED_TAGS:
                sample.append(markup[:200])
        name, closes, breaks, sets, keeps, _, classes = tag
        if breaks:
            out.append(b" ")
        if not name or name in _VOID:
            continue
        if closes or (name in _CLOSED_BY_NEXT and open_names and open_names[-1] == name):
            if name in open_names:
                looks.pop()
                while open_names.pop() != name:
                    looks.pop()
        if not closes and len(open_names) < _MAX_STYLED_DEPTH:
            if classes and not hiding_classes.isdisjoint(classes):
                sets |= _GONE
            open_names.append(name)
            looks.append(looks[-1] & keeps | sets)
        out = hidden if _UNSEEN[looks[-1]] else visible
    return Page(_unescape(b"".join(visible)), _unescape(b" ".join(hidden)), links, sample)


@functools.lru_cache(maxsize=4096)
def _read_tag(markup: bytes) -> _Tag:
    markup = markup.lower()
    if not (start := _TAG_NAME.match(markup)):
        return _Tag(breaks=markup == b"<")
    name = start[2]
    if start[1] or len(markup) <= start.end() + 1:
        return _Tag(name, bool(start[1]), name in _BLOCKS)
    sets = _GONE if b"hidden" in markup and _HIDDEN_ATTRIBUTE.match(markup) else 0
    clears = _WHITE_INK if name == b"a" else _TINY if name == b"font" and b"size" in markup else 0
    # Of two declarations, the later one counts.
    for key, value in dict(_DECLARATION.findall(markup)).items():
        if key == b"display":
            sets |= _GONE * value.startswith(b"none")
        elif key in (b"opacity", b"max-height"):
            clipped = key == b"opacity" or b"overflow" in markup
            sets |= _GONE * bool(clipped and value and _NEXT_TO_NOTHING.match(value))
        else:
            if key == b"visibility":
                flag, is_set = _INVISIBLE, value.startswith(b"hidden")
            elif key == b"font-size":
                flag, is_set = _TINY, bool(value and _NEXT_TO_NOTHING.match(value))
            elif key == b"color":
                flag, is_set = _WHITE_INK, bool(_WHITE.match(value))
            else:
                flag, is_set = _COLOURED_PAPER, not _WHITE.match(value)
            clears |= flag
            sets |= flag * is_set
    link = _LINK.search(markup)
    classes = tuple(word for found in _CLASSES.findall(markup) for word in b"".join(found).split())
    return _Tag(name, False, name in _BLOCKS, sets, ~clears, _unescape(link[1]) if link else b"", classes)


def _unescape(text: bytes) -> bytes:
    return _ENTITY.sub(lambda entity: _character(entity[0]), text) if b"&" in text else text


@functools.lru_cache(maxsize=1024)
def _character(entity: bytes) -> bytes:
    return b" " if entity == b"&nbsp;" else unescape(entity.decode()).encode()

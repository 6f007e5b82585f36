"""What a reader sees of an HTML part, apart from what it hides.

Tree builders take quadratic time and memory on deep or misnested markup, so this is one pass over the tags.
"""

import re
from collections.abc import Iterator
from html import unescape
from typing import NamedTuple

from msgspec import Struct

from mailguard.core.memo import Memo
from mailguard.message.html import markup
from mailguard.message.html.hints import suspect_tags

EFFORT = 2_000_000
"""For all pages of a message, in bytes of tags. Once it is spent, text is still read but styles are not."""
_TAG_EFFORT, _ENTITY_EFFORT = 20, 10
_MAX_ADDRESSES = 100
_LITTLE_TEXT_BYTES, _CAPTION_BYTES = 1000, 300
_SAMPLED_TAGS, _SAMPLED_BYTES = 40, 300
_TAGS_AT_ONCE = 8192

_BLOCK_TAGS = frozenset(start + name.encode() for name in markup.BLOCKS for start in (b"", b"/"))


class Tags(NamedTuple):
    """The text before each tag, its name and the rest of it. A page's last text comes after them all."""

    texts: list[bytes]
    names: list[bytes]
    rests: list[bytes]


class Page(Struct, frozen=True):
    visible: bytes
    hidden: bytes
    addresses: list[bytes]
    """Each href and src as its sender wrote it, for its words: in lower case, and without the scheme."""
    tags: bytes
    """The first tags, as a sample of the sender's style."""
    effort_left: int
    source: bytes
    first_tags: Tags
    """The tags as far as styles were followed, without the text that those hide."""
    unread: bytes
    """The source after `first_tags`."""


def read_html(source: bytes, effort: int = EFFORT) -> Page:
    texts, names, rests, utf8 = _next_tags(source)
    attributes = b"".join(rests)
    effort_given, effort = effort, effort - len(attributes) - _TAG_EFFORT * len(names)
    while utf8 and effort > 0:
        more_texts, more_names, more_rests, utf8 = _next_tags(utf8)
        texts, names, rests = texts + more_texts, names + more_names, rests + more_rests
        attributes += (more := b"".join(more_rests))
        effort -= len(more) + _TAG_EFFORT * len(more_names)
    attributes = attributes[: max(effort_given, 0)].lower()
    addresses = markup.ADDRESS.findall(attributes)[:_MAX_ADDRESSES]
    sample = b" ".join([*names[:_SAMPLED_TAGS], attributes[:_SAMPLED_BYTES]]) if effort_given > 0 else b""
    hidden, first_tags = b"", Tags(texts, names, rests)
    # A page that is cut short may have a style further on that shows everything.
    if effort > 0 and (suspects := suspect_tags(texts, names, rests, attributes)):
        from mailguard.message.html.cascade import take_hidden_text

        names = names.copy()  # Removed elements lose their names in it.
        pieces, effort = take_hidden_text(texts, names, rests, suspects, effort)
        hidden = without_entities(b" ".join(pieces).strip()[:4096], 50)[0]
    text = flow(texts, names)
    if utf8:
        text += b"".join([flow(tags.texts, tags.names) for tags in tags_in(utf8)])
    if len(text) < _LITTLE_TEXT_BYTES:
        text += _captions(attributes[:20_000])
    text, entities = without_entities(text, max(effort // _ENTITY_EFFORT, 50))
    effort -= _ENTITY_EFFORT * entities
    return Page(text, hidden, addresses, sample[:2000], effort, source, first_tags, utf8)


def tags_in(utf8: bytes) -> Iterator[Tags]:
    while utf8:
        texts, names, rests, utf8 = _next_tags(utf8)
        yield Tags(texts, names, rests)


def _next_tags(utf8: bytes) -> tuple[list[bytes], list[bytes], list[bytes], bytes]:
    """The text before each tag, its name and the rest of it, then what is left of the page.

    A few thousand tags at a time bounds the memory, and lets other threads run.
    """
    pieces = markup.TAG.split(utf8, _TAGS_AT_ONCE)
    texts, names = pieces[::3], pieces[1::3]
    left = texts.pop() if len(names) == _TAGS_AT_ONCE and texts[-1] else b""
    return texts, names, pieces[2::3], left


def flow(texts: list[bytes], names: list[bytes]) -> bytes:
    """The texts joined, with a blank for each tag that parts words."""
    pieces = texts + names
    pieces[::2], pieces[1::2] = texts, map(_GAPS.__getitem__, names)
    return b"".join(pieces)


def _captions(attributes: bytes) -> bytes:
    if b"alt" not in attributes and b"value" not in attributes and b"[if" not in attributes:
        return b""
    captions = (b"".join(found).partition(b"<![endif")[0] for found in re.findall(markup.CAPTION, attributes))
    return b" " + b" ".join(markup.TAG.sub(b" ", b" ".join(captions)).split())[:_CAPTION_BYTES]


def without_entities(text: bytes, most: int = 500) -> tuple[bytes, int]:
    """Also returns how many entities had to be replaced one by one."""
    text = text.replace(b"&nbsp;", b" ")
    if len(text) > most:
        # Padding repeats a few entities, and all of one kind can go in a single step.
        for entity in dict.fromkeys(markup.ENTITY.findall(text, 0, 4096)[:20]):
            if entity.endswith(b";") and _CHARACTERS[entity] != b"&":
                text = text.replace(entity, _CHARACTERS[entity])
    return markup.ENTITY.subn(lambda entity: _CHARACTERS[entity[0]], text, most)


_GAPS = Memo(lambda name: b" " if name.lower() in _BLOCK_TAGS else b"")
_CHARACTERS = Memo(lambda entity: unescape(entity.decode()).encode())

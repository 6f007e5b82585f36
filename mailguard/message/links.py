"""A link as a browser would open it, and the links that mail programs make of plain text."""

import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import chain, islice
from urllib.parse import unquote

from ada_url import URL
from msgspec import Struct

from mailguard.core.pacing import give_way
from mailguard.message.lines import STEP
from mailguard.message.redirects import IN_BASE64_SIGN, may_be_wrapped, unwrapped

MAX_CANDIDATES = 100_000
"""An anchor is two: its tag, and its link."""
_MAX_CHARACTERS = 32 * 1024 * 1024
"""More than a message can hold, unless a long base makes every link long."""
_MAX_UNWRAPPED, _UNWRAPPED_BYTES = 2000, 4000
_LINKS_AT_ONCE = 1000
_TEXT_CHARACTERS = _REMEMBERED_CHARACTERS = 300
_HOST_BYTES = 253
_BROWSER_SCHEMES = ("http:", "https:", "ftp:", "file:")

# Where a link in plain text starts and ends is the mail program's choice, and no standard's.
_PUNCTUATION = r"\x80-\xac\xbb\u2000-\u200a\u2010-\u205f\u3000\u3001\u3003-\u303f\uff01-\uff0c\uff1a-\uff1f"
_HOST_CHARACTER = rf"[^\0-$&-,/:-@\[-^`{{-\x7f{_PUNCTUATION}]"
# Chinese and Japanese put no blank between a link and the next word.
_BEFORE_UNSPACED_TEXT = r"[a-z0-9._-]++(?<=[a-z]{2})(?=[\u3002-\ud7ff])(?![\u3041-\ud7ff]++\.[a-z])"
_HOST = rf"(?:\[[0-9a-f:.]++\]|(?=[\w-]++\.){_BEFORE_UNSPACED_TEXT}|{_HOST_CHARACTER}++)"
_PORT_AND_PATH = r"(?::\d{1,5}\b)?(?:[/\\?#][^\s<>\"]*+)?"
_USER = r"(?:(?!tps?:)[^\s/\\?#<>\"@])*+@"
_WITH_SCHEME = rf"(?:https?|ftp):[/\\]*+(?:{_USER})*+{_HOST}"
# Files are named like domains (setup.py, notes.md), so a bare name needs a path or one of these endings.
_COMMON_ENDING = "com|net|org|info|biz"
_BARE_NAME = rf"(?:[a-z0-9-]{{1,63}}+\.){{1,8}}(?:[a-z]{{2,24}}(?=/)|(?:{_COMMON_ENDING})(?!\.?[\w@=+-]))"
_WITHOUT_SCHEME = rf"(?<![a-z0-9/\\@-])(?<![a-z0-9][._])(?:www\.{_HOST}|{_BARE_NAME})"
_IN_TEXT = rf"(?i)(?:({_WITH_SCHEME})|{_WITHOUT_SCHEME}){_PORT_AND_PATH}"
# The part for unspaced text takes longer to compile than a message takes to judge, and ASCII never needs it.
_IN_ASCII = re.compile(_IN_TEXT.replace(_BEFORE_UNSPACED_TEXT, "(?!)"))
# Only for speed: a word with a link in it, from the colon or the dot that gives it away.
_FROM_COLON = re.compile(rb":(?:(?<=tp:)|(?<=tps:))\S*+")
_FROM_DOT = re.compile(rb"\.(?:(?<=www\.)|[a-z]{2,24}+/|(?:%b)\b)\S*+" % _COMMON_ENDING.encode())
_AT, _MAIL_ADDRESS = ord("@"), re.compile(rb"\W*+[\w.+-]++@[\w.-]++\W*+")
_END_OF_SENTENCE = ".,;:!?'*"
_BLANK = re.compile(rb"\s")


class Link(Struct, frozen=True):
    url: str
    """Where it leads, as a browser writes it."""
    host: str
    """In lower case and ASCII, with an IP address in its usual form. Empty for mailto: and the like."""
    text: str
    """What the reader sees in its place. Empty for a picture, a form or a redirect."""


Candidates = Iterator[Link | None]
"""None stands for something that was looked at and is no new link, so that all work can be counted."""


def link_to(target: str, text: str = "", base: str | None = None) -> Link | None:
    """None if no browser could open it."""
    parse = _remembered if len(target) <= _REMEMBERED_CHARACTERS and not base else _url_and_host
    parsed = parse(target, base)
    return Link(*parsed, text[:_TEXT_CHARACTERS]) if parsed else None


def _url_and_host(target: str, base: str | None) -> tuple[str, str] | None:
    try:
        url = URL(target, base)
    except ValueError:
        return None
    href = url.href
    return href, url.hostname.rstrip(".").strip("[]") if href.startswith(_BROWSER_SCHEMES) else ""


_remembered = lru_cache(1024)(_url_and_host)


def links_in_text(utf8: bytes) -> Candidates:
    for word in _words_with_links(utf8):
        pattern = _IN_ASCII if word.isascii() else re.compile(_IN_TEXT)
        for found in pattern.finditer(word.decode(errors="replace")):
            written = found[0].rstrip(_END_OF_SENTENCE)
            if written.endswith((")", "]")) and "(" not in written and "[" not in written:
                written = written.rstrip(")]" + _END_OF_SENTENCE)
            link = link_to(written if found[1] else "http://" + written, written)
            # Without the slashes, one word after the colon is prose: "http:the protocol".
            yield link if link and ("." in link.host or "//" in written) else None


def _words_with_links(utf8: bytes) -> Iterator[bytes]:
    start = 0
    while start < len(utf8):
        if start:
            give_way()
        blank = _BLANK.search(utf8, start + STEP)
        piece = utf8[start : blank.end() if blank else None]
        words: dict[bytes, None] = {}
        lower, done = piece.lower(), 0
        signs = chain(_FROM_COLON.finditer(lower), _FROM_DOT.finditer(lower))
        for sign, end in sorted(map(re.Match.span, signs)):
            if end > done:
                before = piece[max(done, sign - _HOST_BYTES) : sign + 1].rsplit(None, 1)[-1]
                words[before + piece[sign + 1 : end]], done = None, end
        # Many of them are just mail addresses.
        yield from [word for word in words if _AT not in word or not _MAIL_ADDRESS.fullmatch(word)]
        start += len(piece)


def with_their_targets(candidates: Iterable[Link | None], enough: int | None = None) -> list[Link]:
    """Each link once. One through a redirector or a mail gateway is followed by those that it wraps."""
    found: dict[Link, None] = {}
    unwrappings_left, characters_left = _MAX_UNWRAPPED, _MAX_CHARACTERS
    for count, link in enumerate(islice(candidates, MAX_CANDIDATES), 1):
        if count % _LINKS_AT_ONCE == 0:
            give_way()
        if not link or link in found:
            continue
        found[link] = None
        if (characters_left := characters_left - len(link.url)) < 0:
            break
        if unwrappings_left and (targets := wrapped_in(link)) is not None:
            unwrappings_left -= 1
            found |= dict.fromkeys(targets)
        if enough and len(found) >= enough:
            break
    return list(found)


def wrapped_in(link: Link) -> list[Link] | None:
    """The links that this one wraps. None if there is no sign of any."""
    if not link.host:
        return None
    address = link.url[link.url.find(link.host) :][:_UNWRAPPED_BYTES].encode()
    if not may_be_wrapped(address.lower()) and IN_BASE64_SIGN not in address:
        return None
    steps = [unquote(step) for step in unwrapped(address) if not address.startswith(step)]
    return [target for step in steps if (target := link_to("https://" + step, link.text))]

"""The links of an HTML or SVG page: where it can take its reader, and not what it only loads or names."""

import re
from html import unescape
from html.entities import html5
from itertools import islice
from urllib.parse import unquote_to_bytes

from mailguard.core.memo import Memo
from mailguard.core.pacing import give_way
from mailguard.message.html import css
from mailguard.message.html.page import Page, Tags, flow, read_html, tags_in, without_entities
from mailguard.message.links import Candidates, Link, link_to, links_in_text
from mailguard.message.mime.charsets import to_utf8
from mailguard.message.mime.decoding import MAX_PIECES, from_base64

_MAX_DEPTH = 3
_MAX_ATTRIBUTES = 50_000
_MAX_ANCHOR_TAGS, _MANY_TAGS = 100, 2000
_TARGET_ATTRIBUTES = {
    **dict.fromkeys((b"a", b"area"), (b"href", b"xlink:href")),
    **dict.fromkeys((b"button", b"input"), (b"formaction",)),
    **dict.fromkeys((b"iframe", b"frame", b"embed"), (b"src",)),
    b"form": (b"action",),
    b"object": (b"data",),
}
_READ = frozenset({*_TARGET_ATTRIBUTES, b"base", b"meta", b"!--"})
_ATTRIBUTE = re.compile(css.ATTRIBUTE)
# Only for speed.
_ONLY_AN_HREF = re.compile(rb'(?i)\s++href="([^"]*+)"(?:\s++(?:target|style|class)="[^"]*+")*+\s*+>')
# In an attribute, a name without its semicolon is no entity if "=" follows: "?a=1&copy=2".
_ENTITY = re.compile(r"&(?:#0*([0-9]{1,8}+);?|#[xX]0*([0-9a-fA-F]{1,8}+);?|(\w{2,32}+(?:;|(?!=))))", re.ASCII)

# Few pages need the rest, so they wait in the cache of the re module.
_REFRESH = r"""(?is)\s*+[\d.]*+\s*+[;,]?\s*+(?:url\s*+=\s*+)?(?:'([^']*)|"([^"]*)|(.*))"""
# Mail programs put http:// before an href that starts like a host, and not like a file's name.
_FILE_ENDING = r"(?:[sx]?html?|php|aspx?|jsp|cfm|cgi|pdf|gif|jpe?g|png|svg|txt|docx?)\b"
_HOST_NAME = rf"(?:[\w%-]++\.)++(?!{_FILE_ENDING})[^\W\d][\w-]++"
_STARTS_WITH_HOST = rf"(?i)(?:{_HOST_NAME}|\d++(?:\.\d++){{3}})\.?(?:[:/\\?#]|$)"
_LEAVES_THE_PAGE = rb"location\s*[.=\[]|open\s*\("
_MAY_LINK = rb"href|http|www"
_EVENT_HANDLER = rb"(?i)[\s\"'/]on[a-z]{3,20}\s*="
# Within these, what looks like a comment, a style or a quoted value may be none, and may end at their end.
_OWN_RULES = frozenset(b"iframe math noembed noframes noscript svg textarea xmp".split())
_OWN_RULES_END = rb"(?i)</(?:%b|title)|\]\]>" % b"|".join(sorted(_OWN_RULES))
_UNSHOWN_START = rb"(?i)<(?:!--|style|script)"


def _local_name(name: bytes) -> bytes:
    """Outlook's shapes, such as the button v:roundrect, take an href as an anchor does."""
    name = name.lower()
    prefix, _, local = name.lstrip(b"/").rpartition(b":")
    if prefix == b"v" and local not in (b"fill", b"imagedata", b"stroke", b"textbox"):
        local = b"a"
    return b"/" + local if name.startswith(b"/") else local


_LOCAL_NAMES = Memo(_local_name)


def links_in_page(page: Page, depth: int = 0, base: str | None = None) -> Candidates:
    """The links of the page's tags, then those that mail programs make of the rest of its text."""
    reader = _Reader(depth, base)
    yield from reader.links(page.first_tags)
    for tags in tags_in(page.unread):
        give_way()
        yield from reader.links(tags)
    if reader.may_have_misread:
        laid_open = re.sub(_UNSHOWN_START, b"<br>", page.source, count=MAX_PIECES)
        for piece in re.split(_OWN_RULES_END, laid_open, maxsplit=MAX_PIECES):
            for tags in tags_in(piece):
                yield from reader.links_of_tags(tags)


class _Reader:
    def __init__(self, depth: int, base: str | None) -> None:
        self._depth, self._base = depth, base
        self._has_own_rules = self.may_have_misread = False

    def links(self, tags: Tags) -> Candidates:
        tags = tags._replace(texts=tags.texts.copy())
        yield from self.links_of_tags(tags)
        yield from links_in_text(without_entities(flow(tags.texts, tags.names), 20_000)[0])
        attributes = b"".join(tags.rests)
        if (b"location" in attributes or b"open" in attributes) and re.search(_LEAVES_THE_PAGE, attributes):
            for name, rest in zip(tags.names, tags.rests, strict=True):
                is_script = name.lower() == b"script" or (name != b"!--" and re.search(_EVENT_HANDLER, rest))
                if is_script and re.search(_LEAVES_THE_PAGE, rest):
                    yield from _links_in_script(rest)

    def links_of_tags(self, tags: Tags) -> Candidates:
        """Takes each link's own text out of `tags`: an address that is shown there is not where it leads."""
        names = list(map(_LOCAL_NAMES.__getitem__, tags.names))
        is_title_open = b"title" in names and b"</" not in tags.rests[names.index(b"title")]
        if is_title_open or not _OWN_RULES.isdisjoint(names):
            self._has_own_rules = True
        if self._has_own_rules and not self.may_have_misread:
            self.may_have_misread = _may_be_misread(names, tags.rests)
        wanted = [at for at, name in enumerate(names) if name in _READ]
        if len(wanted) > _MANY_TAGS:
            # Repeats must not use up the limit on links.
            wanted = list({(names[at], tags.rests[at]): at for at in wanted}.values())
        if self._base is None and b"base" in names:
            hrefs = (_attributes(tags.rests[at]).get(b"href") for at in wanted if names[at] == b"base")
            base = link_to(_absolute(_decoded(next(filter(None, hrefs), b""))))
            self._base = base.url if base and base.host else None
        for at in wanted:
            name, rest = names[at], tags.rests[at]
            yield None
            if name == b"!--":
                # Outlook shows what stands in a conditional comment. Most hold only layout.
                if rest[:3].lower() == b"[if" and re.search(_MAY_LINK, rest.lower()):
                    yield from self._inner_page(rest.partition(b">")[2])
            elif name == b"a":
                start, end = at + 1, _anchor_end(names, at)
                shown = tags.texts[start : end + 1]
                text = flow(shown, tags.names[start:end]) if end > start else b"".join(shown)
                for link in self._links_of(name, rest, _one_line(text)):
                    if link and link.host:
                        tags.texts[start : end + 1] = [b" "] * len(shown)
                    yield link
            elif name != b"base":
                yield from self._links_of(name, rest, "")

    def _links_of(self, name: bytes, rest: bytes, text: str) -> Candidates:
        attributes = _attributes(rest)
        if name == b"meta" and _decoded(attributes.get(b"http-equiv", b"")).strip().lower() == "refresh":
            refresh = re.match(_REFRESH, _decoded(attributes.get(b"content", b"")))
            if refresh and (target := "".join(refresh.groups(""))):
                yield from self._follow(target, text)
        elif name == b"iframe" and b"srcdoc" in attributes:
            yield from self._inner_page(_decoded(attributes[b"srcdoc"]).encode())
        for attribute in _TARGET_ATTRIBUTES.get(name, ()):
            if attribute in attributes:
                yield from self._follow(_decoded(attributes[attribute]), text)

    def _follow(self, target: str, text: str) -> Candidates:
        if self._base and (link := link_to(target, text, self._base)) and link.host:
            yield link
        # Some mail programs drop the base, and "https:host" then leads elsewhere.
        if not (link := link_to(target if self._base else _absolute(target), text)):
            return
        if link.url.startswith("data:"):
            yield from self._inner_page(_page_in(link.url))
            return
        yield link
        if not link.host and not link.url.startswith(("mailto:", "cid:")):
            # As in javascript:location='https://host' and microsoft-edge:https://host.
            yield from _links_in_script(unquote_to_bytes(link.url), text)

    def _inner_page(self, utf8: bytes) -> Candidates:
        if utf8 and self._depth < _MAX_DEPTH:
            yield from links_in_page(read_html(utf8, effort=0), self._depth + 1, self._base)


def _may_be_misread(names: list[bytes], rests: list[bytes]) -> bool:
    """Whether the end of an element with rules of its own was taken for part of a comment or a tag."""
    if b"svg" in names or b"math" in names:
        return True
    # A whole title's own end is part of its tag.
    tags = zip(names, rests, strict=True)
    within = [rest[: -len(b"</title>")] if name == b"title" else rest for name, rest in tags]
    return re.search(_OWN_RULES_END, b"".join(within)) is not None


def _anchor_end(names: list[bytes], start: int) -> int:
    """The index of the tag that ends the anchor, or of the page's end."""
    last = min(start + _MAX_ANCHOR_TAGS, len(names))
    for at in range(start + 1, last):
        if names[at] in (b"/a", b"a"):
            return at
    return last


def _one_line(utf8: bytes) -> str:
    utf8 = b" ".join(utf8[:4000].split())
    return (without_entities(utf8)[0].strip() if b"&" in utf8 else utf8).decode(errors="replace")


def _attributes(rest: bytes) -> dict[bytes, bytes]:
    """Of two with one name, the first counts."""
    if usual := _ONLY_AN_HREF.fullmatch(rest):
        return {b"href": usual[1]}
    found: dict[bytes, bytes] = {}
    for attribute in islice(_ATTRIBUTE.finditer(rest), _MAX_ATTRIBUTES):
        name = attribute[1].lower()
        # SVG may give XLink any prefix.
        name = b"xlink:href" if name.endswith(b":href") else name
        found.setdefault(name, attribute[2] or attribute[3] or attribute[4] or b"")
    return found


def _decoded(value: bytes) -> str:
    text = value.decode(errors="replace")
    if text.count("&") == text.count("&amp;"):
        return text.replace("&amp;", "&")
    return _ENTITY.sub(_character, text, MAX_PIECES)


def _character(entity: re.Match[str]) -> str:
    decimal, hexadecimal, name = entity.groups()
    if name:
        return html5.get(name, entity[0])
    return unescape(f"&#{decimal or int(hexadecimal, 16)};")


def _absolute(target: str) -> str:
    """A page in mail has no address of its own, so its reader's program supplies the scheme."""
    if target.startswith(("http://", "https://")):
        return target
    bare = re.sub(r"[\t\r\n]", "", target).strip("\0\1\2\3\4\5\6\7\b\v\f ")
    is_host = re.match(r"[/\\]{2}", bare) or re.match(_STARTS_WITH_HOST, bare[:1000])
    return "http://" + bare if is_host else target


def _page_in(data_url: str) -> bytes:
    """Empty for a picture or anything else that is no page."""
    kind, _, data = data_url.partition(",")
    kind = kind.lower()
    if "html" not in kind and "xml" not in kind:
        return b""
    content = unquote_to_bytes(data.partition("#")[0])
    return to_utf8(from_base64(content) if kind.rstrip().endswith("base64") else content)


def _links_in_script(code: bytes, text: str = "") -> Candidates:
    """No script is run, so each whole address in it counts."""
    for link in links_in_text(code.replace(b"\\/", b"/").replace(b"'", b" ").replace(b"`", b" ")):
        is_whole = link and link.text.lower().startswith("http") and link.host != "www.w3.org"
        yield Link(link.url, link.host, text) if link and is_whole else None

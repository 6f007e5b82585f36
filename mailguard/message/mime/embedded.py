"""Files that stand in a text, outside any part of their own."""

import re
from collections.abc import Iterator
from html import unescape
from urllib.parse import unquote_to_bytes

from mailguard.message.html import markup
from mailguard.message.mime.content import File

# From before MIME. Outlook still shows it as an attachment.
_UUENCODED = re.compile(rb"(?m)^begin [0-7]{3,4} ([^\r\n]{1,999})\r?\n(?=[!-M][ -`]{2,62}\r?\n)")
_DATA_URL = re.compile(rb"(?i)[\0- ]*+data:([^,]*+),")
_SHOWN_IN_PLACE = (b"image/", b"text/html", b"application/xhtml", b"audio/", b"video/")
_OPENING_TAGS = (b"a", b"area", b"embed", b"frame", b"iframe", b"object")
_MAX_TAGS = 100_000
_ICON_BYTES, _AROUND_PICTURE_BYTES = 1000, 3000


def uuencoded_files(text: bytes) -> Iterator[File]:
    end = 0
    for found in _UUENCODED.finditer(text):
        if end < found.end():
            end = text.find(b"\nend", found.end()) % (len(text) + 1)
        yield File([found[1].rstrip()], text, found.start(), end, b"uuencode")


def downloads(page: bytes) -> Iterator[File]:
    """The data: URLs that a browser would save as files, and a picture that is nearly all of the page."""
    if b"data:" not in page.lower():
        return
    for _, tag in zip(range(_MAX_TAGS), markup.TAG.finditer(page), strict=False):
        if tag[1].lower() == b"img" and len(page) - len(tag[2]) < _AROUND_PICTURE_BYTES:
            url = _DATA_URL.match(markup.attributes_of(tag[2]).get(b"src", b""))
            if url and len(url.string) > _ICON_BYTES:
                yield _data_file(url, b"")
        if tag[1].lower() not in _OPENING_TAGS or b"data:" not in tag[2].lower():
            continue
        attributes = markup.attributes_of(tag[2])
        for attribute in (b"href", b"xlink:href", b"src", b"data"):
            if url := _DATA_URL.match(attributes.get(attribute, b"")):
                media, name = url[1].strip().lower(), attributes.get(b"download")
                if name is not None or not media.startswith(_SHOWN_IN_PLACE):
                    yield _data_file(url, unescape((name or b"").decode(errors="replace")).encode())


def _data_file(url: re.Match[bytes], name: bytes) -> File:
    data = unquote_to_bytes(url.string[url.end() :])
    encoding = b"base64" if url[1].rstrip().lower().endswith(b"base64") else b""
    return File([name] if name else [], data, 0, len(data), encoding)

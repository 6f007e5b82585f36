"""Chooses the text of a message that counts as evidence."""

import contextlib
import re
from collections.abc import Iterable
from urllib.parse import unquote_to_bytes

from mailguard.features.headers import BODY, OWN_PLACES, RESULT_PREFIX, Passage, header_passages
from mailguard.features.unicode import bare_words, plain_text
from mailguard.message.authresults import NO_ANSWER, AuthResult
from mailguard.message.charsets import to_utf8
from mailguard.message.html import Page, without_entities
from mailguard.message.mime import Content
from mailguard.message.parsed import ParsedMessage

__all__ = ["BODY", "OWN_PLACES", "Passage", "passages_of", "result_passages"]

PART_BYTES = 8 * 1024
BODY_BYTES = 48 * 1024
EXTRA_BYTES = 1024
MAX_LINKS = 1000
_LEAST_SHARE = 40
_HIDDEN_BYTES = 1024
_LEAST_TRACKED_BYTES = 200

_URL = re.compile(rb"://([^\s<>\"']{1,200})")
_WORD_START = rb"(?<![\w-])"
_DIGITS_AMONG_LETTERS = rb"(?=[\w-]{0,40}?[a-zA-Z]\d{1,9}[a-zA-Z])"
_TRACKING_CODE = _WORD_START + _DIGITS_AMONG_LETTERS + rb"[\w-]{32,}"
_CODE_SHAPES = bytes(chr(code).isalnum() or code in b"-_" for code in range(256))
_PUNYCODE = rb"(?i)\bxn--([a-z0-9-]{1,59})"
# Looking for one byte by its number is many times quicker than looking for bytes.
_PERCENT, _HASH = b"%#"


def passages_of(message: ParsedMessage) -> list[Passage]:
    content, pages, texts = message.content, message.pages, message.texts
    passages = header_passages(content.fields, message.subject_tag, content.charset)
    links = [link for page in pages for link in page.links] if pages else []
    room, waiting = BODY_BYTES, len(texts)
    if waiting > BODY_BYTES // PART_BYTES:
        # The short ones go first and leave what they do not need, so that decoys cannot use up the room.
        texts = sorted(texts, key=len)
    for shown in texts:
        shown = _excerpt(shown, min(PART_BYTES, max(room // waiting, _LEAST_SHARE)))
        room, waiting = room - len(shown), waiting - 1
        passages.append((BODY, shown))
        if (first := shown.find(b"://")) >= 0:
            links += _URL.findall(shown, first)
    if links:
        passages.append((b"url", _link_text(links)))
    if pages or content.part_types or content.file_names or content.oddities:
        passages += _extras(content, pages)
    return passages or [(BODY, b"")]


def result_passages(results: Iterable[AuthResult]) -> list[Passage]:
    """A check that got no answer counts neither way."""
    return [
        (RESULT_PREFIX + method.encode(), plain_text(f"{result} {domain[:200]}".encode()))
        for method, result, domain, _ in results
        if result not in NO_ANSWER
    ]


def _extras(content: Content, pages: list[Page]) -> list[Passage]:
    hidden = [page.hidden[:_HIDDEN_BYTES] for page in pages if page.hidden.strip()]
    extras = (
        (b"file", content.file_names),
        (b"part", content.part_types),
        (b"odd", content.oddities),
        (b"html", _without_tracking([page.tags for page in pages])),
        (b"hidden", hidden + content.margins),
    )
    return [(place, plain_text(_joined(texts))) for place, texts in extras if texts]


def _joined(texts: list[bytes]) -> bytes:
    """If they are too long together, each distinct one keeps its start."""
    if len(joined := b" ".join(texts)) <= EXTRA_BYTES:
        return joined
    distinct = dict.fromkeys(texts)
    share = max(EXTRA_BYTES // len(distinct) - 1, _LEAST_SHARE)
    return b" ".join(dict.fromkeys([text[:share] for text in distinct]))[:EXTRA_BYTES]


def _without_tracking(texts: list[bytes]) -> list[bytes]:
    """The long codes in links are made for one reader, and would be tokens that are never seen again."""
    joined = b"\0".join(texts)
    if len(joined) < _LEAST_TRACKED_BYTES or joined.translate(_CODE_SHAPES).find(b"\1" * 32) < 0:
        return texts
    return re.sub(_TRACKING_CODE, b"", joined).split(b"\0")


def _link_text(links: list[bytes]) -> bytes:
    text = _joined(_without_tracking(links[:MAX_LINKS]))
    if _HASH in text:
        text = without_entities(text)[0]
    if _PERCENT in text:
        text = to_utf8(unquote_to_bytes(text))
    if text.find(b"n--") > 0:
        text = re.sub(_PUNYCODE, _from_punycode, text)
    return plain_text(text)


def _from_punycode(label: re.Match[bytes]) -> bytes:
    with contextlib.suppress(UnicodeError):
        return b"xn " + label[1].decode("punycode").encode()
    return label[0]


def _excerpt(utf8: bytes, size: int) -> bytes:
    """The plain text, or its start and end if it is longer than `size` even without its blank space."""
    if len(utf8) > size:
        utf8 = _shortened(utf8, size)
    elif not utf8.isascii():
        utf8 = plain_text(utf8)[: 3 * size]
    return utf8 if utf8.isascii() else b"%b %b" % (utf8, bare_words(utf8)[: size // 4])


def _shortened(utf8: bytes, size: int) -> bytes:
    start = b""
    at, step = 0, max(size // 4, 200)
    while at < len(utf8) and len(start) <= size:
        cut = utf8.find(b" ", at + step, at + step + 200)
        if cut < 0:
            cut = _character_start(utf8, at + step)
        piece = _squeezed(plain_text(utf8[at:cut]))
        start += piece.lstrip() if start[-1:].isspace() else piece
        at = cut
    if at >= len(utf8) and len(start) <= size:
        return start
    end = start if at >= len(utf8) else _squeezed(plain_text(utf8.rstrip()[-2 * step :]))
    return start[: size * 3 // 4] + b" " + end[-size // 4 :]


def _squeezed(text: bytes) -> bytes:
    """Without its runs of blank space, if they are much of it."""
    if len(text.translate(None, b" \t\r\n")) * 3 > len(text) * 2:
        return text
    return b" " * text[:1].isspace() + b" ".join(text.split()) + b" " * text[-1:].isspace()


def _character_start(utf8: bytes, at: int) -> int:
    return next((cut for cut in range(at, min(at + 4, len(utf8))) if utf8[cut] & 0xC0 != 0x80), at + 3)

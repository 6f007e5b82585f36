"""Chooses the text of a message that counts as evidence."""

import contextlib
import re
import zlib
from collections.abc import Iterable
from urllib.parse import unquote_to_bytes

from mailguard.message.attachments.reading import read_files
from mailguard.message.features.excerpts import PART_BYTES, excerpt
from mailguard.message.features.headers import (
    BODY,
    FILE_HASHES,
    OWN_PLACES,
    RESULT_PREFIX,
    Passage,
    header_passages,
)
from mailguard.message.features.unicode import plain_text
from mailguard.message.headers.authresults import NO_ANSWER, AuthResult
from mailguard.message.html.page import without_entities
from mailguard.message.mime.charsets import to_utf8
from mailguard.message.mime.content import File
from mailguard.message.parsed import ParsedMessage
from mailguard.message.redirects import GATEWAY, is_gateway, may_be_wrapped, unwrapped

__all__ = ["BODY", "OWN_PLACES", "Passage", "passages_of", "result_passages"]

BODY_BYTES = 48 * 1024
EXTRA_BYTES = 1024
MAX_LINKS = 1000
_LEAST_SHARE = 40
_HIDDEN_BYTES = 1024
_SAMPLED_WORDS = 8
_LEAST_TRACKED_BYTES = 200
_HASHED_FILES, _HASHED_BYTES = 8, 2048

_URL = re.compile(rb"://([^\s<>\"']{1,200})")
_THROUGH_GATEWAY = rb"://(%b[^\s<>\"']{0,2000})" % GATEWAY
_WORD_START = rb"(?<![\w-])"
_DIGITS_AMONG_LETTERS = rb"(?=[\w-]{0,40}?[a-zA-Z]\d{1,9}[a-zA-Z])"
_TRACKING_CODE = _WORD_START + _DIGITS_AMONG_LETTERS + rb"[\w-]{32,}"
_CODE_SHAPES = bytes(chr(code).isalnum() or code in b"-_" for code in range(256))
_PUNYCODE = rb"(?i)\bxn--([a-z0-9-]{1,59})"
# Looking for one byte by its number is many times quicker than looking for bytes.
_PERCENT, _HASH = b"%#"


def passages_of(message: ParsedMessage) -> list[Passage]:
    content, pages, texts = message.content, message.pages, message.texts
    if content.files:
        # Files are read here, so that no way of teaching can leave out what was judged.
        read_files(message)
    passages = header_passages(content.fields, message.subject_tag, content.charset)
    links = [link for page in pages for link in page.addresses] if pages else []
    room, waiting = BODY_BYTES, len(texts)
    if waiting > BODY_BYTES // PART_BYTES:
        # The short ones go first and leave what they do not need, so that decoys cannot use up the room.
        texts = sorted(texts, key=len)
    for shown in texts:
        shown = excerpt(shown, max(room // waiting, _LEAST_SHARE))
        room, waiting = room - len(shown), waiting - 1
        if (first := shown.find(b"://")) >= 0:
            links += _URL.findall(shown, first)
        passages.append((BODY, shown))
    if links:
        if may_be_wrapped(b" ".join(links := links[:MAX_LINKS])):
            wrapped = {link: unwrapped(link) for link in filter(may_be_wrapped, dict.fromkeys(links))}
            links = [step for link in links for step in wrapped.get(link, (link,))]
            if any(map(is_gateway, wrapped)):
                passages = [
                    (place, _without_gateways(text) if place == BODY else text) for place, text in passages
                ]
        passages.append((b"url", _link_text(links)))
    if pages or content.part_types or content.file_names or content.oddities:
        passages += _extras(message)
    if content.files:
        passages.append((FILE_HASHES, b" ".join(sorted(map(_file_hash, content.files[:_HASHED_FILES])))))
    return passages or [(BODY, b"")]


def result_passages(results: Iterable[AuthResult]) -> list[Passage]:
    """A check that got no answer counts neither way."""
    return [
        (RESULT_PREFIX + method.encode(), plain_text(f"{result} {domain[:200]}".encode()))
        for method, result, domain, _ in results
        if result not in NO_ANSWER
    ]


def _extras(message: ParsedMessage) -> list[Passage]:
    content, pages = message.content, message.pages
    hidden = [page.hidden[:_HIDDEN_BYTES] for page in pages if page.hidden.strip()]
    hidden += [text[:_HIDDEN_BYTES] for text in message.unshown[:5] if _is_decoy(text, message.texts)]
    extras = (
        (b"file", content.file_names),
        (b"part", content.part_types),
        (b"odd", content.oddities),
        (b"html", _without_tracking([page.tags for page in pages])),
        (b"hidden", hidden + content.margins),
    )
    return [(place, plain_text(_joined(texts))) for place, texts in extras if texts]


def _file_hash(file: File) -> bytes:
    """Of its two ends, without the line ends that servers and mailboxes change."""
    start = file.source[file.start : min(file.start + 2 * _HASHED_BYTES, file.end)].translate(None, b"\r\n")
    end = file.source[max(file.end - 2 * _HASHED_BYTES, file.start) : file.end].translate(None, b"\r\n")
    return b"%08x" % zlib.crc32(start[:_HASHED_BYTES] + end[-_HASHED_BYTES:])


def _is_decoy(unshown: bytes, texts: list[bytes]) -> bool:
    """An honest plain alternative says what the page says, and so adds nothing."""
    words = [word for word in unshown[:600].split() if len(word) > 4 and word.isalpha()][:_SAMPLED_WORDS]
    shown = b" ".join(text[:BODY_BYTES] for text in texts[:5])
    return 2 * sum(map(shown.__contains__, words)) < len(words)


def _joined(texts: list[bytes]) -> bytes:
    """If the texts are too long together, each distinct one keeps its start."""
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


def _without_gateways(text: bytes) -> bytes:
    return plain_text(re.sub(_THROUGH_GATEWAY, lambda link: b"://" + unwrapped(link[1])[-1], text))


def _link_text(links: list[bytes]) -> bytes:
    text = _joined(_without_tracking(links))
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

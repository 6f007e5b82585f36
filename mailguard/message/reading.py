"""Chooses the text of a message that counts as evidence."""

import re
from collections.abc import Collection
from typing import NamedTuple

from mailguard.message.fields import OVERFLOW, Field, decode_field
from mailguard.message.html import MAX_TAGS, Page, read_html
from mailguard.message.memo import Memo
from mailguard.message.mime import Content, take_apart
from mailguard.message.senders import AuthResult, auth_results
from mailguard.message.unicode import plain_text

GTUBE = b"XJS*C4JDBQADN1.NSBN3*2IDNEN*GTUBE-STANDARD-ANTI-UBE-TEST-EMAIL*C.34X"

BODY = b"body"
PART_BYTES = 16 * 1024
BODY_BYTES = 64 * 1024
FIELD_BYTES = 600
EXTRA_BYTES = 1536
MAX_SCORED_FIELDS = 100

Passage = tuple[bytes, bytes]
"""Where some text stood (a header's name, or one of OWN_PLACES), and that text in UTF-8."""

OWN_PLACES = (
    BODY,
    b"url",
    b"file",
    b"html",
    b"hidden",
    b"part",
    b"odd",
    b"auth-dkim",
    b"auth-spf",
    b"auth-dmarc",
)

# Mail in a mailbox has these and mail at the door does not: learning them looks accurate and is useless.
_ADDED_AFTER_ARRIVAL = re.compile(
    rb"(?:date|return-path|delivered-to|envelope-to|delivery-date|status|content-length|lines|bcc|resent-bcc"
    rb"|authentication-results|received-spf|x-original-to|x-envelope-(?:to|from)|x-delivered-to|x-status"
    rb"|x-keywords|x-uidl?|x-label|x-account-key|x-tuid|x-from-line|x-bogosity|x-ham-report)$"
    rb"|x-(?:mailguard|spam|rspam|dspam|crm114|virus|amavis|mozilla|imap|gm-thrid|gmail|evolution|sieve|kmail"
    rb"|forefront|microsoft-antispam|ms-exchange-organization|getmail|fetchmail|.*mailscanner)"
)
_IS_IGNORED = Memo(lambda name: name in OWN_PLACES or bool(_ADDED_AFTER_ARRIVAL.match(name)))
# The last hops, inside one host: re-injection, local delivery, fetching from a mailbox, and ourselves.
_LOCAL_HOP = re.compile(rb"\[(?:127\.[\d.]+|(?:IPv6:)?::1)\]|\(mailguard\)|with (?:LMTP|IMAP|POP3)")
_SPAM_TAG = re.compile(rb"(?:\s*[\[{*]+ ?spam\??[\]}* ]*[\]}*])*", re.IGNORECASE)
_URL = re.compile(rb"://([^\s<>\"']{1,200})")
# Looking for one byte by its number is many times quicker than looking for bytes.
_STAR, _QUESTION_MARK = b"*?"


class Reading(NamedTuple):
    passages: list[Passage]
    has_gtube: bool
    auth_results: list[AuthResult]


def read(raw: bytes, subject_tag: str = "", trusted_servers: Collection[str] = ()) -> Reading:
    return read_content(take_apart(raw), subject_tag, trusted_servers)


def without_tag(subject: bytes, subject_tag: str) -> bytes:
    """A subject as it was before we, or another filter, marked it as spam."""
    subject = subject.lstrip().removeprefix(subject_tag.strip().encode())
    return _SPAM_TAG.sub(b"", subject, 1).lstrip()


def read_content(content: Content, subject_tag: str = "", trusted_servers: Collection[str] = ()) -> Reading:
    passages = _header_passages(content.fields, subject_tag)
    results = auth_results(content.fields, trusted_servers)[:10] if trusted_servers else []
    for method, result, domain in results:
        passages.append((f"auth-{method}".encode(), plain_text(f"{result} {domain[:200]}".encode())))
    links: list[bytes] = []
    pages: list[Page] = []
    has_gtube = False
    room, tags_left = BODY_BYTES, MAX_TAGS
    for number, text in enumerate(content.texts):
        shown = text.utf8
        has_gtube = has_gtube or (_STAR in shown and GTUBE in shown)
        if text.is_html:
            # Later parts keep a little, so that one page of endless tags cannot hide them.
            pages.append(page := read_html(shown, max(tags_left, 1)))
            shown, tags_left = page.visible, tags_left - page.tags_read
            links += page.links[:100]
        # Each part keeps a share, so that a decoy in front cannot use up the room.
        shown = _excerpt(shown, min(PART_BYTES, max(room // (len(content.texts) - number), 200)))
        room -= len(shown)
        passages.append((BODY, shown))
        links += _URL.findall(shown)
    extras = [(b"url", links), (b"file", content.file_names), (b"part", content.part_types)]
    extras.append((b"odd", content.oddities))
    if pages:
        extras.append((b"html", [page.tags for page in pages]))
        extras.append((b"hidden", [page.hidden[:1024] for page in pages if page.hidden.strip()]))
    passages += [(place, plain_text(b" ".join(texts)[:EXTRA_BYTES])) for place, texts in extras if texts]
    return Reading(passages or [(BODY, b"")], has_gtube, results)


def _header_passages(fields: list[Field], subject_tag: str) -> list[Passage]:
    passages = []
    is_past_local_hops = False
    for name, value in fields:
        if _IS_IGNORED[name]:
            continue
        if name == b"received":
            if not is_past_local_hops and (
                not value.lstrip().startswith(b"from") or _LOCAL_HOP.search(value)
            ):
                continue
            is_past_local_hops = True
            value = value.rpartition(b";")[0] or value
        elif name == b"subject":
            value = without_tag(value, subject_tag)
        if _QUESTION_MARK in value or not value.isascii():
            value = plain_text(decode_field(value[:8192]))
        passages.append((name, value[:FIELD_BYTES]))
        if name == b"subject":
            # A subject's words are also ordinary words, with all that bodies have taught about them.
            passages.append((BODY, value[:FIELD_BYTES]))
    if len(passages) > MAX_SCORED_FIELDS:
        passages.sort(key=lambda passage: passage[0] not in (BODY, b"subject", b"from", OVERFLOW))
        del passages[MAX_SCORED_FIELDS:]
    return passages


def _excerpt(utf8: bytes, size: int) -> bytes:
    """The plain text, or its start and end if it is longer than `size` even without its blank space."""
    if len(utf8) <= size:
        return plain_text(utf8)
    start = b""
    at = 0
    while at < len(utf8) and len(start) < size:
        cut = utf8.find(b" ", at + size, at + size + 200)
        cut = cut if cut > 0 else at + size
        start += b" ".join(plain_text(utf8[at:cut]).split()) + b" " * utf8[cut : cut + 1].isspace()
        at = cut
    if at >= len(utf8) and len(start) <= size:
        return start
    end = start if at >= len(utf8) else b" ".join(plain_text(utf8[-size:]).split())
    return start[: size * 3 // 4] + b" " + end[-size // 4 :]

"""The tags that filters and gateways put in a subject."""

import re

from mailguard.message.grammar import either, optional

# A tag has one of these words, and otherwise only those that go with them. "[spam-dev]" is a list's name.
_VERDICT = either(
    rb"spam(?:verdacht)?|junk|phish(?:ing)?|bulk|graymail|suspicious|pourriel",
    rb"ext(?:ern(?:al|e|o|a|t)?|erno)?|ekstern|caution",
    "спам|СПАМ|Спам|внешнее|ВНЕШНЕЕ|Внешнее|外部|迷惑メール|垃圾邮件".encode(),
)
_QUALIFIER = either(
    rb"suspect(?:ed)?|possibl[ey]|probabl[ey]|potential|likely|maybe|definitely|detected|warning",
    rb"high|medium|low|score|e-?mail|mail|message|sender|source|use",
)
_SCORE = rb"\(?\d{1,3}(?:[./]\d{1,3}){0,3}%?\)?"
_GAP = rb"[\s:=_?!-]{0,4}+"
_WORDS = rb"(?:%b%b){0,3}%b(?:%b%b){0,4}" % (
    _QUALIFIER,
    _GAP,
    _VERDICT,
    _GAP,
    either(_VERDICT, _QUALIFIER, _SCORE),
)
_OPENING = either(rb"[\[{(<*][\[{(<*]{0,9}+", "【".encode())
_CLOSING = either(rb"[\]})>*]{1,10}+", "】".encode())
# Replies move a tag behind "Re:", and some gateways put theirs at the end.
_ENCLOSED = _OPENING + rb"\s{0,3}" + _WORDS + _GAP + _CLOSING + optional(rb" ?\(%b\)" % _SCORE) + rb":?\s*"
_ENCLOSED_TAG = re.compile(_ENCLOSED, re.IGNORECASE)
_LEADING_TAG = re.compile(rb"(?:%b:\s+){1,5}" % _WORDS, re.IGNORECASE)
_MOST_TAGS = 20
_SEARCHED_BYTES = 8192
# Most subjects have none of the bytes with which an enclosed tag can start.
_NO_OPENING = bytes(range(256)).translate(None, b"[{(<*" + "【".encode()[:1])
_COLON = ord(":")


def without_tag(subject: bytes, subject_tag: str) -> bytes:
    """A subject as it was before we, or another filter, marked it as spam or as coming from outside."""
    ours = subject_tag.strip().encode()
    subject = subject.lstrip().removeprefix(ours).lstrip()
    may_be_enclosed = subject.translate(None, _NO_OPENING)
    if not may_be_enclosed and _COLON not in subject:
        return subject
    if may_be_enclosed:
        subject = _ENCLOSED_TAG.sub(b"", subject[:_SEARCHED_BYTES], _MOST_TAGS) + subject[_SEARCHED_BYTES:]
    if tag := _LEADING_TAG.match(subject):
        subject = subject[tag.end() :]
    return subject.removeprefix(ours).lstrip()

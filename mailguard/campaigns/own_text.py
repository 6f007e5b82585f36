"""What a message says itself: apart from its subject, what it quotes, and what others added."""

import re
from collections.abc import Sequence

from mailguard.message.features.excerpts import PART_BYTES
from mailguard.message.features.headers import BODY, Passage
from mailguard.message.features.tokens import MAX_WORD_BYTES
from mailguard.message.features.unicode import bare_words, plain_text
from mailguard.message.headers.kinds import is_forward
from mailguard.message.parsed import ParsedMessage

_QUOTED_LINE = re.compile(rb"\n[ \t]*>.*")
# Each pattern starts with a literal, which is found many times faster than one of several.
_REST_IS_QUOTED = (
    re.compile(rb"-- ?(?:original|forwarded) message"),
    re.compile(rb"begin forwarded message:"),
    re.compile(
        rb"\n[ \t*]*+(?:from|von|de|da|van):.*+\s++(?:.*+\s++)??"
        rb"\**+(?:sent|date|gesendet|envoy|enviado|subject)\S{0,4} ?:"
    ),
)
_ATTRIBUTION = (
    re.compile(
        rb":(?:(?<=wrote:)|(?<=writes:)|(?<=crit :)|(?<=escribi..:)|(?<=scritto:))[ \t\r]*+\n\s*+(?!>)"
    ),
    re.compile(rb"schrieb[^\n:]{0,80}:[ \t\r]*+\n\s*+(?!>)"),
)
_REPLY = re.compile(rb"(?i)\s*(?:\[.{0,40}?\]\s*)?(?:re|aw|sv|odp) ?:")
_WHOLE_BYTES, _MOST_PARTS = 48 * 1024, 10
_NOTE_BYTES = 1000
_LIST_FOOTER = re.compile(rb"__{20,80}\s+\S+ mailing list(?:\s+\S+){0,12}?\s+https?://\S+")
_FOOTER_RULE = re.compile(rb"\n(?:-- ?|_{10,}|-{10,})[ \t]*\r?\n")
_FOOTER_WORDS = 50
_SMALL_PRINT = b"""
    intended recipient, intended solely for, intended only for, intended for the use, intended for the sole,
    message in error, mail in error, communication in error, transmission in error, mail by mistake,
    confidentiality notice, disclaimer:, legally privileged, privileged and confidential,
    originated from outside, do not click links, to unsubscribe, you are receiving this, you received this,
    richtige adressat, destinataire de ce message"""
_TELLTALES = [phrase.strip() for phrase in _SMALL_PRINT.split(b",")]
_LEGALESE = b"""confiden privileg recipient addressee disclos prohibit liabilit unauthori viruses dissemina
    vertraulich irrt unbefugt gestattet destinata interdit prohibid""".split()
_LEAST_LEGALESE = 3
_SMALL_PRINT_BYTES = 1200
_PARAGRAPH_END = re.compile(rb"\n[ \t\r]*\n")
_LINK = re.compile(rb"://\S+")
_LETTERS = bytes(code if code > 127 or chr(code).isalpha() else 32 for code in range(256))


def own_text(passages: Sequence[Passage]) -> tuple[bytes, bytes]:
    """What it says, and what stands aside from that: quotations and signatures. Both are in lower case."""
    subjects = [text for place, text in passages if place == b"subject"]
    said: list[bytes] = []
    aside: list[bytes] = []
    answers = is_reply(passages)
    for place, text in passages:
        if place == BODY and text not in subjects:
            text = _LIST_FOOTER.sub(b"\n", b"\n" + _without_bare_words(text).lower())
            end = len(text) if answers else _NOTE_BYTES
            marks = [_signature_rule(text), *(pattern.search(text) for pattern in _REST_IS_QUOTED)]
            marks += [pattern.search(text, 0, end) for pattern in _ATTRIBUTION]
            cut = min((mark.start() for mark in marks if mark), default=len(text))
            said.append(_without_small_print(_QUOTED_LINE.sub(b"\n", text[:cut])))
            aside += *_QUOTED_LINE.findall(text, 0, cut), _without_small_print(text[cut:])
    return b"\n".join(said), b"\n".join(aside)


def long_texts(message: ParsedMessage) -> list[bytes] | None:
    """Its texts, if any is too long to be scored whole. Padding can push a spam out of the sample."""
    return message.texts if max(map(len, message.texts), default=0) > PART_BYTES else None


def uncut(passages: list[Passage], texts: list[bytes]) -> list[Passage]:
    """With the long texts in place of their sample."""
    whole = b"\n\n".join([text[:_WHOLE_BYTES] for text in texts[:_MOST_PARTS]])[:_WHOLE_BYTES]
    return [*(passage for passage in passages if passage[0] != BODY), (BODY, plain_text(whole))]


def is_reply(passages: Sequence[Passage]) -> bool:
    """Or a forward."""
    places = dict(passages)
    return b"in-reply-to" in places or is_forward(places) or bool(_REPLY.match(places.get(b"subject", b"")))


def words_in(text: bytes) -> list[bytes]:
    """Numbers, links and punctuation are what changes from copy to copy."""
    return [word[:MAX_WORD_BYTES] for word in _LINK.sub(b"", text).translate(_LETTERS).split()]


def _without_bare_words(text: bytes) -> bytes:
    """Scoring repeats the first accented words, and so any padding's, at the end of a passage."""
    return text if text.isascii() else text.removesuffix(bare_words(text)[: PART_BYTES // 4])


def _signature_rule(text: bytes) -> re.Match[bytes] | None:
    rules = _FOOTER_RULE.finditer(text, max(len(text) - 12 * _FOOTER_WORDS, len(text) - len(text.lstrip())))
    return next((rule for rule in rules if len(words_in(text[rule.end() :])) <= _FOOTER_WORDS), None)


def _without_small_print(text: bytes) -> bytes:
    """It runs from the sentence with its first telltale to the end of the paragraph."""
    flat = b" ".join(text.split())
    telltales, legalese = ([word for word in words if word in flat] for words in (_TELLTALES, _LEGALESE))
    if not telltales and len(legalese) < _LEAST_LEGALESE:
        return text
    kept = []
    for paragraph in _PARAGRAPH_END.split(text):
        paragraph = b" ".join(paragraph.split())
        places, legal = (
            [at for at in map(paragraph.find, some) if at >= 0] for some in (telltales, legalese)
        )
        if len(legal) >= _LEAST_LEGALESE and max(legal) - min(legal) < _SMALL_PRINT_BYTES:
            places += legal
        if places:
            start = paragraph.rfind(b". ", 0, min(places)) + 1
            paragraph = paragraph[:start] + paragraph[start + _SMALL_PRINT_BYTES :]
        kept.append(paragraph)
    return b"\n".join(kept)

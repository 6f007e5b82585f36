"""What a message says itself: without its subject, what it quotes, and what others added to it."""

import re
from collections.abc import Sequence

from mailguard.message.features.headers import BODY, Passage
from mailguard.message.features.tokens import MAX_WORD_BYTES

_QUOTED_LINE = re.compile(rb"(?m)^[ \t]*>.*")
_REST_IS_QUOTED = re.compile(
    rb"-- ?(?:original|forwarded) message|begin forwarded message:"
    rb"|\n[ \t*]*(?:from|von|de|da|van):.*\s+(?:.*\s+)?"
    rb"[ \t*]*(?:sent|date|gesendet|envoy|enviado|subject)\S{0,4} ?:"
)
_ATTRIBUTION = re.compile(
    rb"(?:wrote|writes|schrieb[^\n:]{0,80}|crit ?|escribi..|scritto):[ \t]*\r?\n\s*+(?!>)"
)
_FOOTER_RULE = re.compile(rb"\n(?:-- ?|_{10,}|-{10,})[ \t]*\r?\n")
_FOOTER_WORDS = 50
_SMALL_PRINT = re.compile(
    rb"intended (?:solely |only )?(?:recipient|for the (?:sole |exclusive )?(?:use|person|addressee|named))"
    rb"|(?:received|receive) this (?:e-?mail|message|communication|transmission) (?:in error|by mistake)"
    rb"|confidentiality notice|disclaimer:|legally privileged|privileged (?:and|or) confidential"
    rb"|(?:originated|came|sent) from outside|do not click (?:on )?links|to unsubscribe"
    rb"|you (?:are receiving|received) this|richtige adressat|destinataires? (?:pr..vu|de ce message)"
)
_SMALL_PRINT_BYTES = 1200
_PARAGRAPH_END = re.compile(rb"\n[ \t\r]*\n")
_LINK = re.compile(rb"://\S+")
_LETTERS = bytes(code if code > 127 or chr(code).isalpha() else 32 for code in range(256))


def own_text(passages: Sequence[Passage]) -> bytes:
    """In lower case."""
    subjects = [text for place, text in passages if place == b"subject"]
    texts = [text.lower() for place, text in passages if place == BODY and text not in subjects]
    return b"\n".join(_without_small_print(_without_footer(_unquoted(text))) for text in texts)


def words_in(text: bytes) -> list[bytes]:
    """Numbers, links and punctuation are what changes from copy to copy."""
    return [word[:MAX_WORD_BYTES] for word in _LINK.sub(b"", text).translate(_LETTERS).split()]


def _unquoted(text: bytes) -> bytes:
    for marker in (_REST_IS_QUOTED, _ATTRIBUTION):
        if found := marker.search(text):
            text = text[: found.start()]
    return _QUOTED_LINE.sub(b"", text)


def _without_footer(text: bytes) -> bytes:
    rules = _FOOTER_RULE.finditer(text, max(len(text) - 12 * _FOOTER_WORDS, 0))
    return next(
        (text[: rule.start()] for rule in rules if len(words_in(text[rule.end() :])) <= _FOOTER_WORDS), text
    )


def _without_small_print(text: bytes) -> bytes:
    """It runs from the sentence with its telltale phrase to the end of the paragraph."""
    if not _SMALL_PRINT.search(b" ".join(text.split())):
        return text
    kept = []
    for paragraph in _PARAGRAPH_END.split(text):
        paragraph = b" ".join(paragraph.split())
        if found := _SMALL_PRINT.search(paragraph):
            start = paragraph.rfind(b". ", 0, found.start()) + 1
            paragraph = paragraph[:start] + paragraph[start + _SMALL_PRINT_BYTES :]
        kept.append(paragraph)
    return b"\n".join(kept)

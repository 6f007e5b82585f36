"""Brings text in any script to the plain form in which a reader takes it."""

import re
import unicodedata

# Scripts written without spaces: Thai, Lao, Tibetan, Myanmar, Khmer, kana and the CJK ideographs.
_UNSPACED = "\u0e00-\u109f\u1780-\u17ff\u3005\u3040-\u30ff\u3400-\u9fff\uf900-\ufaff\U00020000-\U0003134f"
_UNSPACED_RUN = f"[{_UNSPACED}]+"
_LOOK_ALIKES = str.maketrans("аеорсухіјѕһԁԛԝкмтвнαβεζηικμνορτυχ", "aeopcyxijshdqwkmtbhabezhikmvoptux")
_LOOK_ALIKE_RUN = "[\u0370-\u052f]+(?=[A-Za-z])|(?<=[A-Za-z])[\u0370-\u052f]+"
_ASCII = bytes(range(128))
_BLANK_LETTERS = "\u115f\u1160\u3164\uffa0\u2800"
_ASCII_MARKS = {"‘": "'", "’": "'", "“": '"', "”": '"', "‐": "-", "–": "-", "—": "-"}


class _PlainCharacters(dict[int, str]):
    """A table for str.translate that works out each character when it is first met."""

    def __missing__(self, code: int) -> str:
        char = chr(code)
        category = unicodedata.category(char)
        if code < 128:
            plain = char
        elif category in ("Cf", "Me", "Cn", "Co") or _is_decoration(code) or char in _BLANK_LETTERS:
            plain = ""
        elif category[0] in "LMN":
            plain = char.lower()[0]
        elif category[0] == "S" and char != "\ufffd":
            plain = f" {char} "
        else:
            plain = _ASCII_MARKS.get(char, " ")
        if len(self) < 100_000:
            self[code] = plain
        return plain


def _is_decoration(code: int) -> bool:
    """Accents that are left over after composition, as in struck-through text, and variation selectors."""
    return 0x300 <= code <= 0x36F or 0xFE00 <= code <= 0xFE0F or 0xE0100 <= code <= 0xE01EF


_PLAIN = _PlainCharacters()


def plain_text(utf8: bytes) -> bytes:
    """Wide and styled letters made ordinary, invisible ones dropped, unspaced scripts cut into pairs."""
    if utf8.isascii():
        return utf8
    # Normalising is quick only when it finds nothing to do, and mostly it would find no-break spaces.
    text = unicodedata.normalize("NFKC", utf8.decode(errors="replace").replace("\xa0", " "))
    unusual = set(text.encode().translate(None, _ASCII).decode())
    # Most mail has only a few such characters, and replacing each is much quicker than translating all.
    if len(unusual) > 30:
        text = text.translate(_PLAIN)
    else:
        for char in unusual:
            text = text.replace(char, _PLAIN[ord(char)])
    if any(char >= "\u0370" and char.isalpha() for char in unusual):
        # These patterns are slow to compile, so they wait in the module's cache until mail needs them.
        text = re.sub(_LOOK_ALIKE_RUN, lambda run: run[0].translate(_LOOK_ALIKES), text)
        text = re.sub(_UNSPACED_RUN, _character_pairs, text)
    return text.encode()


def _character_pairs(match: re.Match[str]) -> str:
    run = match[0]
    return f" {' '.join(run[at : at + 2] for at in range(max(len(run) - 1, 1)))} "

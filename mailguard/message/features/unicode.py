"""Brings text in any script to the plain form in which a reader takes it.

The patterns here are slow to compile, so they wait in the cache of the re module until mail needs them.
"""

import re
import unicodedata
from itertools import chain, filterfalse, islice

# Ranges for character classes.
_THAI_LAO_TIBETAN_MYANMAR = "\u0e00-\u109f"
_KHMER = "\u1780-\u17ff"
_KANA = "\u3005\u3040-\u30ff"
_IDEOGRAPHS = "\u3400-\u9fff\uf900-\ufaff\U00020000-\U0003134f"
_HEBREW_ARABIC_INDIC = "\u0590-\u0dff"
_HANGUL = "\uac00-\ud7af"
_GREEK_CYRILLIC_ARMENIAN = "\u0370-\u058f"
_CHEROKEE = "\u13f8-\u13fd\uab70-\uabbf"
_CYRILLIC = "\u0400-\u052f"
_LATIN = "A-Za-z"

# Scripts written without spaces.
UNSPACED = f"[{_THAI_LAO_TIBETAN_MYANMAR}{_KHMER}{_KANA}{_IDEOGRAPHS}]"
_UNSPACED_RUN = f"{UNSPACED}+"
# Scripts that join particles to a Latin word.
_JOINING_RUN = f"[{_HEBREW_ARABIC_INDIC}{_HANGUL}]+"
# A word that mixes Latin letters with those of the scripts that can pass for them.
_LOOKALIKE = _GREEK_CYRILLIC_ARMENIAN + _CHEROKEE
_EITHER_LETTER = f"[{_LATIN}{_LOOKALIKE}]"
_UP_TO_CHANGE_OF_SCRIPT = f"(?:[{_LATIN}]++[{_LOOKALIKE}]|[{_LOOKALIKE}]++[{_LATIN}])"
_MIXED_WORD = f"(?<!{_EITHER_LETTER}){_UP_TO_CHANGE_OF_SCRIPT}{_EITHER_LETTER}*"
_TO_LATIN = str.maketrans(
    "аеорсухіјѕһԁԛԝкмтвнӏьпгαβεζηικμνορτυχωϲհոսօցզ" + "ᎪᏴᏟᎠᎬᏀᎻᎫᏦᏞᎷᏢᎡᏚᎢᏙᎳᏃ".lower(),
    "aeopcyxijshdqwkmtbhlbnrabezhikmvoptuxwchnuogq" + "abcdeghjklmprstvwz",
)
_TO_CYRILLIC = str.maketrans("aeopcyxkAEOPCYXKMTBH", "аеорсухкаеорсухкмтвн")
# These two match a character's name in Unicode. Their group is the plain letter.
_ENCLOSED = r"(?:SQUARED|CIRCLED|PARENTHESIZED) LATIN \w+ LETTER"
_DRAWN_LETTER = f"(?:LETTER SMALL CAPITAL|{_ENCLOSED}) ([A-Z])$"
_LETTER_OR_ALPHA = "([A-Z])(?:LPHA)?"
_ACCENTED_LETTER = f"LATIN SMALL LETTER (?:DOTLESS |SCRIPT )?{_LETTER_OR_ALPHA}(?: WITH .*)?"
# Text after a right-to-left override is shown backwards, until that is ended or the line is.
_OVERRIDE, _END_OF_OVERRIDE = "\u202e", "\u202c"
_REVERSED = f"{_OVERRIDE}([^{_END_OF_OVERRIDE}{_OVERRIDE}\n]{{1,200}})"
_NARROW_KANA = "[\uff66-\uff9f]{1,100}"
# Sorting a long run of accents takes quadratic time, so only its start is kept.
_MARK = r"[^\w\0-\x7f]"
_LONG_RUN_OF_MARKS = f"({_MARK}{{30}}){_MARK}+"
_ASCII = bytes(range(128))
# All but the bytes with which accented Latin letters start in UTF-8.
_NO_ACCENT = bytes(range(256)).translate(None, b"\xc3\xc4\xc5\xc6\xc7\xc8\xc9\xe1")
_BLANK_LETTERS = "\u115f\u1160\u3164\uffa0\u2800\u200a"
_ASCII_MARKS = {"‘": "'", "’": "'", "“": '"', "”": '"', "‐": "-", "–": "-", "—": "-"}
_DECORATIONS = (
    range(0x300, 0x370),
    range(0x1AB0, 0x1B00),
    range(0x1DC0, 0x1E00),
    range(0x20D0, 0x2100),
    range(0xFE00, 0xFE30),
    range(0xE0100, 0xE01F0),
)
"""Accents that are left over after composition, as in struck-through text, and variation selectors."""
_MAX_BARE_WORDS = 30


class _PlainCharacters(dict[int, str]):
    """A table for str.translate that works out each character when it is first met."""

    def __missing__(self, code: int) -> str:
        char = chr(code)
        category = unicodedata.category(char)
        if category in ("Cn", "Co"):
            return ""
        usual = unicodedata.normalize("NFKC", char)
        if code < 128:
            plain = char
        elif category in ("Cf", "Me") or char in _BLANK_LETTERS or any(code in some for some in _DECORATIONS):
            plain = ""
        elif code > 0x250 and (drawn := re.search(_DRAWN_LETTER, unicodedata.name(char, ""))):
            plain = drawn[1].lower()
        elif usual != char and len(usual) <= (1 if category == "So" else 4):
            plain = usual.translate(self)
        elif category[0] in "LMN":
            plain = char.lower()[0]
        elif category[0] == "S" and char != "\ufffd":
            plain = f" {char} "
        else:
            plain = _ASCII_MARKS.get(char, " ")
        if len(self) < 100_000:
            self[code] = plain
        return plain


class _BareLetters(dict[int, str]):
    def __missing__(self, code: int) -> str:
        if code >= 0x2000:
            return chr(code)
        letter = re.fullmatch(_ACCENTED_LETTER, unicodedata.name(chr(code), ""))
        self[code] = letter[1].lower() if letter else chr(code)
        return self[code]


_PLAIN, _BARE = _PlainCharacters(), _BareLetters()


def plain_text(utf8: bytes) -> bytes:
    """Wide and styled letters made ordinary, invisible ones dropped, unspaced scripts cut into pairs."""
    if utf8.isascii():
        return utf8
    text = utf8.decode(errors="replace")
    unusual = set(utf8.translate(None, _ASCII).decode(errors="ignore"))
    is_latin = max(unusual, default="") < "\u0300"
    unusual.add("\ufffd")
    if _OVERRIDE in unusual:
        text = re.sub(_REVERSED, lambda run: run[1][::-1], text)
    if not is_latin and any(map(_combines, unusual)):
        text = re.sub(_NARROW_KANA, lambda run: unicodedata.normalize("NFKC", run[0]), text)
        text = unicodedata.normalize("NFC", re.sub(_LONG_RUN_OF_MARKS, r"\1", text)).translate(_PLAIN)
    elif len(unusual) > 30:
        text = text.translate(_PLAIN)
    else:
        # Most mail has only a few such characters, and replacing each is much quicker than translating all.
        for char in unusual:
            text = text.replace(char, _PLAIN[ord(char)])
    if not is_latin and any(char >= "\u0370" and char.isalpha() for char in unusual):
        text = re.sub(_MIXED_WORD, _in_one_script, text)
        text = re.sub(_JOINING_RUN, r" \g<0> ", text)
        text = re.sub(_UNSPACED_RUN, _character_pairs, text)
    return text.encode()


def bare_words(plain: bytes) -> bytes:
    """The text's first accented words without their accents, which may be spelling or may be a disguise."""
    if not plain.translate(None, _NO_ACCENT):
        return b""
    lines = filterfalse(bytes.isascii, plain.split(b"\n"))
    words = filterfalse(bytes.isascii, chain.from_iterable(map(bytes.split, lines)))
    accented = b" ".join(islice(words, _MAX_BARE_WORDS))
    bare = accented.decode(errors="replace").translate(_BARE)
    return " ".join(filter(str.isascii, dict.fromkeys(bare.split()))).encode()


def _combines(char: str) -> bool:
    return char >= "\u0300" and (
        bool(unicodedata.combining(char)) or "\u1161" <= char <= "\u11ff" or char in "\uff9e\uff9f"
    )


def _in_one_script(match: re.Match[str]) -> str:
    word = match[0]
    if (latin := word.translate(_TO_LATIN)).isascii():
        return latin
    if re.fullmatch(f"[{_CYRILLIC}]+", cyrillic := word.translate(_TO_CYRILLIC)):
        return cyrillic
    return re.sub(f"[{_LATIN}]+", r" \g<0> ", word)


def _character_pairs(match: re.Match[str]) -> str:
    run = match[0]
    return f" {' '.join(run[at : at + 2] for at in range(max(len(run) - 1, 1)))} "

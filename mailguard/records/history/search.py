"""The text by which an entry is found, and the forms in which a word is looked for in it."""

import re
import unicodedata
from collections.abc import Iterable

from mailguard.config.people import PeopleSettings
from mailguard.core.addresses import canonical_address, canonical_domain, domain_of, without_detail
from mailguard.core.safetext import printable

# Mail programs and phones put these in place of what was typed.
_AS_TYPED = str.maketrans("‘’‚‛ʼ“”„«»‐‑‒–—−", "'''''" + '"""""' + "------")
_AROUND_A_WORD = "'\"()[],;:.「」『』"
_LABEL = r"^(?:mailto:|(?:from|to|id|message-id|client)=)"
# The names of header fields, what replies and forwards put before a subject, and a server's words for its id.
_PREAMBLE = re.compile(
    r"(?<!\S)(?:(?:from|to|cc|subject|message-id|re|fwd?|aw|wg|tr|rv|sv|vs|enc|antw):"
    r"|(?:250 )?(?:2\.0\.0 )?(?:ok:? )?queued as )",
    re.IGNORECASE,
)
_ACCENTS = re.compile("[\u0300-\u036f]")
_WITHOUT_STROKES = str.maketrans("øłđı", "oldi")
_QUEUE_ID = r"[0-9a-f]{6,}|(?=.*\d)[a-z0-9_-]{6,}"
END_OF_COMMON = "\n"
"""In an entry's text, what follows it names recipients, and so is not for every tenant to search."""
START_OF_SENDER = "\t"
"""From it to END_OF_COMMON stand the sender's name and addresses. Older entries lack it."""
BEFORE_AN_ADDRESS = " <,;:\"'([=" + START_OF_SENDER + END_OF_COMMON


def home_of(recipient: str) -> str:
    """`@domain`, or a name that has none. It depends on no setting, so a tenant's mail is indexed by it."""
    return printable(
        "@" + domain if (domain := domain_of(recipient)) else canonical_address(recipient) or "@"
    )


def searchable(
    texts: Iterable[str], envelope: Iterable[str], authors: Iterable[str], people: PeopleSettings
) -> str:
    """Addresses stand as they were written, and also as the lists and the settings know them."""
    forms = [form for text in texts for form in (text, unaccented(text))]
    for address in envelope:
        forms += address, canonical_address(address), people.person(address)
    forms += [without_detail(canonical_address(address)) for address in authors]
    text = as_typed(" ".join(dict.fromkeys([form.casefold() for form in forms])))
    return printable(text, len(text))


def words_in(query: str, subject_tag: str = "") -> list[str]:
    """Without the quotes, brackets, labels and tags that come along from a mail program or a log."""
    untagged = query.replace(subject_tag.strip(), " ") if subject_tag.strip() else query
    words = re.sub("[<>]", " ", _PREAMBLE.sub(" ", untagged)).split()
    # A word of such marks alone is looked for as it is.
    return [_bare(word) or word for word in words if _bare(word) or len(words) == 1] or query.split()


def spellings(word: str, people: PeopleSettings) -> set[str]:
    """An entry that has any of these has the word. Older entries have their text as it came."""
    forms = {word, plain := as_typed(word.casefold()), plain.replace("'", "’")}
    if "@" not in word and "." not in word:
        # In an address or a domain, an accent makes it somebody else's.
        forms.add(unaccented(plain))
    if "@" in word.strip("@"):
        forms |= {canonical_address(word), people.person(word)}
    elif not word.isascii():
        forms.add(canonical_domain(word.removeprefix("@")))
    return {printable(form).casefold() for form in forms if form}


def starts_an_address(word: str) -> bool:
    """Such a word is not looked for in the middle of one, or `bob@` would find `jimbob@`."""
    return "@" in word[1:]


def word_pattern(word: str, people: PeopleSettings) -> re.Pattern[str]:
    """For a text that is searched without SQL."""
    start = f"(?<![^{re.escape(BEFORE_AN_ADDRESS)}])" if starts_an_address(word) else ""
    return re.compile(f"{start}(?:{'|'.join(map(re.escape, spellings(word, people)))})")


def unaccented(text: str) -> str:
    if text.isascii():
        return text
    bare = _ACCENTS.sub("", unicodedata.normalize("NFD", text.casefold()))
    return unicodedata.normalize("NFC", bare).translate(_WITHOUT_STROKES)


def may_be_queue_id(word: str) -> bool:
    """Only such a word is looked for in the next hop's reply, whose other words are the same for all mail."""
    return bool(re.fullmatch(_QUEUE_ID, word.lower()))


def _bare(word: str) -> str:
    marks = _AROUND_A_WORD + "".join(char for char in word if char.translate(_AS_TYPED) in "'\"")
    return re.sub(_LABEL, "", word.strip(marks)).strip(marks)


def as_typed(text: str) -> str:
    return text if text.isascii() else unicodedata.normalize("NFKC", text).casefold().translate(_AS_TYPED)

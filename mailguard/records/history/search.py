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
_QUEUE_ID = r"[0-9a-f]{6,}|(?=.*\d)[a-z0-9_-]{6,}"
END_OF_COMMON = "\n"
"""In an entry's text, what follows it names recipients, and so is not for every tenant to search."""


def home_of(recipient: str) -> str:
    """`@domain`, or a name that has none. It depends on no setting, so a tenant's mail is indexed by it."""
    return printable(
        "@" + domain if (domain := domain_of(recipient)) else canonical_address(recipient) or "@"
    )


def searchable(
    texts: Iterable[str], envelope: Iterable[str], authors: Iterable[str], people: PeopleSettings
) -> str:
    """Addresses stand as they were written, and also as the lists and the settings know them."""
    forms = list(texts)
    for address in envelope:
        forms += address, canonical_address(address), people.person(address)
    forms += [without_detail(canonical_address(address)) for address in authors]
    text = as_typed(" ".join(dict.fromkeys([form.casefold() for form in forms])))
    return printable(text, len(text))


def words_in(query: str) -> list[str]:
    """Without the quotes, brackets and labels that come along from a mail program or a log."""
    words = re.sub("[<>]", " ", query).split()
    # A word of such marks alone is looked for as it is.
    return [_bare(word) or word for word in words if _bare(word) or len(words) == 1] or query.split()


def spellings(word: str, people: PeopleSettings) -> set[str]:
    """An entry that has any of these has the word. Older entries have their text as it came."""
    forms = {word, plain := as_typed(word.casefold()), plain.replace("'", "’")}
    if "@" in word.strip("@"):
        forms |= {canonical_address(word), people.person(word)}
    elif "." in word and not word.isascii():
        forms.add(canonical_domain(word.removeprefix("@")))
    return {printable(form).casefold() for form in forms if form}


def may_be_queue_id(word: str) -> bool:
    """Only such a word is looked for in the next hop's reply, whose other words are the same for all mail."""
    return bool(re.fullmatch(_QUEUE_ID, word.lower()))


def _bare(word: str) -> str:
    marks = _AROUND_A_WORD + "".join(char for char in word if char.translate(_AS_TYPED) in "'\"")
    return re.sub(_LABEL, "", word.strip(marks)).strip(marks)


def as_typed(text: str) -> str:
    return text if text.isascii() else unicodedata.normalize("NFKC", text).casefold().translate(_AS_TYPED)

"""The text by which an entry is found, and the forms in which a word is looked for in it."""

from collections.abc import Iterable

from mailguard.addresses import canonical_address, canonical_domain, without_detail
from mailguard.config.people import PeopleSettings
from mailguard.plumbing.safetext import printable


def searchable(
    texts: Iterable[str], envelope: Iterable[str], authors: Iterable[str], people: PeopleSettings
) -> str:
    """Addresses stand as they were written, and also as the lists and the settings know them."""
    forms = list(texts)
    for address in envelope:
        forms += address, canonical_address(address), people.person(address)
    forms += [without_detail(canonical_address(address)) for address in authors]
    text = " ".join(dict.fromkeys([form.casefold() for form in forms]))
    return printable(text, len(text))


def spellings(word: str, people: PeopleSettings) -> set[str]:
    """An entry that has any of these has the word."""
    forms = {word}
    if "@" in word.strip("<>@"):
        forms |= {canonical_address(word), people.person(word)}
    elif "." in word and not word.isascii():
        forms.add(canonical_domain(word.removeprefix("@")))
    return {printable(form).casefold() for form in forms if form}

"""The text of a message that the model reads."""

import re

from mailguard.message.features.passages import BODY, Passage

OPENING_CHARACTERS = 1000
SUBJECT_CHARACTERS = 60

# A rule of dashes means nothing, and would use up a token for each.
_REPEATED_MARK = re.compile(r"([^\w\s]|_)\1+")


def opening_of(passages: list[Passage]) -> str:
    """The subject and the start of what the reader sees."""
    shown = b" ".join(text for place, text in passages if place == BODY).decode(errors="ignore")
    return " ".join(_REPEATED_MARK.sub(r"\1", shown).split())[:OPENING_CHARACTERS]


def subject_of(passages: list[Passage]) -> str:
    subject = next((text for place, text in passages if place == b"subject"), b"")
    return " ".join(subject.decode(errors="ignore").replace("\0", " ").split())[:SUBJECT_CHARACTERS]

"""What rules can ask of a message. Only what some rule does ask is worked out."""

import unicodedata
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field

import numpy as np

from mailguard.addresses import canonical_address, original_senders
from mailguard.attachments.attachment import Attachment
from mailguard.checks.author import authenticated_author
from mailguard.checks.check import Mail
from mailguard.features.unicode import plain_text
from mailguard.message.authresults import METHODS, NO_ANSWER
from mailguard.message.fields import decode_field
from mailguard.message.parsed import ParsedMessage

AUTHOR = "authenticated sender"
HEADER, CHECK = "header ", "check "
"""These start the subject of a condition on one header or check."""

_BLANKS = bytes.maketrans(b"\t\n\v\f\r", b"     ")
_FEW_WORDS_BYTES, _PLAIN_BYTES = 1000, 64 * 1024
_SEARCHED_BYTES = 256 * 1024
"""Linear time can still be microseconds a byte, for patterns with wide gaps on text made to suit them."""


@dataclass(slots=True)
class Facts:
    texts: dict[str, list[bytes]] = field(default_factory=dict)
    """By topic: `subject`, `link`, `header list-id` and so on."""
    incomplete: set[str] = field(default_factory=set)
    """Topics of which there may be more. A condition that finds nothing there is neither true nor false."""
    client: str = ""
    size: int | None = None
    claimed_authors: list[bytes] = field(default_factory=list)
    """From, if it is not authenticated."""

    def add_checks(self, outcomes: Iterable[tuple[str, str]]) -> None:
        for check, outcome in outcomes:
            self.texts.setdefault(CHECK + check, []).append(outcome.encode())
            if outcome in NO_ANSWER:
                self.incomplete.add(CHECK + check)
        # These always have an outcome where they run. Other checks are silent when they find nothing.
        self.incomplete.update([CHECK + name for name in METHODS if CHECK + name not in self.texts])

    def add_senders(self, authors: list[str], sender: str | None, authenticated: str) -> None:
        senders = [
            *map(canonical_address, authors),
            *(original_senders(sender) if sender is not None else ()),
        ]
        self.texts["sender"] = encoded(senders)
        self.texts[AUTHOR] = encoded([authenticated] if authenticated else [])
        self.claimed_authors = [] if authenticated else self.texts["sender"][: len(authors)]


class FactFinder:
    def __init__(self, topics: Collection[str]) -> None:
        self._readers = [(topic, read) for topic, read in _READERS.items() if topic in topics]
        self._headers = {one.removeprefix(HEADER).encode(): one for one in topics if one.startswith(HEADER)}
        self._reads_senders = "sender" in topics or AUTHOR in topics
        self._reads_checks = any(topic.startswith(CHECK) for topic in topics)

    def facts_of(self, mail: Mail) -> Facts:
        envelope, message = mail.envelope, mail.message
        texts = {topic: read(mail) for topic, read in self._readers}
        facts = Facts(texts, set(), envelope.client, len(mail.raw))
        if (shown := texts.get("text")) and len(shown[0]) > _SEARCHED_BYTES:
            shown[0] = shown[0][:_SEARCHED_BYTES]
            facts.incomplete.add("text")
        if not self._headers.keys().isdisjoint(message.named):
            for name, value in message.fields:
                if topic := self._headers.get(name):
                    texts.setdefault(topic, []).extend(readings(decode_field(value, message.content.charset)))
        if self._reads_senders:
            facts.add_senders(message.authors, envelope.sender, authenticated_author(mail))
        if self._reads_checks:
            facts.add_checks([(result.check, result.outcome) for result in mail.all_results()])
        return facts


def encoded(texts: Iterable[str]) -> list[bytes]:
    return [text.encode(errors="replace") for text in texts]


def readings(utf8: bytes) -> list[bytes]:
    """On one line: as it stands, and with disguised letters made ordinary and invisible ones dropped."""
    if utf8.isascii():
        return [_one_line(utf8)]
    return [_one_line(utf8), _one_line(plain_text(utf8[:_PLAIN_BYTES]))]


def _one_line(text: bytes) -> bytes:
    if len(text) < _FEW_WORDS_BYTES:
        return b" ".join(text.split())
    # An object for each word of a long text would take too much time and memory.
    codes = np.frombuffer(text.translate(_BLANKS), np.uint8)
    is_kept = codes != ord(" ")
    is_kept[1:] |= is_kept[:-1]
    kept: bytes = codes[is_kept].tobytes()
    return kept.rstrip()


def hosts_in(message: ParsedMessage) -> list[bytes]:
    return encoded(message.linked_hosts)


def _subjects(mail: Mail) -> list[bytes]:
    """Mail programs differ on which of several they show."""
    values = [value for name, value in mail.message.fields if name == b"subject"] or [b""]
    return [one for value in values for one in readings(decode_field(value, mail.message.content.charset))]


def _names(file: Attachment) -> list[str]:
    """Its own, and those that it would have if it were named for what it is."""
    name = unicodedata.normalize("NFC", file.name)
    if name.lower().rpartition(".")[2] in file.extensions and "." in name:
        return [name]
    return [name, *(f"{name}.{extension}" for extension in file.extensions)]


_READERS: dict[str, Callable[[Mail], list[bytes]]] = {
    "login": lambda mail: encoded(filter(None, [mail.envelope.login])),
    "subject": _subjects,
    "text": lambda mail: readings(b" ".join(mail.message.texts)),
    "link": lambda mail: hosts_in(mail.message),
    "attachment": lambda mail: encoded(name for file in mail.attachments for name in _names(file)),
    "attachment_type": lambda mail: encoded({kind for file in mail.attachments for kind in file.types}),
    "attachment_problem": lambda mail: encoded({file.problem for file in mail.attachments}),
}

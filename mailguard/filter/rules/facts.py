"""What rules can ask of a message. Only what some rule does ask is worked out."""

import unicodedata
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from mailguard.config.tenants import TENANT_PREFIX, Tenancy
from mailguard.core.addresses import canonical_address, original_senders
from mailguard.filter.checks.author import authenticated_author
from mailguard.filter.checks.check import PARSING, RULES, Mail, failure_of
from mailguard.filter.recipients import results_for
from mailguard.message.attachments.attachment import Attachment
from mailguard.message.features.unicode import plain_text
from mailguard.message.headers.authresults import METHODS, NO_ANSWER
from mailguard.message.headers.field_text import field_texts

AUTHOR = "authenticated sender"
HEADER, CHECK = "header ", "check "
"""These start the subject of a condition on one header or check."""

_OF_THE_BODY = ("text", "link", "attachment", "attachment_type")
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
    size: int = 0
    claimed_authors: list[bytes] = field(default_factory=list)
    """From, if it is not authenticated."""
    personal: dict[str, "Facts"] = field(default_factory=dict)
    """The checks' facts for each person, or tenant, that has results of their own."""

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
    def __init__(self, topics: Collection[str], tenancy: Tenancy | None = None) -> None:
        self._finders: list[tuple[Collection[str], Callable[[Mail, Facts], None]]] = [
            ([topic], partial(_add_texts, topic)) for topic in _READERS if topic in topics
        ]
        """Each with the topics that are unknown if it fails."""
        self._finders += [
            ([topic], partial(_add_header, topic)) for topic in topics if topic.startswith(HEADER)
        ]
        if "sender" in topics or AUTHOR in topics:
            self._finders.append((["sender", AUTHOR], _add_senders))
        if checks := [topic for topic in topics if topic.startswith(CHECK)]:
            self._finders.append((checks, partial(_add_checks, tenancy)))

    def facts_of(self, mail: Mail) -> Facts:
        facts = Facts({}, set(), mail.envelope.client, len(mail.raw))
        for topics, add in self._finders:
            try:
                add(mail, facts)
            except Exception as error:
                facts.incomplete.update(topics)
                mail.results[RULES] = failure_of(RULES, mail, error)
        if PARSING in mail.results:
            facts.incomplete.update(_OF_THE_BODY)
        return facts


def _add_texts(topic: str, mail: Mail, facts: Facts) -> None:
    texts = facts.texts[topic] = _READERS[topic](mail)
    if topic == "text" and len(texts[0]) > _SEARCHED_BYTES:
        texts[0] = texts[0][:_SEARCHED_BYTES]
        facts.incomplete.add(topic)


def _add_header(topic: str, mail: Mail, facts: Facts) -> None:
    wanted, message = topic.removeprefix(HEADER).encode(), mail.message
    if wanted in message.named:
        values = encoded(field_texts(message.content, wanted))
        facts.texts[topic] = [text for value in values for text in readings(value)]


def _add_senders(mail: Mail, facts: Facts) -> None:
    facts.add_senders(mail.message.authors, mail.envelope.sender, authenticated_author(mail))


def _add_checks(tenancy: Tenancy | None, mail: Mail, facts: Facts) -> None:
    results = mail.all_results()
    facts.personal = {result.person: Facts() for result in results if result.person}
    facts.personal |= {TENANT_PREFIX + tenant: Facts() for tenant in mail.parts}
    for person, theirs in (("", facts), *facts.personal.items()):
        tenant = tenancy.of_owner(person) if tenancy else ""
        found = results_for("" if person.startswith(TENANT_PREFIX) else person, results, tenant)
        theirs.add_checks([(result.check, result.outcome) for result in found])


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


def _subjects(mail: Mail) -> list[bytes]:
    """Mail programs differ on which of several they show."""
    subjects = encoded(field_texts(mail.message.content, b"subject") or [""])
    return [reading for subject in subjects for reading in readings(subject)]


def _names(file: Attachment) -> list[str]:
    """The file's own name, and those that it would have if it were named for what it is."""
    name = unicodedata.normalize("NFC", file.name)
    if name.lower().rpartition(".")[2] in file.extensions and "." in name:
        return [name]
    return [name, *(f"{name}.{extension}" for extension in file.extensions)]


_READERS: dict[str, Callable[[Mail], list[bytes]]] = {
    "login": lambda mail: encoded(filter(None, [mail.envelope.login])),
    "subject": _subjects,
    "text": lambda mail: readings(b" ".join(mail.message.texts)),
    "link": lambda mail: encoded(mail.message.linked_hosts),
    "attachment": lambda mail: encoded(name for file in mail.attachments for name in _names(file)),
    "attachment_type": lambda mail: encoded({kind for file in mail.attachments for kind in file.types}),
    "attachment_problem": lambda mail: encoded({file.problem for file in mail.attachments}),
}

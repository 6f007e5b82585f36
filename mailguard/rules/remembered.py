"""The facts that the history still has of a message. It keeps what was scored, which is not all."""

import re
from collections import defaultdict
from collections.abc import Iterable

from mailguard.features.headers import BODY, MAX_SCORED_FIELDS, RESULT_PREFIX, Passage, header_passages
from mailguard.history.entry import Entry
from mailguard.message.authresults import AuthResult, vouched_author
from mailguard.message.parsed import ParsedMessage
from mailguard.message.senders import from_addresses
from mailguard.rules.facts import AUTHOR, CHECK, HEADER, Facts, encoded, hosts_in, readings

# Anything shorter than these is kept as it stood.
_WHOLE_HEADLINE, _WHOLE_FIELD, _WHOLE_TEXT = 300, 150, 2000
_FILE_TOPICS = ("attachment", "attachment_type", "attachment_problem")
_WITHOUT_TEXT = ("recipient", "client", "login", "subject")

Places = defaultdict[bytes, list[bytes]]


def remembered_facts(entry: Entry, passages: list[Passage], topics: Iterable[str]) -> Facts:
    """What is found in these was there. Where something may have been left out, the topic is incomplete."""
    places: Places = defaultdict(list)
    for place, text in passages:
        places[place].append(text)
    facts = Facts(client=entry.client)
    facts.add_checks((one.check, one.outcome) for one in entry.checks)
    authors = from_addresses([(b"from", entry.author.encode())])
    # An empty sender is the null one only where the front end is told the envelope.
    sender = entry.sender or (None if entry.via in ("spamd", "pipe") else "")
    facts.add_senders(authors, sender, vouched_author(authors, _authentication(places)))
    if len(entry.author) >= _WHOLE_HEADLINE:
        facts.incomplete |= {"sender", AUTHOR}
    facts.texts["login"] = encoded(filter(None, [entry.login]))
    if passages or entry.subject:
        facts.texts["subject"] = readings(entry.subject.encode())
    if len(entry.subject) >= _WHOLE_HEADLINE or "subject" not in facts.texts:
        facts.incomplete.add("subject")
    facts.texts["attachment_problem"] = facts.texts.get(CHECK + "attachments", [])
    if not passages:
        facts.incomplete.update(topic for topic in topics if topic not in _WITHOUT_TEXT)
        return facts
    _add_body(facts, places)
    for topic in topics:
        if topic.startswith(HEADER):
            _add_header(facts, topic, places, len(passages))
    return facts


def _authentication(places: Places) -> list[AuthResult]:
    return [
        AuthResult(place.removeprefix(RESULT_PREFIX).decode(), *text.decode().partition(" ")[::2])
        for place, texts in places.items()
        if place.startswith(RESULT_PREFIX)
        for text in texts
    ]


def _add_body(facts: Facts, places: Places) -> None:
    # Each subject is also kept as a passage of the body, ahead of the others.
    text = b" ".join(places[BODY][len(places[b"subject"]) :])
    links = b"".join(b" http://" + link for links in places[b"url"] for link in links.split())
    facts.texts["text"] = readings(text)
    facts.texts["link"] = hosts_in(ParsedMessage(b"\n" + text + links))
    facts.texts["attachment"] = b" ".join(places[b"file"]).split()
    if len(text) >= _WHOLE_TEXT:
        facts.incomplete |= {"text", "link"}
    if places[b"html"]:
        # A page's words do not tell its links from its pictures.
        facts.texts["link"] = []
        facts.incomplete.add("link")
    kinds = [word for types in places[b"part"] + places[b"content-type"] for word in types.lower().split()]
    media = [kind for kind in kinds if b"/" in kind and not kind.startswith(b"boundary")]
    is_uuencoded = re.search(rb"(?m)^begin [0-7]{3}", text)
    if (
        places[b"file"]
        or is_uuencoded
        or not all(kind.startswith((b"text/", b"multipart/")) for kind in media)
    ):
        facts.incomplete.update(_FILE_TOPICS)


def _add_header(facts: Facts, topic: str, places: Places, passages: int) -> None:
    name = topic.removeprefix(HEADER).encode()
    is_kept = bool(header_passages([(name, b"from x")], "", b""))
    values = places[name] if is_kept else []
    facts.texts[topic] = [reading for value in values for reading in readings(value)]
    is_edited = name in (b"received", b"subject") or name.endswith((b"signature", b"seal", b"autocrypt"))
    # An extension is dropped if its value looks like another filter's verdict.
    may_be_dropped = not is_kept or passages >= MAX_SCORED_FIELDS or (name.startswith(b"x-") and not values)
    if is_edited or may_be_dropped or any(len(value) >= _WHOLE_FIELD for value in values):
        facts.incomplete.add(topic)

"""Whether a message is what a web site sends to an address that was typed into one of its forms.

Whatever could be an order, a payment or a warning about an account is not, however it is worded.
"""

import re
from pathlib import Path
from typing import Literal

from mailguard.core.addresses import domain_of
from mailguard.core.free_mail import is_free_mail
from mailguard.message.parsed import ParsedMessage
from mailguard.message.phrasebook import topic_finder

FormMail = Literal["", "sign-up", "acknowledgement"]
"""A sign-up is a request to confirm or a welcome. An acknowledgement answers a contact form."""

_BOOK = Path(__file__).with_suffix(".txt")
_CUES = ("confirm", "joining", "welcome", "acknowledgement")
_TOPICS = (*_CUES, "account", "thanks", "money", "takeover", "other-business", "asking")
_GLANCED_BYTES, _OPENING_BYTES, _READ_BYTES = 200, 600, 4000
_OF_CONVERSATIONS = (b"references", b"list-post", b"user-agent", b"thread-index")
_OF_ROBOTS = (b"list-unsubscribe", b"auto-submitted", b"precedence", b"feedback-id")
_ROBOT = r"(?i)reply|news|notif|mailer|wordpress|account|confirm|subscri|^(?:info|hello|team|[ck]onta[ck]t)"


def form_mail(message: ParsedMessage) -> FormMail:
    """Most mail costs one glance at its subject and first words."""
    if b"in-reply-to" in message.named:
        return ""
    subject = message.subject
    text = message.texts[0][:_READ_BYTES].lstrip() if message.texts else b""
    if not topic_finder(_BOOK, _CUES).Match(b"%b\n%b" % (subject, text[:_GLANCED_BYTES])):
        return ""
    if not _may_be_from_a_site(message):
        return ""
    in_subject, in_opening = _topics_in(subject), _topics_in(b" ".join(text.split())[:_OPENING_BYTES])
    in_either = in_subject | in_opening
    if "other-business" in in_subject or in_either & {"money", "takeover", "asking"}:
        return ""
    if by_subject := _kind(in_subject, in_subject):
        return by_subject
    kind = _kind(in_subject, in_either)
    return kind if kind and _looks_automatic(message) else ""


def _kind(in_subject: set[str], topics: set[str]) -> FormMail:
    if "welcome" in in_subject or ("confirm" in in_subject and "account" in topics):
        return "sign-up"
    if "joining" in topics and topics & {"confirm", "welcome", "thanks"}:
        return "sign-up"
    return "acknowledgement" if "acknowledgement" in topics else ""


def _topics_in(text: bytes) -> set[str]:
    return {_TOPICS[place] for place in topic_finder(_BOOK, _TOPICS).Match(text) or ()}


def _may_be_from_a_site(message: ParsedMessage) -> bool:
    named = message.named
    is_answer = b"auto-replied" in named.get(b"auto-submitted", b"").lower()
    has_documents = any(not file.type.startswith(b"image/") for file in message.content.files)
    if is_answer or has_documents or any(name in named for name in _OF_CONVERSATIONS):
        return False
    domain = domain_of(message.authors[0]) if message.authors else ""
    return bool(domain) and not is_free_mail(domain)


def _looks_automatic(message: ParsedMessage) -> bool:
    has_robots_field = any(name in message.named for name in _OF_ROBOTS)
    is_from_robot = re.search(_ROBOT, message.authors[0].rpartition("@")[0])
    return bool(has_robots_field or is_from_robot or message.first_links(1))

"""Fraud that needs no link or file: it asks the reader to call, to buy gift cards, or to pay elsewhere.

Honest mail asks all of these. A request is a strong sign only with a sender who hides from the answer.
"""

import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

from mailguard.core.addresses import domain_of, registered_domain, without_detail
from mailguard.core.free_mail import is_free_mail
from mailguard.core.signs import sign
from mailguard.core.verdict import CheckResult
from mailguard.message.headers.kinds import is_forward, is_mailing
from mailguard.message.headers.senders import addressees, from_mailboxes, reply_address
from mailguard.message.parsed import ParsedMessage
from mailguard.message.phrasebook import phrases, topic_finder

_BOOK = Path(__file__).with_suffix(".txt")
_OPENING_BYTES, _READ_BYTES, _READ_TEXTS = 1000, 8000, 4
_NEAR_BYTES, _MOST_MENTIONS = 120, 10
_TRAITS_OF_A_FALSE_BILL = 3
_TOPICS = ("amount", "bank-details", "account", "gift-cards")
_AMOUNT = _TOPICS.index("amount")
# Few messages need these, so they wait in the cache of the re module.
_SENTENCE_END = r"[.!?]\s|\u3002"
_PHONE = r"(?<![\w#/.-])(?:\+|\()?\d(?:[ \xa0().\u2010-\u2015-]{0,3}[\dO]){8,13}(?![\w/]|[.,]\d)"
_PLAINLY_A_PHONE = r"\+\d(?:[ ().-]{0,2}\d){9,13}|(?<![\w-])\(?\d{3}\)?[ .-]\d{3}[ .-]\d{4}(?![\w-])"
_ROBOT = (
    r"(?:^|[._+-])(?:(?:no|not)[._-]?reply|donotreply|notif|messaging|formul|submissions|enquir|wordpress|mailer"
    r"|(?:(?:web|contact)?forms?|web(?:site|master)?|www|tickets?|help(?:desk)?|support|[ck]onta[ck]t|jira)\b)"
)
_RELAYED = (
    r"(?i)(?:contact|web|enquiry|feedback) form|formula(?:r|ire)|formulier|submission|(?:from|via) .*website"
)
_FORM_FIELD = r"(?:mail|from)[\w ]{0,10}:[^@]{0,60}"
_TICKET_ADDRESS = r"(?:reply|ticket|case|support)[^@]*\d"
_BILLING = r"invoic|billing|quickbooks|rechnung|factur"
_DEPARTMENT = (
    r"(?i)billing|invoice|order|payment|receipt|renewal|subscription|support|accounts|desk|dep(?:t|art)"
)
_ANSWER_TO = (
    r"(?:repl|respond|write|antwort|répond|rispond|personal|privat)[^.@]{0,60}?"
    r"\s([\w.+-]{1,64}@[\w.-]+\w)"
)


def check(message: ParsedMessage) -> list[CheckResult]:
    if not message.authors:
        return []
    author = message.authors[0].lower()
    is_free = is_free_mail(author.rpartition("@")[2])
    # Of other mail only the opening is read, since all mail pays for that.
    may_hide = is_free or (b"reply-to" in message.named and b"list-post" not in message.named)
    most = _READ_BYTES if may_hide else _OPENING_BYTES
    text = b". ".join([message.subject, *[text[:most] for text in message.texts[:_READ_TEXTS]]])
    if not (topics := topic_finder(_BOOK, _TOPICS).Match(text)):
        return []
    found = list(_requests(message, author, text)) if topics != [_AMOUNT] else []
    if is_free and _AMOUNT in topics and (number := _number_on_false_bill(message, text)):
        found.append(sign("callback-bill", author, number))
    return found


def _requests(message: ParsedMessage, author: str, text: bytes) -> Iterator[CheckResult]:
    accounts = [sentence for sentence in _sentences_with("account", text) if _says("money", sentence)]
    accounts += _sentences_with("bank-details", text)
    if any(map(_tells_of_change, accounts)):
        diverted = _diverted_to(message, author, text)
        yield sign("diverted-payment", diverted) if diverted else sign("new-bank-details")
    if is_mailing(message.named) and not is_free_mail(domain_of(author)):
        # Shops sell gift cards.
        return
    if not (mentions := list(_sentences_with("gift-cards", text))):
        return
    wants_codes, presses = _says("codes", text), _says("pressure", text)
    is_errand = any(_says("errand", sentence) for sentence in mentions)
    if is_errand or (wants_codes and (presses or _says("errand", text))):
        diverted = _diverted_to(message, author, text)
        if wants_codes and presses and _says("errand", text) and is_free_mail(domain_of(author)):
            diverted = diverted or author
        yield sign("diverted-gift-cards", diverted) if diverted else sign("gift-cards")


def _tells_of_change(sentence: bytes) -> bool:
    return _says("change", phrases(_BOOK, "new-paper").sub(b"", sentence)) and not _says(
        "no-change", sentence
    )


def _number_on_false_bill(message: ParsedMessage, text: bytes) -> str:
    """The number, if a firm seems to have charged the reader, who is to call if they object."""
    if b"references" in message.named or not _says("bill", text):
        return ""
    if _says("personal", text) or is_forward(message.named):
        return ""
    name, author = from_mailboxes(message.fields, message.content.charset)[0]
    mailbox = author.rpartition("@")[0]
    is_numbered = re.search(r"\d\d", mailbox) is not None
    is_department = re.search(_DEPARTMENT, f"{name} {mailbox}") is not None
    traits = sum(_says(trait, text) for trait in ("charged", "undo", "desk", "goods", "nameless"))
    traits += 2 * _says("disown", text) + is_numbered + is_department + (is_numbered and is_department)
    if traits - (_says("greeting", text) and not _says("nameless", text)) < _TRAITS_OF_A_FALSE_BILL:
        return ""
    for call in _matches("call", text):
        near = text[call.start() : call.end() + 2 * _NEAR_BYTES], text[: call.start()][-_NEAR_BYTES // 3 :]
        if number := re.search(_PHONE, b" | ".join(near).decode(errors="replace")):
            return number[0]
    return "".join(re.findall(_PLAINLY_A_PHONE, text.decode(errors="replace"))[:1])


def _diverted_to(message: ParsedMessage, author: str, text: bytes) -> str:
    """The address that replies are to go to, if that is not the author's and nothing honest explains it."""
    address, readable = reply_address(message.named), text.decode(errors="replace").lower()
    if address in ("", author) and (asked := re.search(_ANSWER_TO, readable)):
        address = asked[1] if is_free_mail(domain_of(asked[1])) else ""
    readers = [reader.lower() for reader in addressees(message.fields)]
    if not address or address in readers or _is_one_firm(address, author):
        return ""
    if any(_is_one_party(address, other) for other in (author, *readers[:1])):
        return ""
    is_list = address.encode(errors="replace") in message.named.get(b"list-post", b"").lower()
    # A form's own site sends it, and lists what was filled in.
    is_form = _is_one_party(author, "".join(readers[:1])) and re.search(
        _FORM_FIELD + re.escape(address), readable
    )
    return "" if is_list or is_form or _is_sent_for_another(message, author, address) else address


def _is_one_party(address: str, other: str) -> bool:
    if is_free_mail(domain := domain_of(address)):
        return without_detail(address) == without_detail(other)
    return registered_domain(domain) == registered_domain(domain_of(other))


def _is_one_firm(address: str, author: str) -> bool:
    """As shop.de and shop.com are. Forgers take the endings that pass for a slip of .com."""
    (name, _, ending), (authors, _, _) = (
        registered_domain(domain_of(party)).partition(".") for party in (address, author)
    )
    is_usual = re.fullmatch(r"com|(?:com?\.)?(?!c[cmo]|om)[a-z]{2}", ending)
    return name == authors and bool(is_usual) and not is_free_mail(domain_of(address))


def _is_sent_for_another(message: ParsedMessage, author: str, replies_to: str) -> bool:
    """Contact forms, ticket systems and billing services put the real writer in Reply-To."""
    if is_free_mail(domain_of(author)):
        return False
    named, name, mailbox = message.named, from_mailboxes(message.fields)[0][0], author.rpartition("@")[0]
    subject = message.subject.decode(errors="replace")
    if re.search(_ROBOT, mailbox) or " via " in name or re.search(_RELAYED, f"{name}\n{subject}"):
        return True
    if named.get(b"auto-submitted", b"no").strip().lower() != b"no":
        return True
    if is_mailing(named):
        return True
    if is_free_mail(domain_of(replies_to)):
        return False
    if re.match(_TICKET_ADDRESS, replies_to):
        return True
    firm = "".join(re.findall(r"\w+", name.lower())[:1])
    return bool(re.search(_BILLING, author)) and firm in domain_of(replies_to) and firm not in author


def _sentences_with(name: str, text: bytes) -> Iterator[bytes]:
    for found in _matches(name, text):
        before = text[max(found.start() - _NEAR_BYTES, 0) : found.start()].decode(errors="replace")
        rest = text[found.start() : found.end() + _NEAR_BYTES].decode(errors="replace")
        yield (re.split(_SENTENCE_END, before)[-1] + re.split(_SENTENCE_END, rest)[0]).encode()


def _matches(name: str, text: bytes) -> Iterator[Any]:
    return islice(phrases(_BOOK, name).finditer(text), _MOST_MENTIONS)


def _says(name: str, text: bytes) -> bool:
    return phrases(_BOOK, name).search(text) is not None

"""Model-written mail for campaigns: a spam that varies, and good mail to pad it with or to mistake for it."""

import random
import time

import numpy as np

from mailguard.message.evidence import evidence_of
from mailguard.message.parsed import ParsedMessage
from mailguard.store.campaigns.regulars import Regulars, sender_key

OFFER = [
    "Our partners have selected you for a private investment offer with guaranteed monthly profit.",
    "Thousands of customers already earn money from home without any risk or experience.",
    "Your personal bonus of {number} dollars is waiting and must be claimed before Friday.",
    "Simply confirm your bank account today and our manager will transfer the funds immediately.",
    "This exclusive opportunity is limited to the first {number} lucky members in your country.",
]
BLAND = [
    "I came across your profile last week and thought that we might have something to talk about.",
    "We are putting together a small group for the spring and there are {number} places left in it.",
    "Have a look at the outline when you get a moment and tell me whether the dates would work.",
]
NEWS = (
    "The garden committee met on Tuesday and agreed to replant the beds along the north wall. Volunteers "
    "should bring gloves, and the shed will be open from nine. The library has moved its reading group to "
    "the upstairs room while the roof is mended. Minutes of the last meeting are on the notice board, and "
    "the choir is still looking for two tenors before the winter concert."
)
RESET = (
    "We received a request to reset the password for your account. Use the link below within {number} "
    "minutes to choose a new password. If you did not ask for this, you can ignore this email and your "
    "password will stay the same.\n\nhttps://{host}/reset?code={number}"
)
GEORGIAN_RESET = (
    "გამარჯობა! ჩვენ მივიღეთ მოთხოვნა თქვენი ანგარიშის პაროლის შეცვლაზე. ახალი პაროლის ასარჩევად გახსენით "
    "ქვემოთ მოცემული ბმული {number} წუთის განმავლობაში. თუ ეს თქვენ არ მოგითხოვიათ, არაფერი გააკეთოთ და "
    "ძველი პაროლი დარჩება ძალაში.\n\nhttps://{host}/reset?code={number}"
)
THREAT = (
    "Your mailbox has exceeded its storage limit and {number} incoming messages are on hold. To avoid "
    "suspension of your account, confirm your password within 24 hours using the link below.\n\n"
    "https://{host}/verify?code={number}"
)
_NAMES = ["Ann Lee", "Bob", "Carla Diaz", "Dmitri", "Eve Adams", "Farid Khan"]
_PROSE = (
    "patch driver kernel meeting notes agenda thursday review branch commit buffer draft minutes kitchen "
    "the of and that it was we so but then should function think probably seems test build version file"
)


def letter(body, author="someone@elsewhere.example", subject="Hello", headers=""):
    number = random.Random(body + author).getrandbits(48)
    return (
        (
            f"From: {author}\nTo: reader@example.test\nSubject: {subject}\n"
            "Date: Tue, 1 Dec 2026 10:00:00 +0000\n"
            f"Message-ID: <{number:x}@mail.example>\n{headers}\n{body}\n"
        )
        .replace("\n", "\r\n")
        .encode()
    )


def prose(seed, words=350):
    chance = random.Random(f"prose {seed}")
    return "\n".join(" ".join(chance.choices(_PROSE.split(), k=10)) + "." for _ in range(words // 10))


def pitch(number, sentences=OFFER):
    chance = random.Random(number)
    shuffled = "\n".join(chance.sample(sentences, len(sentences))).format(number=chance.randrange(10, 9999))
    return f"Dear {chance.choice(_NAMES)},\n\n{shuffled}\n\nhttps://offers.example/go?to={number}"


def copy(number, sentences=OFFER, before="", after="", author=""):
    subject = f"{random.Random(number).choice(_PROSE.split())} {number}"
    body = f"{before}\n\n{pitch(number, sentences)}\n\n{after}"
    return letter(body, author or f"sender{number}@host{number}.example", subject)


def give_long_history(state_dir, raw):
    """As if its author had sent clean mail for weeks, from no known client."""
    key, regulars = sender_key(evidence_of(ParsedMessage(raw)).passages, None), Regulars()
    regulars.add(np.array([(key, int(time.time()) - days * 86400, False) for days in (20, 10, 2)]))
    regulars.save(state_dir)

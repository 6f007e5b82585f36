"""Mail that comes in near-identical copies."""

import random


def campaign_copy(topic, number, sender=None):
    """Copies of one topic share their text, and no two topics have a phrase in common."""
    chance = random.Random(topic)
    words = [
        "".join(chance.choices("bcdfglmnprst", k=3)) + chance.choice(["ane", "ilo", "ute"]) for _ in range(90)
    ]
    text = "\r\n".join(" ".join(words[at : at + 9]) + "." for at in range(0, len(words), 9))
    return (
        f"From: {sender or f'offers@sender{number}.example'}\r\nSubject: Offer <b>{topic}</b>\r\n"
        f"Message-ID: <{topic}.{number}@sender.example>\r\n\r\n{text}\r\n"
    ).encode()

"""Made-up mail: two vocabularies that a filter tells apart after a few lessons."""

import random

from tests.support.command import mailguard

GTUBE = "XJS*C4JDBQADN1.NSBN3*2IDNEN*GTUBE-STANDARD-ANTI-UBE-TEST-EMAIL*C.34X"
VOCABULARY = {
    "spam": "winner prize casino pills cheap offer unsubscribe bitcoin urgent claim lottery discount bonus "
    "guaranteed credit loan click",
    "ham": "meeting agenda minutes review patch release lunch thursday draft budget schedule branch report "
    "colleague notes deadline kitchen",
}
COMMON = "the a of to and for you we this with on it is"


def message(body="Hello.", subject="Hello", headers="", newline="\r\n"):
    text = f"From: sender@example.org\nTo: reader@example.test\nSubject: {subject}\n{headers}\n{body}\n"
    return text.replace("\n", newline).encode()


def sample(label, number, newline="\r\n"):
    """The same message for the same label and number."""
    chance = random.Random(f"{label}{number}")
    words = VOCABULARY[label].split()
    body = "\n".join(" ".join(chance.choices(words + COMMON.split(), k=10)) for _ in range(5))
    headers = f"Date: Tue, 1 Dec 2026 10:00:00 +0000\nMessage-ID: <{chance.getrandbits(60):x}@example.org>\n"
    return message(body, " ".join(chance.sample(words, 3)), headers, newline)


def write_samples(folder, label, numbers):
    folder.mkdir(parents=True, exist_ok=True)
    for number in numbers:
        (folder / f"{number:05}.eml").write_bytes(sample(label, number))
    return folder


def train_on_samples(state_dir, scratch, *options, count=40):
    """Teach samples 0 to count - 1 of each class; higher numbers stay unseen."""
    spam, ham = (write_samples(scratch / label, label, range(count)) for label in ("spam", "ham"))
    mailguard("train", "--state-dir", state_dir, "--spam", spam, "--ham", ham, *options)
    return state_dir

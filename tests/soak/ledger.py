"""What was sent, what was acknowledged and what arrived."""

import random
import re
import threading
from collections import Counter

from mailguard.message.mime.tnef import TNEF_SIGNATURE
from tests.support.clamav import MARKER
from tests.support.files import part, zipped
from tests.support.mail import VOCABULARY, sample

HAM, SPAM, BARRED, INFECTED, STRANGER = "ham", "spam", "barred", "infected", "stranger"
"""Barred mail is good mail that a rule holds, to be released. A stranger's has names that no cache knows."""
DAMAGED_HAM, DAMAGED_DENIED = DAMAGED = "damaged ham", "damaged and denied"
"""Good words beside a part that cannot be read. The sender of the second is on the deny list."""
DENIED_SENDER = "denied@example.org"

_VERDICTS = {
    HAM: b"ham",
    STRANGER: b"ham",
    SPAM: b"spam",
    BARRED: b"spam",
    DAMAGED_HAM: b"ham",
    DAMAGED_DENIED: b"spam",
}
_AWKWARD_LINES = (b".", b"..", b".agenda", b"From the kitchen", b"caf\xc3\xa9 \xff", b"")
_BAD_PARTS = [
    re.sub(r"\r?\n", "\r\n", part(*file)).encode()
    for file in (
        (TNEF_SIGNATURE + b"\0\0\1\3\x90\6\0\xff\0\0\0cut short", "winmail.dat"),
        (zipped({"a": "b"})[:40], "notes.zip"),
        (b"%PDF-1.7\n", "notes.pdf"),
    )
]
_TEXTS, _LARGE_EVERY = 499, 1009
_OUR_HEADERS = re.compile(
    rb"X-Mailguard: (\w+);[^\r]*\r\n"
    rb"(?:(?:X-Mailguard-\w+: |X-Spam-\w+: |Authentication-Results: |Received: |\t)[^\r]*\r\n)+"
)
_NUMBER = re.compile(rb"X-Soak: (\d+)\r\n")


class Ledger:
    def __init__(self, seed):
        self.seed, self._chance = seed, random.Random(seed)
        self.kinds = []
        """Of each message, by number. Its bytes follow from the two."""
        self.shares = {SPAM: 1 / 40, STRANGER: 1 / 100, BARRED: 1 / 4000, INFECTED: 0} | dict.fromkeys(
            DAMAGED, 0
        )
        self.acknowledged, self.abandoned = set(), set()
        self.released, self.arrived_released = set(), set()
        self.arrived, self.events = Counter(), Counter()
        self.problems = []
        self._lock = threading.Lock()
        self._texts = {label: [self._text(label, one) for one in range(_TEXTS)] for label in (HAM, SPAM)}

    def _text(self, label, number):
        ending = b"\r\n".join([*self._chance.sample(_AWKWARD_LINES, 2), b""])
        return sample(label, f"{self.seed} {number}") + ending

    def note(self, *events):
        with self._lock:
            for event in events:
                self.events[event] += 1

    def compose(self, kind=None):
        """A new message and its number."""
        with self._lock:
            draw = self._chance.random()
            kind = kind or next(
                (one for one, share in self.shares.items() if (draw := draw - share) < 0), HAM
            )
            number = len(self.kinds)
            self.kinds.append(kind)
        return number, self._message(number)

    def _message(self, number):
        kind = self.kinds[number]
        label = SPAM if kind == SPAM else HAM
        text = self._texts[label][number % _TEXTS]
        if kind == BARRED:
            text = text.replace(b"Subject: ", b"Subject: Barred ", 1)
        elif kind == STRANGER:
            text = text.replace(b"@example.org", b"@stranger%d.example" % number, 1)
        elif kind == INFECTED:
            text += MARKER + b"\r\n"
        elif kind in DAMAGED:
            head, _, body = text.partition(b"\r\n\r\n")
            if kind == DAMAGED_DENIED:
                head = head.replace(b"sender@example.org", DENIED_SENDER.encode(), 1)
            parts = b"--b\r\n%b\r\n--b\r\n\r\n%b" % (_BAD_PARTS[number % len(_BAD_PARTS)], body)
            text = head + b"\r\nContent-Type: multipart/mixed; boundary=b\r\n\r\n" + parts
        if number % _LARGE_EVERY == 0:
            text += b"notes " * 300 + f"\r\n{VOCABULARY[label]}\r\n".encode() * (number % 1500)
        # Words that never come again would show up a cache without a limit.
        return b"X-Soak: %d\r\n%bx%x\r\n" % (number, text, number * 2654435761 % 2**40)

    def acknowledge(self, number, *events):
        self.acknowledged.add(number)
        self.note(*events)

    def delivered(self, data, kept=True):
        """`kept` is False for a whole message that the next hop then failed to take."""
        if not (ours := _OUR_HEADERS.match(data)):
            self.problems.append(f"a message came without our headers: {data[:100]!r}")
            return
        if b"; rule=notice" in ours[0] and b"X-Soak" not in data:
            self.note("notices")
            return
        if (number := self._identify(data[ours.end() :])) is None:
            return
        kind, verdict = self.kinds[number], ours[1]
        if kind == INFECTED:
            self.problems.append(f"message {number} is infected, and was delivered")
        elif b"; rule=released" in ours[0]:
            if kept:
                self.note("second releases" if number in self.arrived_released else "released")
                self.arrived_released.add(number)
            return
        elif verdict == b"unsure" and b"rule=scoring-error" in ours[0] and kind not in DAMAGED:
            self.note("unscored")
        elif verdict != _VERDICTS[kind]:
            self.problems.append(f"message {number} is {kind}, and got the verdict {ours[0][:120]!r}")
        if kept:
            self._arrive(number)

    def quarantined(self, raw):
        """Its number, unless it is damaged."""
        if (number := self._identify(raw)) is not None:
            if self.kinds[number] in (HAM, STRANGER, DAMAGED_HAM):
                self.problems.append(f"message {number} is ham, and got the verdict that it be held")
            self._arrive(number)
        return number

    def _identify(self, raw):
        number = int(found[1]) if (found := _NUMBER.match(raw)) else None
        if number is not None and number < len(self.kinds) and raw == self._message(number):
            return number
        self.problems.append(f"message {number} arrived cut short or changed: {raw[:100]!r}")
        return None

    def _arrive(self, number):
        with self._lock:
            self.arrived[number] += 1
            if (kind := self.kinds[number]) in DAMAGED:
                self.events[f"judged: {kind}"] += 1

    def balance(self):
        """Once the traffic has stopped, and the quarantine and the Maildir have been read."""
        if lost := self.acknowledged - self.arrived.keys():
            self.problems.append(f"{len(lost)} acknowledged messages were lost, such as {min(lost)}")
        if astray := self.released - self.arrived_released:
            self.problems.append(f"{len(astray)} released messages were lost, such as {min(astray)}")
        if unfinished := self.abandoned & self.arrived.keys():
            self.problems.append(f"message {min(unfinished)} arrived, though its client never finished it")
        return {
            "acknowledged": len(self.acknowledged),
            "lost": len(lost) + len(astray),
            "changed": sum("cut short or changed" in problem for problem in self.problems),
            "bounced": sum("refused for good" in problem for problem in self.problems),
            "infected and delivered": sum("is infected, and" in problem for problem in self.problems),
            "second copies": self.arrived.total() - len(self.arrived),
        }

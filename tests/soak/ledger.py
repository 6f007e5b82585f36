"""What was sent, what was acknowledged and what arrived."""

import hashlib
import random
import re
import threading
from collections import Counter

from tests.support.mail import VOCABULARY, sample
from tests.support.smtp import verdict_of, without_our_headers

_AWKWARD_LINES = (b".", b"..", b".agenda", b"From the kitchen", b"caf\xc3\xa9 \xff", b"", b"notes " * 300)


class Ledger:
    def __init__(self, seed):
        self.seed = seed
        self.sent = {}
        """The label and the digest of each message, by number."""
        self.acknowledged, self.abandoned = set(), set()
        self.arrived, self.events = Counter(), Counter()
        self.problems = []
        self._lock = threading.Lock()

    def note(self, event):
        with self._lock:
            self.events[event] += 1

    def compose(self):
        """A new message and its number. One in five is spam, and one in 200 is large."""
        with self._lock:
            number = len(self.sent)
            self.sent[number] = None
        chance = random.Random(f"{self.seed} {number}")
        label = "spam" if chance.random() < 0.2 else "ham"
        filler = f"{VOCABULARY[label]}\r\n".encode() * (chance.randrange(3000) if number % 200 == 0 else 1)
        # Words that never come again would show up a cache without a limit.
        novel = f"x{chance.getrandbits(40):x}".encode()
        ending = b"\r\n".join([novel, *chance.sample(_AWKWARD_LINES, 2), b""])
        raw = b"X-Soak: %d\r\n" % number + sample(label, f"{self.seed} {number}") + filler + ending
        self.sent[number] = label, hashlib.sha256(raw).digest()
        return number, raw

    def delivered(self, data, kept=True):
        """`kept` is False for a whole message that the next hop then failed to take."""
        try:
            raw, verdict = without_our_headers(data), verdict_of(data)
        except AssertionError:
            self.problems.append(f"a message came without our headers: {data[:100]!r}")
            return
        if b"rule=scoring-error" in data[:200]:
            self.note("unscored")
            verdict = "" if verdict == "unsure" else verdict
        self._arrive(raw, verdict, kept)

    def quarantined(self, raw):
        self._arrive(raw, "spam", True)

    def _arrive(self, raw, verdict, kept):
        found = re.match(rb"X-Soak: (\d+)\r\n", raw)
        number = int(found[1]) if found else None
        label, digest = self.sent.get(number) or ("", b"")
        if hashlib.sha256(raw).digest() != digest:
            self.problems.append(f"message {number} arrived cut short or changed")
        elif verdict not in (label, ""):
            self.problems.append(f"message {number} is {label}, and got the verdict {verdict}")
        if kept:
            with self._lock:
                self.arrived[number] += 1

    def balance(self):
        """Once the traffic has stopped, and the folders have been read."""
        if lost := self.acknowledged - set(self.arrived):
            self.problems.append(f"{len(lost)} acknowledged messages were lost, such as {min(lost)}")
        if unfinished := self.abandoned & set(self.arrived):
            self.problems.append(f"message {min(unfinished)} arrived, though its client never finished it")

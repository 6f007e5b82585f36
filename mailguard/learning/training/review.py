"""Works out afresh what the site has by agreement, from the users' lessons as they stand."""

import hashlib
import time
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

import numpy as np

from mailguard.config import Config
from mailguard.learning.training.agreement import Vote, agreed_layer, agreed_votes
from mailguard.scoring.layer import Layer
from mailguard.scoring.learner import Example
from mailguard.store.lessons import AGREED, LABELS, SHARE_PREFIX, SITE, USER_PREFIX
from mailguard.store.shares import Candidate, LastReview, Share, Shares
from mailguard.store.store import Store

MAX_VOTES = 4000
"""It bounds the work of a review, however many users there are."""
_MAX_RULINGS = 4000
# Mail to the whole staff would otherwise count as hundreds of messages.
_MAX_COPIES = 3
# A review is due at once while it is cheap, or when this share of the users' lessons is new. Else it waits.
_FEW_LESSONS, _NEW_SHARE, _WAIT_SECONDS = 250, 0.1, 300


class Review:
    def __init__(self, config: Config, store: Store) -> None:
        self._config, self._store, self._shares = config, store, Shares(store.database)

    def is_due(self) -> bool:
        """A quick look, which leaves it to `run` to find whether anything has changed."""
        last, (spam, ham) = self._shares.last_review(), self.users_lessons()
        if not (self._config.store.agreement and spam + ham):
            return bool(last.mark or self._store.words.layer(AGREED).stamp)
        return (
            spam + ham <= _FEW_LESSONS
            or abs(spam - last.spam) + abs(ham - last.ham) >= _NEW_SHARE * (spam + ham)
            or abs(time.time() - last.at) >= _WAIT_SECONDS
            or self._shares.any_withdrawn()
        )

    def users_lessons(self) -> tuple[int, int]:
        rows = [row for name, row in self._store.words.layers().items() if name.startswith(USER_PREFIX)]
        return sum(row.spam for row in rows), sum(row.ham for row in rows)

    def run(self, site: Layer, afresh: bool = False) -> bool:
        """Inside `store.changing()`. Returns whether the agreed layer changed.

        `afresh` is for when lessons have lost words, which nothing else here would notice.
        """
        heard = self._choose(self._shares.candidates()) if self._config.store.agreement else []
        rulings = self._shares.rulings(SITE, _MAX_RULINGS)
        basis = self._store.words.layer(SITE).stamp, rulings, heard
        mark = hashlib.sha256(ascii(basis).encode()).hexdigest() if heard else ""
        is_same = mark == self._shares.last_review().mark and not afresh
        if is_same and (heard or not self._store.words.layer(AGREED).stamp):
            return False
        examples = self._examples([candidate.id for _, candidate in heard])
        votes = [
            Vote(person, candidate.layer, candidate.digest, bool(candidate.presumed), example)
            for (person, candidate), example in zip(heard, examples, strict=True)
            if len(example.keys)
        ]
        agreed = agreed_votes(site, votes)
        self._shares.save_review(LastReview(int(time.time()), *self.users_lessons(), mark))
        shares = {(own.layer, own.digest): own.share for _, own in heard}
        self._save_shares({shares[vote.layer, vote.digest] for vote in agreed}, afresh)
        if not agreed:
            return self._save_layer(Layer())
        # By digest, so that the order in which they were taught makes no difference.
        judged = set(rulings)
        ids = [
            number for label in LABELS for number in self._store.lessons.ids(SITE, label) if number in judged
        ]
        return self._save_layer(agreed_layer(site, agreed, self._examples(ids)))

    def _choose(self, candidates: Iterable[Candidate]) -> list[tuple[str, Candidate]]:
        """The lessons to hear, with their people. Each in turn gives one: judged first, newest first."""
        people: dict[str, str] = {}
        turns: Counter[tuple[str, str]] = Counter()
        queue, seen = [], set()
        in_order = sorted(candidates, key=lambda own: (own.presumed, -own.taught_at, own.digest, own.layer))
        for lesson in in_order:
            if lesson.layer not in people:
                people[lesson.layer] = self._config.people.person(lesson.layer.removeprefix(USER_PREFIX))
            if (person := people[lesson.layer], lesson.digest) not in seen:
                seen.add((person, lesson.digest))
                turns[person, lesson.label] += 1
                queue.append((turns[person, lesson.label], person, lesson))
        copies: Counter[tuple[bytes, str]] = Counter()
        chosen = []
        for _, person, lesson in sorted(queue, key=lambda entry: entry[0]):
            copies[lesson.digest, lesson.label] += 1
            if copies[lesson.digest, lesson.label] <= _MAX_COPIES:
                chosen.append((person, lesson))
        return chosen[:MAX_VOTES]

    def _examples(self, ids: Sequence[int]) -> list[Example]:
        return [lesson.example for lessons in self._store.lessons.load(ids) for lesson in lessons]

    def _save_shares(self, new: set[Share], afresh: bool) -> None:
        """Only the layers of people whose share has changed are touched, so only those are published."""
        old = self._shares.all()
        if old != new:
            self._shares.replace(new)
        sizes: defaultdict[str, Counter[str]] = defaultdict(Counter)
        for share in new:
            sizes[share.layer][share.label] += 1
        for layer in {share.layer for share in (old | new if afresh else old ^ new)}:
            self._store.words.drop(SHARE_PREFIX + layer)
            self._store.words.add(
                SHARE_PREFIX + layer, sizes[layer]["spam"], sizes[layer]["ham"], Layer().words()
            )

    def _save_layer(self, agreed: Layer) -> bool:
        words, block = self._store.words, agreed.words()
        is_same_size = words.layer(AGREED)[:2] == (agreed.spam, agreed.ham)
        keys, counts = words.everything(AGREED)
        if is_same_size and np.array_equal(keys, block[0]) and np.array_equal(counts, block[1]):
            return False
        words.drop(AGREED)
        words.add(AGREED, agreed.spam, agreed.ham, block)
        return True

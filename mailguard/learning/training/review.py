"""Works out afresh what the site has by agreement, from the users' lessons as they stand.

Towards the site, a tenant and all its users are one voice. Within a tenant, each user is one.
"""

import hashlib
import math
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import cache

import numpy as np

from mailguard.config import Config
from mailguard.config.tenants import owner_of
from mailguard.learning.training.agreement import Vote, agreed_layer, agreed_votes
from mailguard.scoring.layer import Layer
from mailguard.scoring.learner import Example
from mailguard.store.lessons import (
    AGREED,
    LABELS,
    SHARE_PREFIX,
    SITE,
    TENANTS_LAYERS,
    USER_PREFIX,
    agreed_in,
    layer_of,
)
from mailguard.store.personal import PersonalLayers
from mailguard.store.presumed import TEACHERS
from mailguard.store.shares import Candidate, LastReview, Share, Shares
from mailguard.store.store import Store

MAX_VOTES = 4000
"""It bounds the work of a review, however many users there are."""
_MAX_RULINGS = 4000
# Mail to the whole staff would otherwise count as hundreds of messages.
_MAX_COPIES = 3
# A review is due at once while it is cheap, or when this share of the users' lessons is new. Else it waits.
_FEW_LESSONS, _NEW_SHARE, _WAIT_SECONDS = 250, 0.1, 300
# A tenant's agreement is worked out again when the site beneath it has grown by this factor.
_DRIFT = 1.25


class Review:
    def __init__(self, config: Config, store: Store) -> None:
        self._config, self._store, self._shares = config, store, Shares(store.database)

    def is_due(self) -> bool:
        """A quick look, which leaves it to `run` to find whether anything has changed."""
        last, (spam, ham) = self._shares.last_review(), self.users_lessons()
        if not (self._config.store.agreement and spam + ham):
            return bool(last.mark or last.tenants or self._store.words.layer(AGREED).stamp)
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
        heard = _choose(self._candidates(), cache(self._voice))
        rulings = self._shares.rulings(SITE, _MAX_RULINGS)
        basis = self._store.words.layer(SITE).stamp, rulings, heard
        mark = _mark(basis) if heard else ""
        last = self._shares.last_review()
        is_same = mark == last.mark and not afresh
        if is_same and (heard or not self._store.words.layer(AGREED).stamp):
            return False
        agreed = agreed_votes(site, self._votes(heard))
        self._shares.save_review(LastReview(int(time.time()), *self.users_lessons(), mark, last.tenants))
        shares = {(own.layer, own.digest): own.share for _, own in heard}
        self._save_shares({shares[vote.layer, vote.digest] for vote in agreed}, afresh)
        return self._save_layer(AGREED, self._layer_of(site, agreed, SITE, rulings))

    def run_in_tenants(self, personal: PersonalLayers, afresh: bool = False) -> list[str]:
        """Inside `store.changing()`, once `run` is committed. Returns the tenants whose layer changed."""
        last, shared, layers = self._shares.last_review(), self._shares.all(), self._store.words.layers()
        tenant_of, person_of = cache(self.tenant_of), cache(self._person)
        by_tenant = defaultdict(list)
        for lesson in self._candidates():
            if not lesson.layer.startswith(TENANTS_LAYERS) and lesson.share not in shared:
                by_tenant[tenant_of(lesson.layer)].append(lesson)
        site, marks, changed = personal.site(), {}, []
        site_size = int(math.log(site.spam + site.ham + 1, _DRIFT))
        for tenant in self._config.tenants:
            heard, own = _choose(by_tenant[tenant], person_of), layer_of(owner_of(tenant))
            if len({person for person, _ in heard}) < 2:
                continue
            rulings = self._shares.rulings(own, _MAX_RULINGS) if own in layers else []
            marks[tenant] = _mark((site_size, rulings, heard))
            if afresh or marks[tenant] != last.tenants.get(tenant):
                beneath = site + (personal.layer(own) or Layer())
                agreed = self._layer_of(beneath, agreed_votes(beneath, self._votes(heard)), own, rulings)
                changed += [tenant] * self._save_layer(agreed_in(tenant), agreed)
        for name in layers:
            if name.startswith(AGREED) and (tenant := name.partition(":")[2]) and tenant not in marks:
                self._store.words.drop(name)
                changed.append(tenant)
        if marks != last.tenants:
            self._shares.save_review(LastReview(last.at, last.spam, last.ham, last.mark, marks))
        return changed

    def has_tenants(self) -> bool:
        """Or had some at the last review."""
        return bool(self._config.tenants or self._shares.last_review().tenants)

    def tenant_of(self, layer: str) -> str:
        return self._config.tenancy.of_owner(layer.removeprefix(USER_PREFIX))

    def _person(self, layer: str) -> str:
        return self._config.people.person(layer.removeprefix(USER_PREFIX))

    def _voice(self, layer: str) -> str:
        return owner_of(self.tenant_of(layer)) or self._person(layer)

    def _candidates(self) -> list[Candidate]:
        """What the daemon presumed for a tenant is nobody's word."""
        return [
            lesson
            for lesson in (self._shares.candidates() if self._config.store.agreement else ())
            if not (lesson.presumed and lesson.teacher in TEACHERS)
        ]

    def _votes(self, heard: Sequence[tuple[str, Candidate]]) -> list[Vote]:
        examples = self._examples([candidate.id for _, candidate in heard])
        return [
            Vote(voice, candidate.layer, candidate.digest, bool(candidate.presumed), example)
            for (voice, candidate), example in zip(heard, examples, strict=True)
            if len(example.keys)
        ]

    def _layer_of(self, beneath: Layer, agreed: Sequence[Vote], ruler: str, rulings: Sequence[int]) -> Layer:
        """`rulings` are judged lessons of the layer `ruler`, which keep their verdicts."""
        if not agreed:
            return Layer()
        # By digest, so that the order in which they were taught makes no difference.
        judged = set(rulings)
        ids = [
            number for label in LABELS for number in self._store.lessons.ids(ruler, label) if number in judged
        ]
        return agreed_layer(beneath, agreed, self._examples(ids))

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

    def _save_layer(self, name: str, agreed: Layer) -> bool:
        words, block = self._store.words, agreed.words()
        is_same_size = words.layer(name)[:2] == (agreed.spam, agreed.ham)
        keys, counts = words.everything(name)
        if is_same_size and np.array_equal(keys, block[0]) and np.array_equal(counts, block[1]):
            return False
        words.drop(name)
        words.add(name, agreed.spam, agreed.ham, block)
        return True


def _mark(basis: object) -> str:
    return hashlib.sha256(ascii(basis).encode()).hexdigest()


def _choose(candidates: Iterable[Candidate], voice_of: Callable[[str], str]) -> list[tuple[str, Candidate]]:
    """The lessons to hear, with their voices. Each in turn gives one: judged first, newest first."""
    turns: Counter[tuple[str, str]] = Counter()
    queue, seen = [], set()
    for lesson in sorted(candidates, key=lambda own: (own.presumed, -own.taught_at, own.digest, own.layer)):
        if (voice := voice_of(lesson.layer), lesson.digest) not in seen:
            seen.add((voice, lesson.digest))
            turns[voice, lesson.label] += 1
            queue.append((turns[voice, lesson.label], voice, lesson))
    copies: Counter[tuple[bytes, str]] = Counter()
    chosen = []
    for _, voice, lesson in sorted(queue, key=lambda entry: entry[0]):
        copies[lesson.digest, lesson.label] += 1
        if copies[lesson.digest, lesson.label] <= _MAX_COPIES:
            chosen.append((voice, lesson))
    return chosen[:MAX_VOTES]

"""Questions about what has been learned."""

import contextlib
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from mailguard.config import Config
from mailguard.core.codes import until_trained
from mailguard.core.errors import MailguardError
from mailguard.message.features.passages import BODY, OWN_PLACES
from mailguard.message.features.tokens import Keys, Scan, place_keys
from mailguard.message.features.unicode import plain_text
from mailguard.scoring.corrected import evidence
from mailguard.scoring.layer import Layer
from mailguard.scoring.scores import probability
from mailguard.scoring.table import HAM, SPAM
from mailguard.store.db.database import NoStoreError
from mailguard.store.follower import catch_up
from mailguard.store.lessons import CATEGORY_PREFIX, SITE, USER_PREFIX
from mailguard.store.origins import LessonOrigin, next_steps, origins, taking_over_steps
from mailguard.store.personal import PersonalLayers
from mailguard.store.publish import publish
from mailguard.store.snapshot import Snapshot
from mailguard.store.spellings import is_common
from mailguard.store.store import open_store, store_location

_PLACED = re.compile(r"([A-Za-z][\w-]*):(?!//)(.*)", re.ASCII | re.DOTALL)


@dataclass
class Summary:
    store: str
    spam_needed: int
    ham_needed: int
    spam: int = 0
    ham: int = 0
    words: int = 0
    categories: dict[str, int] = field(default_factory=dict)
    users: int = 0
    stale: int = 0
    users_spam: int = 0
    users_ham: int = 0
    agreed_spam: int = 0
    agreed_ham: int = 0
    """Of the users' lessons, those that reached the site. They are included in `spam` and `ham`."""
    agreement: bool = True
    origins: list[LessonOrigin] = field(default_factory=list)
    untrained: str = ""
    """A sentence on what becomes of mail, if more lessons are needed."""
    next_steps: list[str] = field(default_factory=list)


class Word(NamedTuple):
    word: str
    probability: float
    """Graham's spam probability, smoothed."""
    spam: int
    ham: int


def summarise(config: Config) -> Summary:
    if config.state_dir.is_file():
        raise MailguardError(f"{config.state_dir}: expected the state directory, not a file")
    least = config.filter.min_lessons
    summary = Summary(store_location(config), least, least, agreement=config.store.agreement)
    with contextlib.suppress(NoStoreError), open_store(config) as store:
        publish(store, config.state_dir)
        snapshot = Snapshot(config.state_dir)
        snapshot.refresh()
        site, own = _site_in(snapshot, config), snapshot.layer(SITE)
        summary.agreed_spam, summary.agreed_ham = site.spam - own.spam, site.ham - own.ham
        summary.origins = origins(store)
        summary.next_steps = taking_over_steps(config, site.spam, own.presumed_spam)
        summary.spam, summary.ham, summary.words = site.spam, site.ham, site.size
        summary.stale = store.lessons.stale().total()
        summary.spam_needed, summary.ham_needed = max(least - site.spam, 0), max(least - site.ham, 0)
        for name, layer in sorted(snapshot.manifest.layers.items()):
            if name.startswith(USER_PREFIX):
                summary.users += 1
                summary.users_spam += layer.spam
                summary.users_ham += layer.ham
            if name.startswith(CATEGORY_PREFIX):
                summary.categories[name.removeprefix(CATEGORY_PREFIX)] = layer.ham
    if summary.spam_needed or summary.ham_needed:
        meanwhile = until_trained(summary.spam_needed, summary.ham_needed, config.filter.has_starter)
        summary.untrained = f"Mail {meanwhile}."
    summary.next_steps[:0] = next_steps(config, summary.spam_needed, summary.ham_needed, summary.users)
    return summary


def most_telling(config: Config, most: int) -> dict[str, list[Word]]:
    with open_store(config) as store:
        spelled = {
            key: text
            for keys, texts in store.spellings.blocks()
            for key, text in zip(keys.tolist(), texts, strict=True)
        }
    site = _site(config)
    keys = np.array(sorted(spelled), np.uint64)
    keys = keys[is_common(site, keys)]
    odds = evidence(site.lookup(keys), site.spam, site.ham)[0]
    telling = {}
    for label, pull in (("spam", odds), ("ham", -odds)):
        order = (-pull).argsort(kind="stable")[:most]
        chosen = keys[order[pull[order] > 0]]
        telling[label] = _describe(site, chosen, [spelled[key] for key in chosen.tolist()])
    return telling


def look_up(config: Config, texts: Iterable[str]) -> list[Word]:
    """The tokens that each text makes. A word in capitals, or of two words, makes several."""
    site, spelled = _site(config), dict[int, str]()
    for text in texts:
        if (placed := _PLACED.fullmatch(text)) and _is_place(site, place := placed[1].lower().encode()):
            spelled |= _tokens(place, placed[2]) or Scan([[(place, b"")]], every_place=True).spellings()
        elif found := _tokens(BODY, text):
            # A link counts as one, and also as text.
            spelled |= _tokens(b"url", text.partition("://")[2]) | found
        else:
            raise MailguardError(f"{text!r} holds no word")
    return _describe(site, np.array(list(spelled), np.uint64), spelled.values())


def _tokens(place: bytes, text: str) -> dict[int, str]:
    found = Scan([[(place, plain_text(text.encode(errors="replace")))]], every_place=True).spellings()
    found.popitem()  # The last token is the place itself.
    return found


def _is_place(site: Layer, name: bytes) -> bool:
    """Headers have any name, so the lessons tell `x-mailer:` from `Re:` and `mailto:`."""
    keys = place_keys([name])
    return name in (*OWN_PLACES, b"subject", b"from", b"to") or bool(site.lookup(keys)[:, [SPAM, HAM]].any())


def _site(config: Config) -> Layer:
    catch_up(config)
    snapshot = Snapshot(config.state_dir)
    snapshot.refresh()
    return _site_in(snapshot, config)


def _site_in(snapshot: Snapshot, config: Config) -> Layer:
    return PersonalLayers(snapshot, config.people, config.store.agreement).site()


def _describe(site: Layer, keys: Keys, texts: Iterable[str]) -> list[Word]:
    counts = site.lookup(keys)
    chances = probability(evidence(counts, site.spam, site.ham)[0])
    return list(map(Word, texts, chances.tolist(), counts[:, SPAM].tolist(), counts[:, HAM].tolist()))

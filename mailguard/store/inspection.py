"""Questions about what has been learned."""

import contextlib
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from mailguard.config import Config
from mailguard.config.tenants import owner_of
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
from mailguard.store.lessons import CATEGORY_PREFIX, SITE, USER_PREFIX, agreed_in, layer_of
from mailguard.store.origins import TENANTS_LAYERS, LessonOrigin, next_steps, origins, taking_over_steps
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
    tenants: int = 0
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


def summarise(config: Config, tenant: str = "") -> Summary:
    if tenant:
        return _summarise_tenant(config, tenant)
    if config.state_dir.is_file():
        raise MailguardError(f"{config.state_dir}: expected the state directory, not a file")
    least = config.filter.min_lessons
    summary = Summary(store_location(config), least, least, agreement=config.store.agreement)
    with contextlib.suppress(NoStoreError), open_store(config) as store:
        publish(store, config.state_dir)
        snapshot = Snapshot(config.state_dir)
        snapshot.refresh()
        site, own = _taught(snapshot, config), snapshot.layer(SITE)
        summary.agreed_spam, summary.agreed_ham = site.spam - own.spam, site.ham - own.ham
        summary.origins = origins(store)
        summary.next_steps = taking_over_steps(config, site.spam, own.presumed_spam)
        summary.spam, summary.ham, summary.words = site.spam, site.ham, site.size
        summary.stale = store.lessons.stale().total()
        summary.spam_needed, summary.ham_needed = max(least - site.spam, 0), max(least - site.ham, 0)
        for name, layer in sorted(snapshot.manifest.layers.items()):
            if name.startswith(TENANTS_LAYERS):
                summary.tenants += 1
            elif name.startswith(USER_PREFIX):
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


def layers_of_tenant(config: Config, tenant: str) -> list[str]:
    """Its own and its users', of those that have lessons."""
    return _layers_in(_snapshot(config), config, tenant)


def _layers_in(snapshot: Snapshot, config: Config, tenant: str) -> list[str]:
    return [
        name
        for name in snapshot.manifest.layers
        if name.startswith(USER_PREFIX) and config.tenancy.of_owner(name.removeprefix(USER_PREFIX)) == tenant
    ]


def _summarise_tenant(config: Config, tenant: str) -> Summary:
    """The site's lessons show only in how many more are needed."""
    snapshot, least = _snapshot(config), config.filter.min_lessons
    common = PersonalLayers(snapshot, config.people, config.store.agreement).common(tenant)
    needed, taught = (
        (max(least - common.spam, 0), max(least - common.ham, 0)),
        _taught(snapshot, config, tenant),
    )
    summary = Summary("", *needed, taught.spam, taught.ham, taught.size, agreement=config.store.agreement)
    own = snapshot.layer(layer_of(owner_of(tenant)))
    summary.agreed_spam, summary.agreed_ham = taught.spam - own.spam, taught.ham - own.ham
    for name in set(_layers_in(snapshot, config, tenant)) - {layer_of(owner_of(tenant))}:
        summary.users += 1
        summary.users_spam += snapshot.manifest.layers[name].spam
        summary.users_ham += snapshot.manifest.layers[name].ham
    if any(needed):
        summary.untrained = f"Mail {until_trained(*needed, config.filter.has_starter)}."
    return summary


def most_telling(config: Config, most: int, tenant: str = "") -> dict[str, list[Word]]:
    with open_store(config) as store:
        spelled = {
            key: text
            for keys, texts in store.spellings.blocks()
            for key, text in zip(keys.tolist(), texts, strict=True)
        }
    site = _taught(_snapshot(config), config, tenant)
    keys = np.array(sorted(spelled), np.uint64)
    keys = keys[is_common(site, keys)]
    odds = evidence(site.lookup(keys), site.spam, site.ham)[0]
    telling = {}
    for label, pull in (("spam", odds), ("ham", -odds)):
        order = (-pull).argsort(kind="stable")[:most]
        chosen = keys[order[pull[order] > 0]]
        telling[label] = _describe(site, chosen, [spelled[key] for key in chosen.tolist()])
    return telling


def look_up(config: Config, texts: Iterable[str], tenant: str = "") -> list[Word]:
    """The tokens that each text makes. A word in capitals, or of two words, makes several."""
    site, spelled = _taught(_snapshot(config), config, tenant), dict[int, str]()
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


def _snapshot(config: Config) -> Snapshot:
    catch_up(config)
    snapshot = Snapshot(config.state_dir)
    snapshot.refresh()
    return snapshot


def _taught(snapshot: Snapshot, config: Config, tenant: str = "") -> Layer:
    """The site's lessons, or a tenant's without the site's, each with what its users agree on."""
    if not tenant:
        return PersonalLayers(snapshot, config.people, config.store.agreement).site()
    own = snapshot.layer(layer_of(owner_of(tenant)))
    return own + snapshot.layer(agreed_in(tenant)) if config.store.agreement else own


def _describe(site: Layer, keys: Keys, texts: Iterable[str]) -> list[Word]:
    counts = site.lookup(keys)
    chances = probability(evidence(counts, site.spam, site.ham)[0])
    return list(map(Word, texts, chances.tolist(), counts[:, SPAM].tolist(), counts[:, HAM].tolist()))

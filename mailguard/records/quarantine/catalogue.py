"""Finds held mail. Envelopes are read once, and remembered by the process until they change."""

import math
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import cache
from typing import NamedTuple

import msgspec

from mailguard.config import Config
from mailguard.config.people import PeopleSettings
from mailguard.core.addresses import canonical_address, canonical_domain, domain_of, parse_ip
from mailguard.core.safetext import printable
from mailguard.core.verdict import RuleCode, administrators_rule
from mailguard.records.history.database import BadQueryError
from mailguard.records.history.search import as_typed, unaccented, word_pattern, words_in
from mailguard.records.quarantine.envelope import DISCARDED, IN_DOUBT, HeldEnvelope
from mailguard.records.quarantine.storage import Storage, is_id

_MOST_WORDS = 20
_DECEPTIONS = RuleCode.DECEPTION, RuleCode.OWN_DOMAIN, RuleCode.PROTECTED_NAME


class Hold(msgspec.Struct, frozen=True):
    """One recipient's claim to a held message."""

    recipient: str
    score: float
    rule: str
    is_local: bool
    maybe_delivered: bool
    discarded: bool = False
    """They deleted it on their own page, and can undo that until it expires."""

    @property
    def needs_administrator(self) -> bool:
        return needs_administrator(self.rule)


class HeldMessage(msgspec.Struct, frozen=True):
    """A message in the quarantine."""

    id: str
    time: datetime
    expires: datetime
    sender: str
    recipients: list[str]
    author: str
    subject: str
    score: float
    holds: list[Hold]
    client: str
    """The address of the host that it came from, if that is known."""

    @property
    def needs_administrator(self) -> bool:
        return any(hold.needs_administrator for hold in self.holds)

    @property
    def is_deceptive(self) -> bool:
        return any(hold.rule in _DECEPTIONS for hold in self.holds)

    @property
    def is_discarded(self) -> bool:
        return all(hold.discarded for hold in self.holds)


@dataclass(frozen=True)
class HeldQuery:
    text: str = ""
    """Words that must all occur in the id, the client, the addresses or the subject."""
    recipient: str = ""
    """Any address of one person, or `@domain`. What is found then names no other recipient."""
    before: str = ""
    """The id of the last message on the page before."""
    until: float = math.inf
    """Only what was held by then."""


class IndexEntry(NamedTuple):
    """What a listing needs of an envelope."""

    order: tuple[str, float, str]
    sender: str
    author: str
    subject: str
    holds: list[Hold]
    addresses: list[str]
    """The holds' recipients, as they were written."""
    words: str
    kept_since: float
    client: str

    @classmethod
    def of(cls, held: HeldEnvelope) -> "IndexEntry":
        holds, addresses = [], []
        for place in held.waiting:
            addresses.append(address := held.recipients[place].text)
            state = held.states[place]
            in_doubt, discarded = state in (IN_DOUBT, DISCARDED[IN_DOUBT]), state in DISCARDED.values()
            holds.append(Hold(printable(address, 320), *held.reasons[place], in_doubt, discarded))
        shown = printable(held.sender.text, 320), printable(held.author), printable(held.subject)
        words = as_typed(" ".join((held.id, held.origin.get("ADDR", ""), *shown)).casefold())
        return cls(
            (held.id[:8], held.held_at, held.id),
            *shown,
            holds,
            addresses,
            words if words.isascii() else f"{words} {unaccented(words)}",
            held.restored_at or held.held_at,
            _client_of(held),
        )

    @property
    def id(self) -> str:
        return self.order[-1]

    def only(self, is_theirs: Callable[[str], bool]) -> "IndexEntry | None":
        places = [place for place, address in enumerate(self.addresses) if is_theirs(address)]
        if len(places) in (0, len(self.holds)):
            return self if places else None
        return self._replace(
            holds=[self.holds[n] for n in places], addresses=[self.addresses[n] for n in places]
        )

    def described(self, config: Config) -> HeldMessage:
        since = datetime.fromtimestamp(int(self.order[1]), UTC)
        return HeldMessage(
            self.id,
            since,
            datetime.fromtimestamp(int(self.kept_since), UTC) + timedelta(config.quarantine.days),
            self.sender,
            [hold.recipient for hold in self.holds],
            self.author,
            self.subject,
            min(hold.score for hold in self.holds),
            self.holds,
            self.client,
        )


def _client_of(held: HeldEnvelope) -> str:
    try:
        return str(parse_ip(held.origin.get("ADDR", "")))
    except ValueError:
        return ""


_remembered: dict[str, dict[str, tuple[Hashable, IndexEntry]]] = {}


def needs_administrator(rule: str) -> bool:
    """Whether only the administrator may release what this rule held."""
    return rule in (RuleCode.VIRUS, RuleCode.TOO_LARGE) or bool(administrators_rule(rule))


def recipient_test(recipient: str, people: PeopleSettings) -> Callable[[str], bool]:
    """Says whether an address is this person's, or in this `@domain`. With neither, every address is."""
    wanted = recipient.strip().rpartition("<")[2].removesuffix(">")
    if not recipient:
        return lambda _: True
    if not wanted.strip("@") or any(map(str.isspace, wanted)):
        raise BadQueryError("recipient must be one mail address, or @domain")
    person, domain = people.person(wanted), ""
    if "@" not in wanted[1:]:
        domain = canonical_domain(wanted.removeprefix("@"))

    @cache
    def is_theirs(address: str) -> bool:
        owner = people.person(address)
        return owner == person or bool(
            domain and domain in (domain_of(owner), domain_of(canonical_address(address)))
        )

    return is_theirs


def find(
    storages: Iterable[Storage],
    query: HeldQuery,
    people: PeopleSettings,
    is_in_reach: Callable[[str], bool] | None = None,
) -> list[IndexEntry]:
    """Newest first. Recipients who are not in reach are taken to be absent."""
    by_id = {entry.id: entry for storage in storages for entry in _index_of(storage)}
    if is_in_reach:
        by_id = {entry.id: theirs for entry in by_id.values() if (theirs := entry.only(is_in_reach))}
    entries = [entry for entry in by_id.values() if entry.order[1] <= query.until]
    if query.before:
        if not is_id(query.before):
            raise BadQueryError("before must be the id of a message")
        # If that message has gone, its whole second is listed again rather than any of it missed.
        last = by_id[query.before].order if query.before in by_id else (query.before[:8], math.inf, "")
        entries = [entry for entry in entries if entry.order < last]
    if query.recipient:
        is_theirs = recipient_test(query.recipient, people)
        entries = [theirs for entry in entries if (theirs := entry.only(is_theirs))]
    for word in words_in(query.text)[:_MOST_WORDS]:
        entries = list(filter(_word_test(word, people), entries))
    return sorted(entries, key=lambda entry: entry.order, reverse=True)


def _word_test(word: str, people: PeopleSettings) -> Callable[[IndexEntry], bool]:
    occurs = word_pattern(word, people).search
    is_in_address = cache(lambda address: bool(occurs(f"{address} {people.person(address)}".casefold())))
    return lambda entry: bool(occurs(entry.words)) or any(map(is_in_address, entry.addresses))


def _index_of(storage: Storage) -> list[IndexEntry]:
    stamps = storage.stamps()
    old = _remembered.get(storage.location, {})
    known = {mail_id: pair for mail_id, pair in old.items() if stamps.get(mail_id) == pair[0]}
    changed = [mail_id for mail_id in stamps if mail_id not in known]
    known.update({held.id: (stamps[held.id], IndexEntry.of(held)) for held in storage.envelopes(changed)})
    _remembered[storage.location] = known
    return [entry for _, entry in known.values() if entry.holds]

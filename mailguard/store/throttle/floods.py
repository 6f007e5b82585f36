"""Which domains have lately sent each person a sign-up, and who is flooded with them."""

import hashlib
from collections.abc import Sequence
from typing import NamedTuple

from mailguard.store.throttle.table import (
    ALARMS,
    DAY,
    FLOOD,
    FLOOD_NOTICE,
    FLOOD_TOLD,
    HOUR,
    SIGN_UP,
    TELLING,
    Kind,
    ThrottleTable,
)

_STARTS = ((HOUR, 12), (DAY, 20), (7 * DAY, 40))
"""A flood is more than so many domains in so long. A new employee's ten services stay under each."""
_GOES_ON = 12 * HOUR, 2
"""For a week afterwards, this much is the same flood again."""
_DOMAINS_KEPT = _STARTS[-1][1] + 1
_ALARMS_AN_HOUR = 20
"""With a catch-all, a stranger could otherwise flood the postmaster with notices."""


class Flood(NamedTuple):
    began: int
    """When the first of its sign-ups came."""
    is_new: bool
    has_notices: bool
    """Somebody has yet to be told."""


class Notice(NamedTuple):
    """A notice that is yet to be sent."""

    person: str
    is_for_postmaster: bool

    @property
    def name(self) -> str:
        return f"{'postmaster' if self.is_for_postmaster else 'person'} {self.person}"


def note_sign_up(table: ThrottleTable, person: str, shown: str, domain: str, tells: bool) -> Flood | None:
    """The flood that this is part of. `shown` keeps apart the people who share one login."""
    key = _number(person) + _number(shown)
    name = key + _number(domain)
    earlier = table.latest_from(SIGN_UP, key)
    others = sorted(earlier.keys() - {name}, key=earlier.__getitem__, reverse=True)
    # However large a flood is, it takes these few rows, and pushes out nobody else's.
    table.remove(SIGN_UP, others[_DOMAINS_KEPT - 1 :])
    _renew(table, SIGN_UP, name)
    stamps = [table.now, *(earlier[other] for other in others)]

    def exceeds(span: int, most: int) -> bool:
        return len(stamps) > most and stamps[most] > table.now - span

    began = table.amount(FLOOD, key)
    if is_new := not began:
        began = next((stamps[most] for span, most in _STARTS if exceeds(span, most)), 0)
    if not (began and exceeds(*_GOES_ON)):
        return None
    was_told = bool(table.amount(FLOOD_TOLD, key))
    if tells and not was_told:
        _queue_notices(table, person)
    if is_new or any(exceeds(span, most) for span, most in _STARTS) or (tells and not was_told):
        _renew(table, FLOOD, key, began)
        if tells or was_told:
            _renew(table, FLOOD_TOLD, key)
    return Flood(began, is_new, tells and bool(table.totals(FLOOD_NOTICE, _notice_names(person))))


def waiting_notices(table: ThrottleTable) -> list[Notice]:
    parts = (name.partition(" ") for name in sorted(table.totals(FLOOD_NOTICE)))
    return [Notice(person, reader == "postmaster") for reader, _, person in parts]


def erase_person(table: ThrottleTable, person: str) -> None:
    for kind in (SIGN_UP, FLOOD, FLOOD_TOLD):
        table.remove(kind, list(table.latest_from(kind, _number(person))))
    for kind in (FLOOD_NOTICE, TELLING):
        table.remove(kind, _notice_names(person))


def _queue_notices(table: ThrottleTable, person: str) -> None:
    table.add(FLOOD_NOTICE, [Notice(person, False).name])
    if table.amount(ALARMS, "") < _ALARMS_AN_HOUR:
        table.add(ALARMS, [""])
        table.add(FLOOD_NOTICE, [Notice(person, True).name])


def _notice_names(person: str) -> Sequence[str]:
    return Notice(person, False).name, Notice(person, True).name


def _renew(table: ThrottleTable, kind: Kind, name: str, amount: int = 1) -> None:
    table.remove(kind, [name])
    table.add(kind, [name], amount)


def _number(text: str) -> str:
    """A hash in 20 digits."""
    return f"{int.from_bytes(hashlib.blake2b(ascii(text).encode(), digest_size=8).digest()):020}"

"""A key waits for DNS, is in use, and is retired. This decides when, and touches nothing."""

from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple

from mailguard.authentication.signing.publication import Sighting

KEPT_SECONDS = 7 * 86400
"""How long a retired key's record must stay. Signed mail may wait five days in a queue."""


class KeyEntry(NamedTuple):
    """All that is known of a key but its private half. Times are Unix time, and 0 for never."""

    domain: str
    selector: str
    key_type: str
    record: str
    made_at: int
    is_urgent: int = 0
    """It is to replace the key in use without waiting for its record to spread."""
    due_at: int = 0
    """When its record will have reached every receiver, if DNS goes on showing it."""
    used_at: int = 0
    retired_at: int = 0
    gone_at: int = 0
    """When the private half was wiped. The entry stays, so that no backup or host brings the key back."""

    @property
    def name(self) -> str:
        return f"{self.selector}._domainkey.{self.domain}"

    def state(self, now: float) -> Literal["waiting", "spreading", "in-use", "retired", "removable"]:
        if self.retired_at:
            return "retired" if now < self.retired_at + KEPT_SECONDS else "removable"
        return "in-use" if self.used_at else "spreading" if self.due_at else "waiting"


def advance(
    keys: Sequence[KeyEntry], sightings: Mapping[str, Sighting], spread_seconds: int | None, now: int
) -> list[KeyEntry]:
    """One domain's keys of one type, oldest first, after a look at DNS. `sightings` are by name."""

    def is_absent(key: KeyEntry) -> bool:
        return sightings[key.name].outcome in ("missing", "wrong")

    if any(key.name not in sightings or sightings[key.name].outcome == "unanswered" for key in keys):
        return list(keys)
    # A restore may bring back a key whose record is long gone.
    current = in_use([key for key in keys if not is_absent(key)]) or in_use(keys)
    advanced = []
    for key in keys:
        if key.state(now) == "removable" and is_absent(key):
            key = key._replace(gone_at=now)
        elif key.used_at or key.retired_at:
            pass
        elif is_absent(key):
            # Its servers still disagree, so the wait begins again.
            key = key._replace(due_at=0)
        else:
            if not key.due_at and spread_seconds is not None:
                key = key._replace(due_at=now + spread_seconds)
            # Waiting is of use only while there is another key that receivers can verify.
            if not current or is_absent(current) or key.is_urgent or 0 < key.due_at <= now:
                current = key = key._replace(used_at=max(now, current.used_at + 1 if current else 0))
        advanced.append(key)
    return [
        key._replace(retired_at=now) if key.state(now) == "in-use" and key != current else key
        for key in advanced
    ]


def in_use(keys: Sequence[KeyEntry]) -> KeyEntry | None:
    """Of one domain's keys of one type. After a restore there may be several, and the latest counts."""
    used = (key for key in keys if key.used_at and not key.retired_at)
    return max(used, key=lambda key: key.used_at, default=None)


def by_type(keys: Sequence[KeyEntry]) -> list[list[KeyEntry]]:
    """The keys that can replace each other, in groups."""
    groups: dict[tuple[str, str], list[KeyEntry]] = {}
    for key in keys:
        groups.setdefault((key.domain, key.key_type), []).append(key)
    return list(groups.values())

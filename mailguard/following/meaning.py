"""What the places of an account's messages say about them. No I/O; docs/folders.md has the rules."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from mailguard.following.ledger import Copy, Ledger, Shelf, Trail
from mailguard.mailboxes.account import Role
from mailguard.verdict import Label

# Long enough to know a message that comes back out of Trash.
_MEMORY_SECONDS = 60 * 86400
# Messages of one day are not always received in the order that they were filed.
_FILING_SLACK_SECONDS = 86400


class Spot(NamedTuple):
    folder: str
    id: str
    role: Role
    side: Label
    copy: Copy


class Finding(NamedTuple):
    """A lesson to give, labelled by the side that `spot` is on."""

    spot: Spot
    presumed: bool
    is_news: bool
    """The last look did not find it on this side, so it got there since."""


@dataclass
class Reading:
    ledger: Ledger
    findings: list[Finding] = field(default_factory=list)
    oldest_waiting: float | None = None


def interpret(old: Ledger | None, shelves: dict[str, Shelf], now: float, wait_seconds: float) -> Reading:
    before, after = _spots(old.shelves if old else {}), _spots(shelves)
    trails = old.trails if old else {}
    ledger = Ledger(shelves=shelves, filing_since=_filing_since(old, before, after))
    reading = Reading(ledger)
    sides_of_digest: defaultdict[str, set[Label]] = defaultdict(set)
    for delivery, spots in after.items():
        sides_of_digest[delivery.partition(" ")[0]] |= _sides(spots)
    for delivery, spots in after.items():
        trail, earlier = trails.get(delivery), before.get(delivery, [])
        if trail and (spot := _crossing(trail, earlier, spots)):
            finding = Finding(spot, presumed=False, is_news=True)
        elif trail and trail.settled:
            ledger.trails[delivery] = Trail(trail.side, settled=True)
            continue
        elif spot := next((spot for spot in spots if _is_misplaced(spot, ledger.filing_since)), None):
            finding = Finding(spot, presumed=False, is_news=bool(old) and not trail)
        else:
            spot = max(spots, key=lambda spot: spot.copy.seen)
            is_undisputed = _is_at_home(spot) and len(sides_of_digest[delivery.partition(" ")[0]]) == 1
            # Nobody, not even the filter, has called unread `unsure` mail good.
            ages = is_undisputed and spot.copy.verdict != "unsure"
            is_due = (is_undisputed and spot.copy.seen) or (ages and now >= spot.copy.received + wait_seconds)
            if not is_due:
                ledger.trails[delivery] = Trail(spot.side if len(_sides(spots)) == 1 else _home(spot.copy))
                if ages and (reading.oldest_waiting is None or spot.copy.received < reading.oldest_waiting):
                    reading.oldest_waiting = spot.copy.received
                continue
            finding = Finding(spot, presumed=True, is_news=False)
        reading.findings.append(finding)
        ledger.trails[delivery] = Trail(finding.spot.side, settled=True)
    for delivery, trail in trails.items():
        if delivery not in after and now - (gone_at := trail.gone_at or now) < _MEMORY_SECONDS:
            ledger.trails[delivery] = Trail(trail.side, trail.settled, gone_at)
    return reading


def _spots(shelves: dict[str, Shelf]) -> dict[str, list[Spot]]:
    spots = defaultdict(list)
    for folder, shelf in shelves.items():
        for id, copy in shelf.copies.items():
            if copy.delivery:
                spots[copy.delivery].append(Spot(folder, id, shelf.role, shelf.side, copy))
    return spots


def _sides(spots: list[Spot]) -> set[Label]:
    return {spot.side for spot in spots}


def _home(copy: Copy) -> Label:
    """The side that our header would have had it filed on."""
    return "spam" if copy.verdict == "spam" else "ham"


def _is_at_home(spot: Spot) -> bool:
    return spot.side == _home(spot.copy)


def _crossing(trail: Trail, before: list[Spot], after: list[Spot]) -> Spot | None:
    """The copy that somebody has put on the other side since the last look, if any."""
    across = [spot for spot in after if spot.side != trail.side]
    left_behind = {(spot.folder, spot.id) for spot in before if spot.side != trail.side}
    # Only one more copy counts: one that was left behind there may just have been refiled or renumbered.
    if len(across) <= len(left_behind):
        return None
    return next(spot for spot in across if (spot.folder, spot.id) not in left_behind)


def _is_misplaced(spot: Spot, filing_since: float | None) -> bool:
    """Whether a person must have put it there."""
    copy = spot.copy
    if _is_at_home(spot):
        return False
    if spot.side == "spam" or copy.moved:
        return True
    # Tagged spam outside Junk may have been delivered there: not every account has a rule that files it,
    # and a rule for a mailing list may come first.
    is_filed = filing_since is not None and copy.received >= filing_since - _FILING_SLACK_SECONDS
    return is_filed and copy.seen and spot.role == "inbox"


def _filing_since(
    old: Ledger | None, before: dict[str, list[Spot]], after: dict[str, list[Spot]]
) -> float | None:
    def times() -> Iterator[float]:
        if old and old.filing_since is not None:
            yield old.filing_since
        for delivery, spots in after.items():
            if delivery not in before and _sides(spots) == {"spam"}:
                copy = spots[0].copy
                if copy.verdict == "spam" and (copy.moved is False or not (copy.moved or copy.seen)):
                    yield copy.received

    return min(times(), default=None)

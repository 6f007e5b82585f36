"""Infers lessons from the folders that an account's messages lie in, and their moves. No I/O."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from mailguard.following.state import AccountState, Copy, DeliveryState, FolderState
from mailguard.mailboxes.account import Role
from mailguard.verdict import Label

# Long enough to know a message that comes back out of Trash.
_MEMORY_SECONDS = 60 * 86400
# Messages of one day are not always received in the order that they were filed.
_FILING_SLACK_SECONDS = 86400


class Location(NamedTuple):
    folder: str
    id: str
    role: Role
    label: Label
    copy: Copy


class InferredLesson(NamedTuple):
    """A lesson to give, with the label of the folder that the message is in."""

    location: Location
    presumed: bool
    is_new_here: bool
    """The last poll did not find it under this label, so it got there since."""


class Inference(NamedTuple):
    state: AccountState
    lessons: list[InferredLesson]
    oldest_waiting: float | None


def infer_lessons(
    old: AccountState | None, folder_states: dict[str, FolderState], now: float, wait_seconds: float
) -> Inference:
    before, after = _locations(old.folders if old else {}), _locations(folder_states)
    deliveries = old.deliveries if old else {}
    state = AccountState(folders=folder_states, filing_since=_filing_since(old, before, after))
    lessons, waiting_since = [], []
    labels_of_digest: defaultdict[str, set[Label]] = defaultdict(set)
    for delivery, locations in after.items():
        labels_of_digest[_digest_of(delivery)] |= _labels(locations)
    for delivery, locations in after.items():
        previous, earlier = deliveries.get(delivery), before.get(delivery, [])
        if previous and (location := _moved_copy(previous, earlier, locations)):
            lesson = InferredLesson(location, presumed=False, is_new_here=True)
        elif previous and previous.settled:
            state.deliveries[delivery] = DeliveryState(previous.label, settled=True)
            continue
        elif location := next((one for one in locations if _is_misplaced(one, state.filing_since)), None):
            lesson = InferredLesson(location, presumed=False, is_new_here=bool(old) and not previous)
        else:
            location = max(locations, key=lambda location: location.copy.seen)
            is_undisputed = _is_as_filed(location) and len(labels_of_digest[_digest_of(delivery)]) == 1
            # Nobody, not even the filter, has called unread `unsure` mail good.
            counts_after_wait = is_undisputed and location.copy.verdict != "unsure"
            has_waited = counts_after_wait and now >= location.copy.received + wait_seconds
            if not (has_waited or (is_undisputed and location.copy.seen)):
                label = location.label if len(_labels(locations)) == 1 else _filed_label(location.copy)
                state.deliveries[delivery] = DeliveryState(label)
                if counts_after_wait:
                    waiting_since.append(location.copy.received)
                continue
            lesson = InferredLesson(location, presumed=True, is_new_here=False)
        lessons.append(lesson)
        state.deliveries[delivery] = DeliveryState(lesson.location.label, settled=True)
    for delivery, previous in deliveries.items():
        if delivery not in after and now - (gone_at := previous.gone_at or now) < _MEMORY_SECONDS:
            state.deliveries[delivery] = DeliveryState(previous.label, previous.settled, gone_at)
    return Inference(state, lessons, min(waiting_since, default=None))


def _locations(folder_states: dict[str, FolderState]) -> dict[str, list[Location]]:
    locations = defaultdict(list)
    for folder, folder_state in folder_states.items():
        for id, copy in folder_state.copies.items():
            if copy.delivery:
                locations[copy.delivery].append(
                    Location(folder, id, folder_state.role, folder_state.label, copy)
                )
    return locations


def _digest_of(delivery: str) -> str:
    return delivery.partition(" ")[0]


def _labels(locations: list[Location]) -> set[Label]:
    return {location.label for location in locations}


def _filed_label(copy: Copy) -> Label:
    """The label of the folder that our header would have had it filed in."""
    return "spam" if copy.verdict == "spam" else "ham"


def _is_as_filed(location: Location) -> bool:
    return location.label == _filed_label(location.copy)


def _moved_copy(previous: DeliveryState, before: list[Location], after: list[Location]) -> Location | None:
    """The copy that somebody has moved into Junk or out of it since the last poll, if any."""
    across = [location for location in after if location.label != previous.label]
    left_behind = {(location.folder, location.id) for location in before if location.label != previous.label}
    # Only one more copy counts: one that was left behind there may just have been refiled or renumbered.
    if len(across) <= len(left_behind):
        return None
    return next(location for location in across if (location.folder, location.id) not in left_behind)


def _is_misplaced(location: Location, filing_since: float | None) -> bool:
    """Whether a person must have put it there."""
    copy = location.copy
    if _is_as_filed(location):
        return False
    if location.label == "spam" or copy.moved:
        return True
    # Tagged spam outside Junk may have been delivered there: not every account has a rule that files it,
    # and a rule for a mailing list may come first.
    is_filed = filing_since is not None and copy.received >= filing_since - _FILING_SLACK_SECONDS
    return is_filed and copy.seen and location.role == "inbox"


def _filing_since(
    old: AccountState | None, before: dict[str, list[Location]], after: dict[str, list[Location]]
) -> float | None:
    def times() -> Iterator[float]:
        if old and old.filing_since is not None:
            yield old.filing_since
        for delivery, locations in after.items():
            if delivery not in before and _labels(locations) == {"spam"}:
                copy = locations[0].copy
                if copy.verdict == "spam" and (copy.moved is False or not (copy.moved or copy.seen)):
                    yield copy.received

    return min(times(), default=None)

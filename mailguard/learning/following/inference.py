"""Infers lessons from the folders that an account's messages lie in, their moves and their flags. No I/O."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from msgspec.structs import replace

from mailguard.core.verdict import Label
from mailguard.learning.following.state import (
    FLAGGED,
    READER,
    AccountState,
    DeliveryState,
    FolderCopy,
    FolderState,
)
from mailguard.learning.mailboxes.account import Role

# Long enough to know a message that comes back out of Trash.
_MEMORY_SECONDS = 60 * 86400
# Messages of one day are not always received in the order that they were filed.
_FILING_SLACK_SECONDS = 86400


class Location(NamedTuple):
    folder: str
    id: str
    role: Role
    copy: FolderCopy

    @property
    def label(self) -> Label:
        """The label that the folder implies, if its role is known."""
        return "spam" if self.role == "junk" else "ham"


class InferredLesson(NamedTuple):
    location: Location
    label: Label
    presumed: bool = False
    is_new_here: bool = False
    """The message has come to a folder of this label since the last poll."""
    is_newly_marked: bool = False
    """Somebody has given it its keyword since the last poll, however long it has lain there."""


class Inference(NamedTuple):
    state: AccountState
    lessons: list[InferredLesson]
    oldest_waiting: float | None
    withdrawn: list[bytes]
    """The digests of messages that can no longer be presumed to be ham."""


def infer_lessons(
    old: AccountState | None, folder_states: dict[str, FolderState], now: float, wait_seconds: float
) -> Inference:
    everywhere = _locations(folder_states)
    before, after = _of_known_role(_locations(old.folders if old else {})), _of_known_role(everywhere)
    deliveries = old.deliveries if old else {}
    state = AccountState(folders=folder_states, filing_since=_filing_since(old, before, after), reader=READER)
    lessons, waiting_since, withdrawn = [], [], []
    labels_of_digest: defaultdict[str, set[Label]] = defaultdict(set)
    for delivery, copies in after.items():
        labels_of_digest[_digest_of(delivery)] |= _labels(copies)
    for delivery, copies in everywhere.items():
        previous, earlier, locations = deliveries.get(delivery), before.get(delivery, []), after.get(delivery)
        marks = tuple(sorted({mark for location in copies for mark in location.copy.marks}))
        digest_labels = labels_of_digest[_digest_of(delivery)]
        label, settled = (previous.label, previous.settled) if previous else (None, False)
        lesson, placed = None, previous.placed if previous else None
        if location := _newly_placed_copy(placed, locations or []):
            label, placed, settled = location.label, location.label, True
        elif previous and locations and (location := _moved_copy(previous, earlier, locations)):
            lesson, label = InferredLesson(location, location.label, is_new_here=True), location.label
        elif lesson := _lesson_of_keyword(previous, copies, marks):
            label = label or (_resting_label(locations) if locations else lesson.label)
        elif not locations:
            valued = _valued_copy(copies) if label != "spam" and "spam" not in digest_labels else None
            if valued and not settled:
                lesson, label = InferredLesson(valued, "ham", presumed=True), "ham"
            elif not valued and not digest_labels and _was_moved_away(earlier, copies):
                withdrawn.append(bytes.fromhex(_digest_of(delivery)))
                settled = False
        elif settled:
            pass
        elif location := next(
            (place for place in locations if _is_misplaced(place, state.filing_since)), None
        ):
            label = location.label
            lesson = InferredLesson(location, label, is_new_here=bool(old) and not previous)
        else:
            location, label = max(locations, key=lambda place: place.copy.seen), _resting_label(locations)
            is_undisputed = _is_as_filed(location) and len({*digest_labels, *marks}) == 1
            # Nobody, not even the filter, has called unread `unsure` mail good.
            counts_after_wait = is_undisputed and location.copy.verdict != "unsure"
            has_waited = counts_after_wait and now >= location.copy.received + wait_seconds
            was_looked_at = location.copy.seen or (location.copy.valued and label == "ham")
            if has_waited or (is_undisputed and was_looked_at):
                lesson = InferredLesson(location, label, presumed=True)
            elif counts_after_wait:
                waiting_since.append(location.copy.received)
        if lesson:
            lessons.append(lesson)
        if label:
            state.deliveries[delivery] = DeliveryState(
                label, settled or bool(lesson), marks=marks, placed=placed
            )
    for delivery, previous in deliveries.items():
        if delivery not in everywhere and now - (gone_at := previous.gone_at or now) < _MEMORY_SECONDS:
            state.deliveries[delivery] = replace(previous, gone_at=gone_at)
    return Inference(state, lessons, min(waiting_since, default=None), withdrawn)


def _locations(folder_states: dict[str, FolderState]) -> dict[str, list[Location]]:
    locations = defaultdict(list)
    for folder, folder_state in folder_states.items():
        for id, copy in folder_state.copies.items():
            if copy.delivery:
                locations[copy.delivery].append(Location(folder, id, folder_state.role, copy))
    return locations


def _of_known_role(locations: dict[str, list[Location]]) -> dict[str, list[Location]]:
    return {
        delivery: known
        for delivery, copies in locations.items()
        if (known := [location for location in copies if location.role != "unknown"])
    }


def _resting_label(locations: list[Location]) -> Label:
    return locations[0].label if len(_labels(locations)) == 1 else _filed_label(locations[0].copy)


def _lesson_of_keyword(
    previous: DeliveryState | None, copies: list[Location], marks: tuple[Label, ...]
) -> InferredLesson | None:
    """A keyword counts once, when it appears: it stays on a message that somebody then moves."""
    earlier = previous.marks if previous else None
    if len(added := [mark for mark in marks if mark not in (earlier or ())]) != 1:
        return None
    (label,) = added
    location = next(location for location in copies if label in location.copy.marks)
    # Mail programs mark as not junk whatever their own filter passes, and this may be somebody's Junk.
    if label == "ham" and location.role == "unknown":
        return None
    # Delivery rules mark what they file, too.
    if label == "spam" and location.role == "junk" and "ham" not in (earlier or ()):
        return None
    if earlier is not None:
        # Not junk is surely a person's word only where the message had been taken for spam.
        is_deliberate = "spam" in (label, *earlier, location.label, _filed_label(location.copy))
        return InferredLesson(location, label, is_newly_marked=is_deliberate)
    is_from_before_a_move = any(
        place.label != label and not _is_as_filed(place) and (place.role == "junk" or place.copy.moved)
        for place in copies
        if place.role != "unknown"
    )
    return None if is_from_before_a_move else InferredLesson(location, label)


def _valued_copy(copies: list[Location]) -> Location | None:
    """A copy that was answered, flagged or marked as not junk, if nothing says that the message is spam."""
    if any(_filed_label(place.copy) == "spam" or "spam" in place.copy.marks for place in copies):
        return None
    return next((place for place in copies if place.copy.valued or place.copy.marks), None)


def _was_moved_away(before: list[Location], copies: list[Location]) -> bool:
    """Whether the message has gone from the inbox to a folder that, for all we know, is for spam."""
    folders = {location.folder for location in copies}
    return any(location.role == "inbox" and location.folder not in folders for location in before)


def _digest_of(delivery: str) -> str:
    return delivery.partition(" ")[0]


def _labels(locations: list[Location]) -> set[Label]:
    return {location.label for location in locations}


def _filed_label(copy: FolderCopy) -> Label:
    """The label of the folder that its headers would have had it filed in."""
    return "spam" if copy.verdict in ("spam", FLAGGED) else "ham"


def _is_as_filed(location: Location) -> bool:
    return location.label == _filed_label(location.copy)


def _newly_placed_copy(placed: Label | None, locations: list[Location]) -> Location | None:
    """The copy that mailguard itself has moved since the last poll. Its keyword stays, so it counts once."""
    return next((place for place in locations if place.copy.placed == place.label != placed), None)


def _moved_copy(previous: DeliveryState, before: list[Location], after: list[Location]) -> Location | None:
    """The copy that somebody has moved into Junk or out of it since the last poll, if any."""
    across = [location for location in after if location.label != previous.label]
    left_behind = {(location.folder, location.id) for location in before if location.label != previous.label}
    # Only one more copy counts: one that was left behind there may just have been refiled or renumbered.
    if len(across) <= len(left_behind):
        return None
    return next(location for location in across if (location.folder, location.id) not in left_behind)


def _is_misplaced(location: Location, filing_since: float | None) -> bool:
    """Whether a person, and not delivery, must have put the copy in its folder."""
    copy = location.copy
    if _is_as_filed(location):
        return False
    if location.label == "spam" or copy.moved:
        return True
    # Tagged spam outside Junk may have been delivered there: not every account has a rule that files it,
    # and a rule for a mailing list may come first.
    is_filed = filing_since is not None and copy.received >= filing_since - _FILING_SLACK_SECONDS
    # Another filter's header may be the sender's own, or one that no rule here files by.
    return is_filed and copy.verdict != FLAGGED and copy.seen and location.role == "inbox"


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

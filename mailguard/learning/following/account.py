"""One poll of one account: list what changed, infer its lessons, teach them and save the state."""

import hashlib
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import chain

from mailguard.core.faults import log_skipped, skipping_on_fault
from mailguard.core.verdict import RuleCode
from mailguard.learning.following.inference import InferredLesson, infer_lessons
from mailguard.learning.following.state import (
    FLAGGED,
    READER,
    AccountState,
    AccountSummary,
    FolderCopy,
    FolderState,
)
from mailguard.learning.mailboxes.account import Account, FetchedMessage, Flags, Folder, message_name
from mailguard.learning.mailboxes.bookmarks import Bookmarks
from mailguard.learning.training.intake import Material
from mailguard.learning.training.messages import Unwrapping
from mailguard.learning.training.trainer import LearnResult, Teaching, Trainer
from mailguard.message.headers.header import Header
from mailguard.message.headers.marking import OBSERVED
from mailguard.message.headers.other_filters import other_verdict
from mailguard.store.lessons import SITE

KEY_PREFIX = "account "
TEACHER = "mailbox"
# What is new is cached for teaching up to this size. The rest is read a second time.
_CACHE_BYTES = 16 * 1024 * 1024


def bookmark_keys(name: str, layer: str) -> tuple[str, str]:
    """The keys of an account's summary and state. The last word of each is part of the stored format."""
    key = KEY_PREFIX + hashlib.sha256(ascii((name, layer)).encode()).hexdigest()[:32]
    return f"{key} glance", f"{key} ledger"


class AccountPoll:
    """`check_stop` is called for each message, and may raise to give up. Nothing is then changed."""

    def __init__(
        self, trainer: Trainer, account: Account, name: str, layer: str, check_stop: Callable[[], None]
    ) -> None:
        self._trainer, self._account, self._layer, self._check_stop = trainer, account, layer, check_stop
        self._name = name
        self.judged = Counter[str]()
        """By label, the lessons that somebody gave by moving or marking a message."""
        self._cache: dict[tuple[str, str], tuple[FetchedMessage, Material]] = {}
        self._cache_room = _CACHE_BYTES
        self._stamps: dict[str, str] = {}

    def run(self, bookmarks: Bookmarks, keys: tuple[str, str], summary: AccountSummary | None) -> LearnResult:
        folders, now = self._account.folders(), time.time()
        wait_seconds = self._trainer.config.following.wait_days * 86400
        self._stamps = {
            folder.name: folder.stamp and f"{READER} {folder.role} {folder.stamp}" for folder in folders
        }
        is_due = (
            summary and summary.oldest_waiting is not None and now >= summary.oldest_waiting + wait_seconds
        )
        if summary and summary.stamps == self._stamps and all(self._stamps.values()) and not is_due:
            return LearnResult()
        summary_key, state_key = keys
        old = bookmarks.load([state_key], AccountState).get(state_key) if summary else None
        folder_states, is_outdated = {}, bool(old and old.reader != READER)
        for folder in folders:
            folder_state, stamp = old.folders.get(folder.name) if old else None, self._stamps[folder.name]
            is_unchanged = summary and stamp and summary.stamps.get(folder.name) == stamp
            folder_states[folder.name] = (
                folder_state
                if folder_state and is_unchanged
                else self._list(folder, folder_state, is_outdated)
            )
        inference = infer_lessons(old, folder_states, now, wait_seconds)
        outcome = self._teach(inference.lessons, old, inference.state)
        self._withdraw(inference.withdrawn)
        latest = AccountSummary(
            store=self._trainer.store.identity, stamps=self._stamps, oldest_waiting=inference.oldest_waiting
        )
        if inference.state != old:
            bookmarks.save_together({summary_key: latest, state_key: inference.state})
        elif latest != summary:
            bookmarks.save_together({summary_key: latest})
        return outcome

    def _list(self, folder: Folder, old: FolderState | None, is_outdated: bool) -> FolderState:
        listing, folder_state = self._account.listing(folder.name), FolderState(folder.role)
        for id, flags in listing.items():
            if old and (copy := old.copies.get(id)) and (copy.delivery or not is_outdated):
                folder_state.copies[id] = FolderCopy(
                    copy.delivery, copy.verdict, copy.received, copy.moved, *flags
                )
        new = [id for id in listing if id not in folder_state.copies]
        for id, message, material in self._read(folder.name, new):
            folder_state.copies[id] = copy_of(message, material.digest, listing[id])
            if len(message.raw) <= self._cache_room:
                self._cache_room -= len(message.raw)
                self._cache[folder.name, id] = message, material
        if len(folder_state.copies) < len(listing):
            self._stamps[folder.name] = ""
        return folder_state

    def _read(self, folder: str, ids: Sequence[str]) -> Iterator[tuple[str, FetchedMessage, Material]]:
        yield from ((id, *self._cache[folder, id]) for id in ids if (folder, id) in self._cache)
        if others := [id for id in ids if (folder, id) not in self._cache]:
            for id, message in self._account.read(folder, others):
                self._check_stop()
                name = message_name(self._name, folder, id)
                try:
                    material = self._trainer.material(message.raw, name)
                except Exception as error:
                    log_skipped(name, error)
                    # The message is remembered as unusable, and so is not read at every poll.
                    message, material = replace(message, raw=b""), Material(b"", [])
                yield id, message, material

    def _teach(
        self, lessons: list[InferredLesson], old: AccountState | None, state: AccountState
    ) -> LearnResult:
        waiting: defaultdict[str, dict[str, InferredLesson]] = defaultdict(dict)
        for lesson in lessons:
            waiting[lesson.location.folder][lesson.location.id] = lesson

        unwrapping = Unwrapping(self._trainer, self._layer)

        def teachings() -> Iterator[Teaching]:
            for folder, by_id in waiting.items():
                for id, message, material in self._read(folder, list(by_id)):
                    lesson = by_id.pop(id)
                    if not message.raw or self._is_overruled(lesson, message, material.digest):
                        continue
                    if lesson.label == "spam" and was_in_flood(our_header(message.raw)):
                        continue
                    # Whoever files a forward judges the forward, so only a filter's report is opened.
                    original = None
                    with skipping_on_fault(material.name):
                        (raw,) = unwrapping.originals(message.raw, None)
                        original = (
                            material if raw is message.raw else self._trainer.material(raw, material.name)
                        )
                    if original and (
                        original is material or not self._is_overruled(lesson, message, original.digest)
                    ):
                        self.judged[lesson.label] += not lesson.presumed
                        yield Teaching(original, lesson.label, teacher=TEACHER, presumed=lesson.presumed)

        # With nothing to teach, the store is not even locked.
        first = next(rest := teachings(), None)
        outcome = unwrapping.learn(chain([first], rest)) if first else LearnResult()
        # What could not be read just now is found afresh next time.
        for location, *_ in (lesson for by_id in waiting.values() for lesson in by_id.values()):
            self._stamps[location.folder] = ""
            folder_state = state.folders[location.folder]
            state.folders[location.folder] = FolderState(folder_state.role, {**folder_state.copies})
            del state.folders[location.folder].copies[location.id], state.deliveries[location.copy.delivery]
            if old and location.copy.delivery in old.deliveries:
                state.deliveries[location.copy.delivery] = old.deliveries[location.copy.delivery]
        return outcome

    def _withdraw(self, digests: list[bytes]) -> None:
        notes = [note for _, note in self._trainer.find(self._layer, digests).values()] if digests else []
        presumed = [
            note for note in notes if note.presumed and (note.label, note.teacher) == ("ham", TEACHER)
        ]
        if presumed:
            self._trainer.forget([note.digest for note in presumed], self._layer)

    def _is_overruled(self, lesson: InferredLesson, message: FetchedMessage, digest: bytes) -> bool:
        """Whether somebody has judged the message otherwise, and not before it was put where it is."""
        if lesson.is_newly_marked:
            return False
        for layer in {self._layer, SITE} if lesson.presumed else {self._layer}:
            for _, note in self._trainer.find(layer, [digest]).values():
                if note.presumed or note.label == lesson.label:
                    continue
                if lesson.presumed or message.entered_before < note.taught_at:
                    return True
                # A lesson's time is rounded down to the second.
                if not lesson.is_new_here and message.entered_after < note.taught_at + 1:
                    return True
        return False


def copy_of(message: FetchedMessage, digest: bytes, flags: Flags) -> FolderCopy:
    header = our_header(message.raw)
    # Two deliveries of one message may have had different verdicts. Copies of one have the same id.
    delivery = f"{digest.hex()} {hashlib.sha256(header).hexdigest()[:8]}" if message.raw else ""
    return FolderCopy(delivery, _filing_verdict(message.raw, header), message.received, message.moved, *flags)


def _filing_verdict(raw: bytes, header: bytes) -> str:
    """The verdict that delivery went by: ours, unless we only observed or never saw the message."""
    ours = header.partition(b";")[0].decode("ascii", "replace")[:20]
    if header and OBSERVED.replace(" ", "").encode() not in header:
        return ours
    other = None
    with skipping_on_fault("another filter's verdict"):
        other = other_verdict(dict(reversed(Header(raw).fields())))
    if other and other.verdict == "spam":
        return FLAGGED
    if ours in ("spam", "unsure"):
        return "unsure"
    return other.verdict if other else ours


def was_in_flood(header: bytes) -> bool:
    """Such mail is in Junk for when it came. As a lesson, it would junk the confirmations that are wanted."""
    return f"rule={RuleCode.SUBSCRIPTION_BOMB}".encode() in header.split(b";")


def our_header(raw: bytes) -> bytes:
    fields = Header(raw).fields()
    return b"".join(next((value for name, value in fields if name.lower() == b"x-mailguard"), b"").split())

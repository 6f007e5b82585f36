"""One look at one account: list what changed, work out what it means, teach it and remember it."""

import hashlib
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from itertools import chain

from mailguard.following.ledger import Copy, Glance, Ledger, Shelf
from mailguard.following.meaning import Finding, interpret
from mailguard.mailboxes.account import Account, Folder, Letter
from mailguard.mailboxes.bookmarks import Bookmarks
from mailguard.message.fields import split_fields
from mailguard.message.marking import header_end
from mailguard.store.lessons import SITE
from mailguard.training.intake import Material
from mailguard.training.trainer import LearnResult, Teaching, Trainer

KEY_PREFIX = "account "
TEACHER = "mailbox"
# What is new is held for teaching up to this size. The rest is read a second time.
_HELD_BYTES = 16 * 1024 * 1024


def bookmark_keys(name: str, layer: str) -> tuple[str, str]:
    """Of an account's glance and its ledger."""
    key = KEY_PREFIX + hashlib.sha256(ascii((name, layer)).encode()).hexdigest()[:32]
    return f"{key} glance", f"{key} ledger"


class AccountPoll:
    """`pulse` is called for each message, and may raise to give up. Nothing is then changed."""

    def __init__(self, trainer: Trainer, account: Account, layer: str, pulse: Callable[[], None]) -> None:
        self._trainer, self._account, self._layer, self._pulse = trainer, account, layer, pulse
        self._held: dict[tuple[str, str], tuple[Letter, Material]] = {}
        self._room = _HELD_BYTES
        self._stamps: dict[str, str] = {}

    def run(self, bookmarks: Bookmarks, keys: tuple[str, str], glance: Glance | None) -> LearnResult:
        folders, now = self._account.folders(), time.time()
        wait_seconds = self._trainer.config.following.wait_days * 86400
        self._stamps = {folder.name: folder.stamp and f"{folder.role} {folder.stamp}" for folder in folders}
        is_due = glance and glance.oldest_waiting is not None and now >= glance.oldest_waiting + wait_seconds
        if glance and glance.stamps == self._stamps and all(self._stamps.values()) and not is_due:
            return LearnResult()
        glance_key, ledger_key = keys
        old = bookmarks.load([ledger_key], Ledger).get(ledger_key) if glance else None
        shelves = {}
        for folder in folders:
            shelf, stamp = old.shelves.get(folder.name) if old else None, self._stamps[folder.name]
            is_unchanged = glance and stamp and glance.stamps.get(folder.name) == stamp
            shelves[folder.name] = shelf if shelf and is_unchanged else self._list(folder, shelf)
        reading = interpret(old, shelves, now, wait_seconds)
        outcome = self._teach(reading.findings, old, reading.ledger)
        latest = Glance(
            store=self._trainer.store.identity, stamps=self._stamps, oldest_waiting=reading.oldest_waiting
        )
        if reading.ledger != old:
            bookmarks.save_together({glance_key: latest, ledger_key: reading.ledger})
        elif latest != glance:
            bookmarks.save_together({glance_key: latest})
        return outcome

    def _list(self, folder: Folder, old: Shelf | None) -> Shelf:
        listing, shelf = self._account.listing(folder.name), Shelf(folder.role)
        for id, seen in listing.items():
            if old and (copy := old.copies.get(id)):
                shelf.copies[id] = Copy(copy.delivery, copy.verdict, copy.received, copy.moved, seen)
        new = [id for id in listing if id not in shelf.copies]
        for id, letter, material in self._read(folder.name, new):
            header = our_header(letter.raw)
            # Two deliveries of one message may have had different verdicts. Copies of one have the same id.
            delivery = (
                f"{material.digest.hex()} {hashlib.sha256(header).hexdigest()[:8]}" if letter.raw else ""
            )
            verdict = header.partition(b";")[0].decode("ascii", "replace")[:20]
            shelf.copies[id] = Copy(delivery, verdict, letter.received, letter.moved, listing[id])
            if len(letter.raw) <= self._room:
                self._room -= len(letter.raw)
                self._held[folder.name, id] = letter, material
        if len(shelf.copies) < len(listing):
            self._stamps[folder.name] = ""
        return shelf

    def _read(self, folder: str, ids: Sequence[str]) -> Iterator[tuple[str, Letter, Material]]:
        yield from ((id, *self._held[folder, id]) for id in ids if (folder, id) in self._held)
        if others := [id for id in ids if (folder, id) not in self._held]:
            for id, letter in self._account.read(folder, others):
                self._pulse()
                yield id, letter, self._trainer.material(letter.raw)

    def _teach(self, findings: list[Finding], old: Ledger | None, ledger: Ledger) -> LearnResult:
        waiting: defaultdict[str, dict[str, Finding]] = defaultdict(dict)
        for finding in findings:
            waiting[finding.spot.folder][finding.spot.id] = finding

        def teachings() -> Iterator[Teaching]:
            for folder, by_id in waiting.items():
                for id, letter, material in self._read(folder, list(by_id)):
                    finding = by_id.pop(id)
                    if letter.raw and not self._is_outranked(finding, letter, material.digest):
                        yield Teaching(
                            material, finding.spot.side, teacher=TEACHER, presumed=finding.presumed
                        )

        # With nothing to teach, the store is not even locked.
        first = next(lessons := teachings(), None)
        outcome = self._trainer.learn(chain([first], lessons), self._layer) if first else LearnResult()
        # What could not be read just now is found afresh next time.
        for spot, *_ in (finding for by_id in waiting.values() for finding in by_id.values()):
            self._stamps[spot.folder] = ""
            shelf = ledger.shelves[spot.folder]
            ledger.shelves[spot.folder] = Shelf(shelf.role, {**shelf.copies})
            del ledger.shelves[spot.folder].copies[spot.id], ledger.trails[spot.copy.delivery]
            if old and spot.copy.delivery in old.trails:
                ledger.trails[spot.copy.delivery] = old.trails[spot.copy.delivery]
        return outcome

    def _is_outranked(self, finding: Finding, letter: Letter, digest: bytes) -> bool:
        """Whether somebody has judged the message otherwise, and not before it was put where it is."""
        for layer in {self._layer, SITE} if finding.presumed else {self._layer}:
            for _, note in self._trainer.store.lessons.find(layer, [digest]).values():
                if note.presumed or note.label == finding.spot.side:
                    continue
                if finding.presumed or letter.entered_before < note.taught_at:
                    return True
                # A lesson's time is rounded down to the second.
                if not finding.is_news and letter.entered_after < note.taught_at + 1:
                    return True
        return False


def our_header(raw: bytes) -> bytes:
    fields = split_fields(raw[: header_end(raw)])
    return b"".join(next((value for name, value in fields if name.lower() == b"x-mailguard"), b"").split())

"""Senders who were allowed or blocked by a command or a page, beside those in the config."""

import contextlib
import os
import time
from itertools import groupby
from typing import Literal, NamedTuple

from mailguard.config.sender_lists import parse_sender
from mailguard.core.safetext import printable
from mailguard.core.verdict import Label
from mailguard.store.db.database import Database
from mailguard.store.words import new_stamp

ListAction = Literal["allow", "block"]


class ListEntry(NamedTuple):
    person: str
    """Empty for the whole site."""
    sender: str
    action: ListAction
    added_at: int

    @property
    def label(self) -> Label:
        """What it asks that the sender's mail be taken for."""
        return "ham" if self.action == "allow" else "spam"

    @property
    def sentence(self) -> str:
        whom = self.person or "the whole site"
        return f"{'Allowed' if self.action == 'allow' else 'Blocked'} {self.sender} for {whom}."


class ListEntries:
    def __init__(self, database: Database) -> None:
        self._database = database

    def all(self) -> list[ListEntry]:
        sql = "SELECT person, sender, action, added_at FROM list_entries ORDER BY person, sender"
        return [ListEntry(*row) for row in self._database.query(sql)]

    def as_text(self) -> dict[str, str]:
        """Each person's entries as lines, the form that the snapshot has."""
        by_person = groupby(self.all(), lambda entry: entry.person)
        return {
            person: "".join([printable(f"{entry.action} {entry.sender}") + "\n" for entry in own])
            for person, own in by_person
        }

    def stamp(self) -> str:
        """Ids are random and rows never change, so this changes with the entries. Empty if there are none."""
        [(count, total)] = self._database.query("SELECT count(*), sum(id % 1000000000000) FROM list_entries")
        return f"{count}-{total}" if count else ""

    def add(self, person: str, sender: str, action: ListAction) -> ListEntry:
        return self.put(ListEntry(person, sender, action, int(time.time())))

    def put(self, entry: ListEntry) -> ListEntry:
        self._database.insert(
            "list_entries", "id, person, sender, action, added_at", [(int.from_bytes(os.urandom(7)), *entry)]
        )
        return entry

    def remove(self, entries: list[ListEntry]) -> None:
        sql = "DELETE FROM list_entries WHERE person = ? AND sender = ?"
        self._database.execute_many(sql, [entry[:2] for entry in entries])


def mend_entries(database: Database) -> None:
    """The migration that respells slips such as `mailto:`. Of two that become one, the later stays."""
    entries = ListEntries(database)
    stored = {entry[:2]: entry for entry in entries.all()}
    for slip in list(stored.values()):
        if (mended := slip._replace(sender=_as_meant(slip.sender))) != slip:
            rival = stored.get(mended[:2], mended)
            entries.remove([slip, rival])
            stored[mended[:2]] = entries.put(max(rival, mended, key=lambda entry: entry.added_at))
    # This has every host bring its snapshot up to date.
    database.query("UPDATE meta SET value = ? WHERE name = 'stamp'", [new_stamp()])


def _as_meant(sender: str) -> str:
    with contextlib.suppress(ValueError):
        if not sender.startswith('"mailto:'):
            return parse_sender(sender)
        # A From header may have been its source, and must not come to name a whole domain.
        if "@" in (address := parse_sender(sender.replace('"', ""))):
            return address
    return sender

"""Senders who were allowed or blocked by a command or a page, beside those in the config."""

import os
import time
from itertools import groupby
from typing import Literal, NamedTuple

from mailguard.db.database import Database

ListAction = Literal["allow", "block"]


class ListEntry(NamedTuple):
    person: str
    """Empty for the whole site."""
    sender: str
    action: ListAction
    added_at: int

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
        """As the snapshot has them."""
        by_person = groupby(self.all(), lambda entry: entry.person)
        return {person: "".join([f"{one.action} {one.sender}\n" for one in own]) for person, own in by_person}

    def stamp(self) -> str:
        """Ids are random and rows never change, so this changes with the entries. Empty if there are none."""
        [(count, total)] = self._database.query("SELECT count(*), sum(id % 1000000000000) FROM list_entries")
        return f"{count}-{total}" if count else ""

    def add(self, person: str, sender: str, action: ListAction) -> ListEntry:
        entry = ListEntry(person, sender, action, int(time.time()))
        self._database.insert(
            "list_entries", "id, person, sender, action, added_at", [(int.from_bytes(os.urandom(7)), *entry)]
        )
        return entry

    def remove(self, entries: list[ListEntry]) -> None:
        sql = "DELETE FROM list_entries WHERE person = ? AND sender = ?"
        self._database.execute_many(sql, [entry[:2] for entry in entries])
